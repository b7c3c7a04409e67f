// Single-steps real library code, takes every step as a sample, and compares each recovered address
// with the one that Zydis computes from the registers of the step before.
#include "pagesnoop/base/map.h"
#include "pagesnoop/source/x86/instruction.h"
#include "pagesnoop/symbols/binary.h"
#include "source/recovery/recovery.h"
#include "source/x86/registers.h"

#include <fcntl.h>
#include <inttypes.h>
#include <link.h>
#include <regex.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>
#include <x86intrin.h>
#include <zlib.h>

#include <cmocka.h>

enum {
    MOST_STEPS = 90000,
    TRAP_FLAG = 1 << 8,
};

static struct registers steps[MOST_STEPS];
static volatile size_t step_count, step_limit;

static void on_step(int signal, siginfo_t *info, void *context)
{
    static const int order[X86_GENERAL_COUNT] = {
        REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
        REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
    greg_t *saved = ((ucontext_t *)context)->uc_mcontext.gregs;
    if (step_count >= step_limit) {
        saved[REG_EFL] &= ~TRAP_FLAG;
        return;
    }
    struct registers *step = &steps[step_count++];
    step->bits = 64;
    step->values[REGISTER_IP] = saved[REG_RIP];
    step->values[REGISTER_FLAGS] = saved[REG_EFL];
    for (size_t i = 0; i < X86_GENERAL_COUNT; i++)
        step->values[i] = saved[order[i]];
}

static void compress_text(void)
{
    uint8_t text[] = "It was the best of pages, it was the worst of pages, it was a huge page.";
    uint8_t packed[256];
    z_stream stream = {
        .next_in = text, .avail_in = sizeof(text), .next_out = packed, .avail_out = sizeof(packed)};
    // The smallest tables, because clearing them takes a step for each byte.
    if (deflateInit2(&stream, Z_BEST_COMPRESSION, Z_DEFLATED, 9, 1, Z_DEFAULT_STRATEGY) != Z_OK)
        return;
    deflate(&stream, Z_FINISH);
    deflateEnd(&stream);
    uLongf size = sizeof(text);
    uncompress(text, &size, packed, stream.total_out);
}

static void match_pattern(void)
{
    regex_t pattern;
    if (regcomp(&pattern, "(huge|base) pages?", REG_EXTENDED) != 0)
        return;
    regmatch_t groups[2];
    (void)regexec(&pattern, "a few base pages", ARRAY_SIZE(groups), groups, 0);
    regfree(&pattern);
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(a, b);
}

static void format_and_sort(void)
{
    char texts[12][32];
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        (void)snprintf(texts[i], sizeof(texts[i]), "%zx %g", i * 2654435761U % 977, (double)i / 7);
    qsort(texts, ARRAY_SIZE(texts), sizeof(texts[0]), compare_texts);
}

static int record_steps(void **state)
{
    void (*const jobs[])(void) = {compress_text, match_pattern, format_and_sort};
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_step, .sa_flags = SA_SIGINFO}, NULL);
    for (size_t i = 0; i < ARRAY_SIZE(jobs); i++) {
        step_limit = step_count + MOST_STEPS / ARRAY_SIZE(jobs) - 1;
        __writeeflags(__readeflags() | TRAP_FLAG);
        jobs[i]();
        step_limit = 0;
        steps[step_count++].bits = 0; // a gap
    }
    return 0;
}

// This process, with or without function boundaries.
struct own_view {
    struct target_view view;
    bool knows_functions;
    struct map binaries; // by load address
    struct code_location *wanted;
};

static void find_function(struct own_view *own, const struct dl_phdr_info *object, uint64_t ip)
{
    union map_value *slot = map_slot(&own->binaries, object->dlpi_addr, 0);
    const char *path = *object->dlpi_name ? object->dlpi_name : "/proc/self/exe";
    if (!slot->pointer)
        slot->pointer = binary_create(open(path, O_RDONLY | O_CLOEXEC));
    struct extent function;
    if (slot->pointer &&
        binary_find(slot->pointer, SYMBOL_FUNCTION, ip - object->dlpi_addr, &function)) {
        own->wanted->function_start = object->dlpi_addr + function.start;
        own->wanted->function_end = own->wanted->function_start + function.size;
    }
}

static int search_object(struct dl_phdr_info *object, size_t size, void *context)
{
    struct own_view *own = context;
    uint64_t ip = own->wanted->offset;
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        uint64_t start = object->dlpi_addr + segment->p_vaddr;
        if (segment->p_type != PT_LOAD || ip - start >= segment->p_memsz)
            continue;
        own->wanted->start = start;
        own->wanted->end = start + segment->p_memsz;
        if (own->knows_functions)
            find_function(own, object, ip);
        return true;
    }
    return false;
}

static bool find_code(struct target_view *view, uint64_t ip, struct code_location *location)
{
    struct own_view *own = CONTAINER_OF(view, struct own_view, view);
    *location = (struct code_location){.file = 1, .offset = ip};
    own->wanted = location;
    return dl_iterate_phdr(search_object, own);
}

static size_t read_code(struct target_view *view, uint64_t address, void *bytes, size_t size)
{
    memcpy(bytes, (const void *)address, size);
    return size;
}

static size_t read_nothing(struct target_view *view, uint64_t address, void *bytes, size_t size)
{
    return 0;
}

// Calls everything mapped, which rules out no path.
static const struct mapping_range *find_mapping(struct target_view *view, uint64_t address)
{
    static struct tracked_mapping mapping = {.serial = 1};
    static struct mapping_range all = {0, UINT64_MAX, PROT_READ, .mapping = &mapping};
    return &all;
}

static uint64_t unknown_size(struct target_view *view, uint64_t address)
{
    return 0;
}

static struct instruction instruction_at(const struct registers *step)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    struct instruction instruction = {0};
    assert_true(ZYAN_SUCCESS(ZydisDecoderDecodeFull(
        &decoder, (const void *)step->values[REGISTER_IP], ZYDIS_MAX_INSTRUCTION_LENGTH,
        &instruction.info, instruction.operands)));
    return instruction;
}

// Of the instruction that is about to run; 0 if it touches no memory.
static uint64_t true_address(const struct registers *step)
{
    struct instruction instruction = instruction_at(step);
    const ZydisDecodedOperand *access = instruction_access(&instruction);
    if (!access)
        return 0;
    static ZydisRegisterContext context;
    for (size_t i = 0; i < X86_GENERAL_COUNT; i++) {
        context.values[ZYDIS_REGISTER_RAX + i] = step->values[i];
        context.values[ZYDIS_REGISTER_EAX + i] = (uint32_t)step->values[i];
    }
    ZyanU64 address = 0;
    ZydisCalcAbsoluteAddressEx(&instruction.info, access, step->values[REGISTER_IP], &context,
                               &address);
    bool pushes = instruction.info.meta.category == ZYDIS_CATEGORY_PUSH;
    return pushes && access_op(access) == OP_STORE ? address - 8 : address;
}

struct score {
    size_t accesses, right, wrong;
};

static void score_step(const struct registers *step, const struct sample *sample,
                       struct score *score)
{
    struct instruction current = instruction_at(step), last = instruction_at(step - 1);
    if (instruction_is_string(&current) || instruction_is_string(&last))
        return;
    uint64_t truth = true_address(step - 1);
    score->accesses += truth != 0;
    if (sample->accuracy != ACCURACY_DECODED)
        return;
    // After a branch or an SSE addition, the sample may stand for the access just before that.
    const struct registers *accessor = step - 1;
    if (instruction_flow(&last.info) == FLOW_BRANCH)
        accessor--;
    else if (!truth && last.info.meta.isa_ext == ZYDIS_ISA_EXT_SSE2)
        accessor -= true_address(step - 2) ? 1 : 2;
    if (sample->address == true_address(accessor)) {
        score->right += truth != 0;
    } else if (score->wrong++ < 10) {
        print_message("wrong at %#" PRIx64 ", reached from %#" PRIx64 "\n",
                      step->values[REGISTER_IP], step[-1].values[REGISTER_IP]);
    }
}

static uint64_t no_thread_pointer(struct target_view *view)
{
    return 0;
}

static struct score score_steps(bool knows_functions)
{
    struct own_view own = {
        .view = {1, find_code, read_code, read_nothing, find_mapping, unknown_size,
                 no_thread_pointer},
        .knows_functions = knows_functions,
    };
    struct recovery *recovery = recovery_create(&isa_x86, LANDING_AFTER);
    struct score score = {0};
    for (size_t i = 3; i < step_count; i++) {
        if (!steps[i].bits || !steps[i - 1].bits || !steps[i - 2].bits || !steps[i - 3].bits)
            continue;
        struct sample sample = {0};
        recovery_run(recovery, &steps[i], 0, &(struct decode_request){.view = &own.view}, &sample);
        score_step(&steps[i], &sample, &score);
    }
    recovery_destroy(recovery);
    MAP_FOR_EACH(entry, &own.binaries)
        binary_destroy(entry->value.pointer);
    map_deinit(&own.binaries);
    print_message("%zu steps, %zu accesses: %zu right, %zu wrong\n", step_count, score.accesses,
                  score.right, score.wrong);
    assert_true(score.accesses > 5000);
    assert_true(score.right > score.accesses * 3 / 4);
    return score;
}

// A few may be wrong: jumps through tables and from other functions are not seen.
static void addresses_in_known_functions_are_right(void **state)
{
    struct score score = score_steps(true);
    assert_true(score.wrong <= score.right / 1000);
}

static void addresses_without_known_boundaries_are_right(void **state)
{
    struct score score = score_steps(false);
    assert_true(score.wrong <= score.right / 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(addresses_in_known_functions_are_right),
        cmocka_unit_test(addresses_without_known_boundaries_are_right),
    };
    return cmocka_run_group_tests(tests, record_steps, NULL);
}
