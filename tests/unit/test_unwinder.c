// The walk over a stack, with rules that the test hands out.
#include "pagesnoop/code/unwinder.h"
#include "support/tools.h"

#include <elf.h>
#include <setjmp.h>

#include <cmocka.h>

enum {
    SP = 0x7000,
    LEAF = 0x100,
    MIDDLE = 0x200,
    ROOT = 0x300,
    CODE_END = 0x400,
};

static struct frame_rule middle_rule;

static struct frame_rule frame_of(int32_t size)
{
    return (struct frame_rule){
        RULE_CALLED, {BASE_SP, .offset = size}, {BASE_CFA, true, .offset = -8}, {.base = BASE_FP}};
}

static bool find_rule(struct unwind_target *target, uint64_t address, struct frame_rule *rule)
{
    *rule = address >= ROOT     ? (struct frame_rule){.kind = RULE_OUTERMOST}
            : address >= MIDDLE ? middle_rule
                                : frame_of(8);
    return address >= LEAF && address < CODE_END;
}

static size_t read_code(struct unwind_target *target, uint64_t address, void *bytes, size_t size)
{
    return 0;
}

static bool keeps_frame_pointer(struct unwind_target *target, uint64_t address)
{
    return false;
}

static struct unwound_stack walk(const uint64_t *words, size_t count)
{
    struct unwind_target target = {find_rule, read_code, keeps_frame_pointer, NULL};
    struct unwind_start start = {EM_X86_64, LEAF, SP, SP, 0, cursor_over(words, count * 8)};
    struct unwound_stack stack = {0};
    unwind(&target, &start, &stack);
    return stack;
}

static void assert_cut_after(struct unwound_stack stack, size_t count)
{
    assert_false(stack.is_complete);
    assert_int_equal(stack.count, count);
}

static const uint64_t whole[] = {MIDDLE + 5, 0, ROOT + 9};

static void callers_lie_within_their_calls(void **state)
{
    middle_rule = frame_of(16);
    struct unwound_stack stack = walk(whole, 3);
    assert_true(stack.is_complete);
    assert_int_equal(stack.count, 3);
    assert_memory_equal(stack.addresses, ((uint64_t[]){LEAF, MIDDLE + 4, ROOT + 8}), 24);
}

static void a_corrupt_or_short_stack_ends_where_it_goes_wrong(void **state)
{
    middle_rule = frame_of(16);
    assert_cut_after(walk(whole, 2), 2);
    assert_cut_after(walk((uint64_t[]){MIDDLE + 5, 0, 0xdead0000, ROOT + 9}, 4), 2);
    assert_cut_after(walk((uint64_t[]){0, 0, ROOT + 9}, 3), 1);
}

static void a_corrupt_or_missing_rule_ends_the_stack(void **state)
{
    const struct frame_rule rules[] = {frame_of(0),
                                       frame_of(-8),
                                       frame_of(INT32_MAX),
                                       {.kind = RULE_UNUSABLE},
                                       {.kind = RULE_NONE}};
    for (size_t i = 0; i < ARRAY_SIZE(rules); i++) {
        middle_rule = rules[i];
        assert_cut_after(walk(whole, 3), 2);
    }
}

static void signal_frames_that_loop_end_at_the_limit(void **state)
{
    middle_rule = frame_of(0);
    middle_rule.kind = RULE_SIGNAL;
    assert_cut_after(walk(whole, 3), MOST_FRAMES);
}

static void only_the_outermost_function_completes_a_stack(void **state)
{
    middle_rule = frame_of(16);
    for (int round = 0; round < 10000; round++) {
        uint64_t words[16];
        for (size_t i = 0; i < ARRAY_SIZE(words); i++)
            words[i] = next_random() % (CODE_END + LEAF);
        struct unwound_stack stack = walk(words, ARRAY_SIZE(words));
        assert_int_equal(stack.is_complete, stack.addresses[stack.count - 1] >= ROOT);
    }
}

static uint32_t arm64_instruction;

// The leaf has no table, and the middle function keeps a frame record.
static bool find_arm64_rule(struct unwind_target *target, uint64_t address, struct frame_rule *rule)
{
    middle_rule = frame_of(16);
    middle_rule.fp = (struct rule_value){BASE_CFA, true, .offset = -16};
    bool is_code = find_rule(target, address, rule);
    if (address < MIDDLE)
        rule->kind = RULE_NONE;
    return is_code;
}

static size_t read_arm64_code(struct unwind_target *target, uint64_t address, void *bytes,
                              size_t size)
{
    memcpy(bytes, &arm64_instruction, sizeof(arm64_instruction));
    return sizeof(arm64_instruction);
}

static struct unwound_stack walk_from_arm64_stub(uint32_t before_link)
{
    const uint64_t frame_record[] = {0, ROOT + 8};
    struct unwind_target target = {find_arm64_rule, read_arm64_code, keeps_frame_pointer, NULL};
    struct unwind_start start = {
        EM_AARCH64, LEAF, SP, SP, MIDDLE + 4, cursor_over(frame_record, sizeof(frame_record))};
    struct unwound_stack stack = {0};
    arm64_instruction = before_link;
    unwind(&target, &start, &stack);
    return stack;
}

static void an_arm64_stub_returns_to_its_link_only_if_a_call_set_that(void **state)
{
    const uint32_t bl = 0x94000010, blr = 0xd63f0040, nop = 0xd503201f;
    struct unwound_stack stack = walk_from_arm64_stub(bl);
    assert_true(stack.is_complete);
    assert_memory_equal(stack.addresses, ((uint64_t[]){LEAF, MIDDLE + 3, ROOT + 7}), 24);
    assert_true(walk_from_arm64_stub(blr).is_complete);
    assert_cut_after(walk_from_arm64_stub(nop), 1);
}

#define KEEPS(bytes) prologue_keeps_frame_pointer((const uint8_t *)(bytes), sizeof(bytes) - 1)

static void the_last_prologue_tells_whether_rbp_leads_to_the_caller(void **state)
{
#define ROOM "\x55\x48\x83\xec\x30" // push rbp; sub rsp, 48
#define BACK "\x48\x8d\x6c\x24\x30" // lea rbp, [rsp+48]
    assert_false(KEEPS(ROOM "\x90"));
    assert_true(KEEPS(ROOM BACK));
    assert_true(KEEPS(ROOM "\xc5\xf8\x77" BACK)); // vzeroupper
    assert_false(KEEPS(ROOM BACK "\xc3" ROOM));
    // mov rax, [rbp]; push rax; mov rbp, rsp
    assert_false(KEEPS(ROOM BACK "\xc3\x48\x8b\x45\x00\x50\x48\x8b\xec"));
    assert_true(KEEPS(ROOM BACK "\x48\x8b\x45\x00\x50\x90\x90\x90"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(callers_lie_within_their_calls),
        cmocka_unit_test(a_corrupt_or_short_stack_ends_where_it_goes_wrong),
        cmocka_unit_test(a_corrupt_or_missing_rule_ends_the_stack),
        cmocka_unit_test(signal_frames_that_loop_end_at_the_limit),
        cmocka_unit_test(only_the_outermost_function_completes_a_stack),
        cmocka_unit_test(an_arm64_stub_returns_to_its_link_only_if_a_call_set_that),
        cmocka_unit_test(the_last_prologue_tells_whether_rbp_leads_to_the_caller),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
