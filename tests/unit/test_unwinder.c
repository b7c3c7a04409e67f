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
    struct unwind_target target = {find_rule, read_code, keeps_frame_pointer};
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(callers_lie_within_their_calls),
        cmocka_unit_test(a_corrupt_or_short_stack_ends_where_it_goes_wrong),
        cmocka_unit_test(a_corrupt_or_missing_rule_ends_the_stack),
        cmocka_unit_test(signal_frames_that_loop_end_at_the_limit),
        cmocka_unit_test(only_the_outermost_function_completes_a_stack),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
