#include "support/fake_target.h"

#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/base/clock.h"

#include <ctype.h>
#include <string.h>
#include <sys/mman.h>

static struct fake_target *target_of(struct target_view *view)
{
    return CONTAINER_OF(view, struct fake_target, view);
}

static bool find_code(struct target_view *view, uint64_t ip, struct code_location *location)
{
    struct fake_target *target = target_of(view);
    uint64_t start = target->code_start, end = start + target->code_size;
    *location = (struct code_location){
        .file = target->file,
        .offset = ip - start,
        .start = start,
        .end = end,
        .function_start = target->has_function ? start : 0,
        .function_end = target->has_function ? end : 0,
    };
    return ip >= start && ip < end;
}

static size_t read_code(struct target_view *view, uint64_t address, void *bytes, size_t size)
{
    struct fake_target *target = target_of(view);
    uint64_t offset = address - target->code_start;
    target->code_reads++;
    if (offset >= target->code_size || (target->has_exited && !target->file))
        return 0;
    size = min_u64(size, target->code_size - offset);
    memcpy(bytes, target->code + offset, size);
    return size;
}

static const struct mapping_range *find_range(struct target_view *view, uint64_t address)
{
    const uint64_t starts[] = {
        target_of(view)->code_start, FAKE_HEAP, FAKE_TABLE, FAKE_STACK, FAKE_CAGE, FAKE_LOW};
    static struct tracked_mapping mappings[ARRAY_SIZE(starts)];
    static struct mapping_range ranges[ARRAY_SIZE(starts)];
    for (size_t i = 0; i < ARRAY_SIZE(starts); i++) {
        mappings[i].serial = i + 1;
        ranges[i] = (struct mapping_range){starts[i], starts[i] + FAKE_SIZE, PROT_READ,
                                           .mapping = &mappings[i]};
        if (address - starts[i] < FAKE_SIZE)
            return &ranges[i];
    }
    return NULL;
}

static uint64_t thread_pointer(struct target_view *view)
{
    return target_of(view)->thread_pointer;
}

static size_t read_data(struct target_view *view, uint64_t address, void *bytes, size_t size)
{
    struct fake_target *target = target_of(view);
    target->data_reads++;
    if (target->word_at) {
        for (size_t i = 0; i < size; i += sizeof(uint64_t))
            memcpy((char *)bytes + i, &(uint64_t){target->word_at(address + i)}, sizeof(uint64_t));
        return size;
    }
    if (target->has_exited || size > sizeof(target->link) || !find_range(view, address))
        return 0;
    memcpy(bytes, &target->link, size);
    return size;
}

static uint64_t page_size(struct target_view *view, uint64_t address)
{
    (void)view;
    return address - (FAKE_HEAP + FAKE_SIZE / 2) < FAKE_SIZE / 2 ? 2 * MIB : 4 * KIB;
}

void fake_target_init(struct fake_target *target, const struct isa *isa, enum landing landing)
{
    *target = (struct fake_target){
        .view = {.process = 1,
                 .find_code = find_code,
                 .read_code = read_code,
                 .read_data = read_data,
                 .find_range = find_range,
                 .thread_pointer = thread_pointer,
                 .page_size = page_size},
        .recovery = recovery_create(isa, landing),
        .code_start = FAKE_CODE,
        .file = 1,
        .has_function = true,
        .link = FAKE_HEAP,
    };
}

void fake_target_deinit(struct fake_target *target)
{
    recovery_destroy(target->recovery);
}

void fake_target_load(struct fake_target *target, const char *hex)
{
    target->code_size = 0;
    for (; *hex && target->code_size < sizeof(target->code); hex++) {
        if (*hex == '|') {
            target->marked = target->code_size;
        } else if (isxdigit((unsigned char)hex[0]) && isxdigit((unsigned char)hex[1])) {
            char pair[] = {hex[0], hex[1], '\0'};
            target->code[target->code_size++] = strtoul(pair, NULL, 16);
            hex++;
        }
    }
}

struct sample fake_target_sample(struct fake_target *target, struct registers registers)
{
    registers.values[REGISTER_IP] = target->code_start + target->marked;
    if (!registers.bits)
        registers.bits = 64;
    struct sample sample = {.ip = registers.values[REGISTER_IP]};
    recovery_run(target->recovery, &registers, clock_now(),
                 &(struct decode_request){.view = &target->view}, &sample);
    return sample;
}

uint64_t fake_register_value(uint8_t choice)
{
    static const uint64_t bases[] = {0,          FAKE_HEAP,    FAKE_HEAP + FAKE_SIZE - 64,
                                     FAKE_TABLE, FAKE_CAGE,    FAKE_LOW,
                                     FAKE_STACK, -UINT64_C(32)};
    return bases[choice % ARRAY_SIZE(bases)] + choice / ARRAY_SIZE(bases);
}

bool fake_sample_is_consistent(const struct sample *sample, const struct fake_target *target)
{
    bool has_address =
        sample->accuracy == ACCURACY_DECODED || sample->accuracy == ACCURACY_INFERRED;
    return has_address == (sample->cause == CAUSE_NONE) &&
           (sample->accuracy == ACCURACY_MAPPING) == (sample->cause == CAUSE_MAPPING_ONLY) &&
           (sample->accuracy == ACCURACY_NONE || sample->op != OP_UNKNOWN) &&
           sample->cause < CAUSE_COUNT && sample->ip - target->code_start < target->code_size;
}
