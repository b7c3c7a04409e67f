// The A64 decoder and address recovery on arbitrary code and registers. The input is a byte of
// switches, one byte for each register, and the code, which is sampled at some of its instructions.
#include "pagesnoop/base/cursor.h"
#include "pagesnoop/source/arm64/instruction.h"
#include "support/fake_target.h"

enum {
    MOST_SAMPLES = 12
};

static void check_word(uint32_t word)
{
    struct arm64_instruction instruction;
    const struct arm64_access *access = &instruction.access;
    free(arm64_text(word));
    if (!arm64_decode(word, &instruction))
        return;
    if (access->data_count > ARRAY_SIZE(access->data) ||
        (access->op != OP_UNKNOWN && instruction.flow != FLOW_NEXT) ||
        (access->indexing != ARM64_OFFSET && !(instruction.written >> access->base & 1)))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor in = cursor_over(data, size);
    uint8_t switches = cursor_u8(&in);
    struct registers registers = {.values = {[REGISTER_VECTOR_BYTES] = switches & 0xf0}};
    for (size_t i = 0; i < ARM64_GENERAL_COUNT; i++)
        registers.values[i] = fake_register_value(cursor_u8(&in));
    for (struct cursor words = in; words.left >= ARM64_LENGTH;)
        check_word(cursor_u32(&words));

    AUTO(fake_target_deinit) struct fake_target target;
    fake_target_init(&target, &isa_arm64, switches & 1 ? LANDING_AT : LANDING_AFTER);
    target.file = switches >> 1 & 1;
    target.has_function = switches & 4;
    target.link = fake_register_value(switches);
    target.code_size = min_u64(in.left, sizeof(target.code));
    cursor_read(&in, target.code, target.code_size);

    size_t stride = (target.code_size / ARM64_LENGTH / MOST_SAMPLES + 1) * ARM64_LENGTH;
    for (target.marked = 0; target.marked < target.code_size; target.marked += stride) {
        struct sample sample = fake_target_sample(&target, registers);
        if (!fake_sample_is_consistent(&sample, &target) || sample.address >> 56)
            abort();
    }
    return 0;
}
