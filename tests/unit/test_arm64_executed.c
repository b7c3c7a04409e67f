// Runs random A64 instructions, under QEMU on other machines, and compares what recovery says with
// what happened: the address of a fault, the registers that changed, the way that a branch went.
#include "fixtures/arm64/execution.h"
#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/base/map.h"
#include "pagesnoop/source/arm64/instruction.h"
#include "source/recovery/formula.h"
#include "support/check.h"
#include "support/fake_target.h"
#include "support/tools.h"

#include <inttypes.h>
#include <signal.h>

#ifdef __aarch64__
#define EMULATOR ""
#else
// A length that is not the shortest shows a mistake in offsets that count vectors.
// Placed at random, its own mappings would now and then lie where the cases go.
#define EMULATOR "setarch -R qemu-aarch64 -cpu max,sve-default-vector-length=32"
#endif

enum {
    CASES_A_FORM = 2,
    CALCULATIONS = 3000,
    BRANCHES = 1000,
};

typedef VECTOR(struct execution) executions;

static char *program;

static void require_executor(void)
{
    require_program("aarch64-linux-gnu-gcc");
    if (*EMULATOR)
        require_program("qemu-aarch64");
    if (program)
        return;
    program = shared_file("", 0);
    AUTO_FREE char *command = xasprintf("cd \"$(mktemp -d)\" && aarch64-linux-gnu-gcc "
                                        "-D_GNU_SOURCE -O1 -static '%s/arm64/execute.c' && "
                                        "cat a.out >%s && rm -r \"$PWD\"",
                                        FIXTURES_DIR, program);
    command_finish(command_start(command));
}

// Returns the outcomes. Free them.
static struct execution *execute(const executions *cases, const char *memory)
{
    AUTO_FREE char *input = shared_file(cases->items, cases->count * sizeof(struct execution));
    AUTO_FREE char *command = xasprintf(EMULATOR " %s %s <%s", program, memory, input);
    struct execution *outcomes = xcalloc(cases->count, sizeof(*outcomes));
    FILE *output = command_start(command);
    assert_int_equal(fread(outcomes, sizeof(*outcomes), cases->count, output), cases->count);
    command_finish(output);
    return outcomes;
}

static struct registers registers_of(const struct execution *state, const struct execution *outcome)
{
    struct registers registers = {
        .values = {[REGISTER_IP] = EXECUTION_CODE, [REGISTER_VECTOR_BYTES] = outcome->vector_bytes},
        .bits = 64};
    memcpy(registers.values, state->registers, sizeof(state->registers));
    return registers;
}

static struct sample sample_at(const struct execution *state, const struct execution *outcome,
                               size_t instruction, enum landing landing)
{
    AUTO(fake_target_deinit) struct fake_target target;
    fake_target_init(&target, &isa_arm64, landing);
    // After a nop, since a function's first store to the stack counts as no access.
    const uint32_t code[] = {0xd503201f, 0x91000000, state->words[0], 0xd65f03c0};
    memcpy(target.code, code, sizeof(code));
    target.code_size = sizeof(code);
    target.code_start = EXECUTION_CODE - 2 * ARM64_LENGTH;
    target.marked = (2 + instruction) * ARM64_LENGTH;
    return fake_target_sample(&target, registers_of(state, outcome));
}

static void check(bool holds, const struct execution *start, const char *what)
{
    if (!holds)
        fail_msg("%08" PRIx32 " (%s): %s", start->words[0], arm64_text(start->words[0]), what);
}

static void check_unwritten(const struct execution *start, const struct execution *outcome,
                            uint32_t written)
{
    for (unsigned i = 0; i < ARM64_GENERAL_COUNT; i++)
        check(written >> i & 1 || outcome->registers[i] == start->registers[i], start,
              "another register changed");
}

// The instruction's text without its numbers and its kind of register: "ldr x, [x, w, sxtw #]".
static uint64_t form_of(uint32_t word)
{
    AUTO_FREE char *text = arm64_text(word);
    char *out = strchr(text, ' ');
    for (const char *in = strrchr(text, '[') ?: out; *in; in++)
        if (!strchr("0123456789-", *in))
            *out++ = *in;
    return hash_bytes(text, (size_t)(out - text));
}

// Whether the first byte that it touches is certain, and its registers can be set as we please.
static bool is_checkable(uint32_t word, const struct arm64_access *access)
{
    AUTO_FREE char *text = arm64_text(word);
    // These never fault, or only for a part of a block of tags.
    static const char *const left_out[] = {".inst", "prf",  "ldnf", "ldg",
                                           "stg",   "st2g", "stz",  "dc g"};
    for (size_t i = 0; i < ARRAY_SIZE(left_out); i++)
        if (starts_with(text, left_out[i]))
            return false;
    // An exclusive store without its load fails before it looks, and a signature would be wrong.
    bool is_exclusive_store = starts_with(text, "stx") || starts_with(text, "stlx");
    for (size_t i = 0; access->indexing != ARM64_OFFSET && i < access->data_count; i++)
        if (access->data[i].number == access->base)
            return false; // unpredictable
    return !is_exclusive_store && !access->is_authenticated && access->base != ARM64_ZERO &&
           access->index.reg != access->base &&
           (access->base != ARM64_PC || llabs(access->offset) > 64 * (int64_t)KIB);
}

static struct execution random_access(uint32_t word, const struct arm64_access *access)
{
    struct execution start = {.words = {word}};
    for (size_t i = 0; i < ARM64_GENERAL_COUNT; i++)
        start.registers[i] = next_random();
    uint64_t base = EXECUTION_DATA + EXECUTION_DATA_SIZE / 2 + next_random() % 64 * 2048;
    if (access->index.reg < ARM64_GENERAL_COUNT) {
        // The bits that the instruction ignores stay random.
        uint64_t index = next_random() % 4096 -
                         (access->index.is_signed || access->index.width == 64 ? 2048 : 0);
        uint64_t used = low_bits(UINT64_MAX, access->index.width);
        start.registers[access->index.reg] = (next_random() & ~used) | (index & used);
    }
    if (access->base < ARM64_GENERAL_COUNT)
        start.registers[access->base] = base | (next_random() % 2 ? next_random() << 56 : 0);
    return start;
}

static size_t collect_accesses(executions *cases)
{
    static const uint32_t ones[] = {0, 0x1f, 0x7c00, 0x1f7c00, 0x1f0000};
    AUTO(map_deinit) struct map forms = {0};
    for (uint32_t i = 0; i < 1000000; i++) {
        uint32_t word = (uint32_t)next_random() | ones[i % ARRAY_SIZE(ones)];
        word = i < 30 ? 0xd50b7420 | i : word; // dc zva is too rare to be drawn
        struct arm64_instruction instruction;
        // The three commonest classes fill their forms early.
        bool is_common = (word & 0x3b000000) == 0x39000000 || (word & 0x3a000000) == 0x28000000 ||
                         (word & 0x3b000000) == 0x18000000;
        if ((is_common && i > 20000) || !arm64_decode(word, &instruction) ||
            instruction.access.op == OP_UNKNOWN || !is_checkable(word, &instruction.access))
            continue;
        if (map_slot(&forms, form_of(word), 0)->number++ < CASES_A_FORM)
            VECTOR_PUSH(cases, random_access(word, &instruction.access));
    }
    return forms.count;
}

static void every_form_has_the_address_that_faults(void **state)
{
    require_executor();
    executions cases = {0};
    size_t forms = collect_accesses(&cases), checked = 0, afterwards = 0;
    AUTO_FREE struct execution *faults = execute(&cases, "unmapped");
    AUTO_FREE struct execution *outcomes = execute(&cases, "mapped");
    for (size_t i = 0; i < cases.count; i++) {
        const struct execution *start = &cases.items[i], *outcome = &outcomes[i];
        // The CPU may lack the extension, or insist on alignment.
        if (faults[i].signal != SIGSEGV)
            continue;
        uint64_t truth = low_bits(faults[i].fault_address, 56);
        struct sample before = sample_at(start, outcome, 0, LANDING_AT);
        check(before.accuracy == ACCURACY_DECODED && before.address == truth, start,
              "wrong before it ran");
        checked++;
        if (outcome->pc == EXECUTION_CODE)
            continue;
        struct arm64_instruction instruction;
        arm64_decode(start->words[0], &instruction);
        check_unwritten(start, outcome, instruction.written);
        const struct arm64_access *access = &instruction.access;
        bool may_lose = false;
        for (size_t j = 0; j < access->data_count; j++)
            may_lose |=
                strchr("wx", access->data[j].bank) && (access->data[j].number == access->base ||
                                                       access->data[j].number == access->index.reg);
        struct sample after = sample_at(outcome, outcome, 1, LANDING_AFTER);
        check(after.accuracy == ACCURACY_DECODED ? after.address == truth : may_lose, start,
              "wrong after it ran");
        afterwards += after.accuracy == ACCURACY_DECODED;
    }
    print_message("%zu forms, %zu cases: %zu checked before and %zu after\n", forms, cases.count,
                  checked, afterwards);
    assert_true(forms > 500);
    assert_true(afterwards > cases.count / (*EMULATOR ? 1.1 : 2));
    VECTOR_FREE(&cases);
}

static struct execution random_registers(void)
{
    static const uint64_t edges[] = {
        0, 1, UINT64_MAX, INT64_MAX, (uint64_t)INT64_MIN, INT32_MAX, UINT32_MAX, UINT64_C(1) << 31};
    struct execution start = {0};
    for (size_t i = 0; i < ARM64_GENERAL_COUNT; i++)
        start.registers[i] = next_random() % 3 ? next_random() >> next_random() % 2 * 60
                                               : edges[next_random() % ARRAY_SIZE(edges)];
    return start;
}

static uint32_t random_word(uint32_t mask, uint32_t value)
{
    for (;;) {
        uint32_t word = ((uint32_t)next_random() & ~mask) | value;
        struct arm64_instruction instruction;
        if (arm64_decode(word, &instruction))
            return word;
    }
}

// Of add, sub and the logical operations, the forms that set the flags.
static uint32_t random_comparison(void)
{
    static const uint32_t kinds[][2] = {{0x3fbfe000, 0x31000000},
                                        {0x3fe0fc00, 0x2b000000},
                                        {0x3f200000, 0x2b000000},
                                        {0x3fe01000, 0x2b200000},
                                        {0x7f000000, 0x6a000000}};
    const uint32_t *kind = kinds[next_random() % ARRAY_SIZE(kinds)];
    return random_word(kind[0], kind[1]);
}

// Runs the first two words on symbols, and the result on the registers that they started from.
// Returns whether the branches can have gone to `next`, and sets the registers that are known.
static bool predict(const struct execution *start, size_t next, uint64_t *values, uint32_t *known)
{
    struct listing *listing = listing_create(start->words, sizeof(start->words), 64);
    isa_arm64.sweep(listing);
    struct trace trace;
    trace_init_at_sample(&trace, listing, 0);
    isa_arm64.trace_run(&trace, listing, 0, ARM64_LENGTH, NULL);
    isa_arm64.trace_run(&trace, listing, ARM64_LENGTH, next, NULL);
    AUTO(formula_deinit) struct formula formula = {0};
    struct solver solver;
    solver_init(&solver, &trace, &formula);
    slot_id slots[ARM64_GENERAL_COUNT],
        assertion = trace.assertion_count ? solver_emit(&solver, trace.assertions[0]) : 0;
    for (size_t i = 0; i < ARM64_GENERAL_COUNT; i++)
        slots[i] = solver_emit(&solver, trace.registers[i]);
    struct registers registers = registers_of(start, start);
    struct results results;
    formula_run(&formula, &registers, &results);
    *known = 0;
    for (size_t i = 0; i < ARM64_GENERAL_COUNT; i++) {
        values[i] = results.slots[slots[i]];
        *known |= (uint32_t)(slots[i] != 0) << i;
    }
    listing_destroy(listing);
    return !results.slots[assertion];
}

static void arithmetic_gives_the_registers_that_result(void **state)
{
    // With a constant, on registers, selections, shifts, products, and the rest: floats, SIMD, SVE.
    static const uint32_t kinds[][2] = {{0x1c000000, 0x10000000}, {0x1c000000, 0x10000000},
                                        {0x1e000000, 0x0a000000}, {0x3fe00800, 0x1a800000},
                                        {0x7fe0f000, 0x1ac02000}, {0x7f400000, 0x1b000000},
                                        {0x1f000000, 0x1a000000}, {0x7f20fc00, 0x1e200000},
                                        {0x9fe08400, 0x0e000400}, {0xde000000, 0x04000000}};
    require_executor();
    executions cases = {0};
    for (size_t i = 0; i < CALCULATIONS; i++) {
        struct execution start = random_registers();
        start.words[0] = random_comparison();
        start.words[1] =
            random_word(kinds[i % ARRAY_SIZE(kinds)][0], kinds[i % ARRAY_SIZE(kinds)][1]);
        VECTOR_PUSH(&cases, start);
    }
    AUTO_FREE struct execution *outcomes = execute(&cases, "unmapped");
    size_t wholly_known = 0;
    for (size_t i = 0; i < cases.count; i++) {
        const struct execution *start = &cases.items[i];
        if (outcomes[i].pc != EXECUTION_CODE + 2 * ARM64_LENGTH)
            continue;
        uint64_t values[ARM64_GENERAL_COUNT];
        uint32_t known;
        predict(start, 2 * ARM64_LENGTH, values, &known);
        for (size_t r = 0; r < ARM64_GENERAL_COUNT; r++)
            if (known >> r & 1 && values[r] != outcomes[i].registers[r])
                fail_msg("%08" PRIx32 " %08" PRIx32 ": register %zu", start->words[0],
                         start->words[1], r);
        wholly_known += known == UINT32_MAX;
    }
    print_message("%zu of %zu wholly known\n", wholly_known, cases.count);
    assert_true(wholly_known > cases.count / 3);
    VECTOR_FREE(&cases);
}

static void the_way_that_a_branch_took_is_never_ruled_out(void **state)
{
    // b.cond, cbz and tbz with their opposites, each over one instruction.
    static const uint32_t kinds[][2] = {{0xfffffff0, 0x54000040},
                                        {0xfffffff0, 0x54000040},
                                        {0x7effffe0, 0x34000040},
                                        {0x7e07ffe0, 0x36000040}};
    require_executor();
    executions cases = {0};
    for (size_t i = 0; i < BRANCHES; i++) {
        struct execution start = random_registers();
        start.words[0] = random_comparison();
        start.words[1] =
            random_word(kinds[i % ARRAY_SIZE(kinds)][0], kinds[i % ARRAY_SIZE(kinds)][1]);
        VECTOR_PUSH(&cases, start);
    }
    AUTO_FREE struct execution *outcomes = execute(&cases, "unmapped");
    size_t decided = 0;
    for (size_t i = 0; i < cases.count; i++) {
        size_t next = outcomes[i].pc - EXECUTION_CODE, other = 5 * ARM64_LENGTH - next;
        uint64_t values[ARM64_GENERAL_COUNT];
        uint32_t known;
        if (next < 2 * ARM64_LENGTH)
            continue;
        if (!predict(&cases.items[i], next, values, &known))
            fail_msg("%08" PRIx32 " %08" PRIx32, cases.items[i].words[0], cases.items[i].words[1]);
        decided += !predict(&cases.items[i], other, values, &known);
    }
    print_message("%zu of %zu decided\n", decided, cases.count);
    assert_true(decided > cases.count / 2);
    VECTOR_FREE(&cases);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_form_has_the_address_that_faults),
        cmocka_unit_test(arithmetic_gives_the_registers_that_result),
        cmocka_unit_test(the_way_that_a_branch_took_is_never_ruled_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
