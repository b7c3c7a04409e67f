#include "pagesnoop/base/util.h"
#include "pagesnoop/source/calibration.h"
#include "support/check.h"

#define COUNTS(at_load, after_load, elsewhere) \
    ((struct chase_counts){{[CHASE_OUTSIDE] = 500, at_load, after_load, elsewhere}})

static void most_samples_in_one_place_settle_it(void **state)
{
    struct calibration result = calibration_judge(&COUNTS(90, 4, 6), 1);
    assert_true(result.is_clear);
    assert_int_equal(result.landing, LANDING_AT);
    assert_string_equal(result.text, "samples land at a stalled load (of 100 in a pointer chase, "
                                     "90% at a load and 4% just after one)");
    result = calibration_judge(&COUNTS(20, 80, 0), 1);
    assert_true(result.is_clear);
    assert_int_equal(result.landing, LANDING_AFTER);
}

static void a_spread_a_later_stall_or_few_samples_leave_it_unclear(void **state)
{
    const struct chase_counts cases[] = {COUNTS(60, 40, 0), COUNTS(1, 2, 97), COUNTS(20, 0, 0),
                                         COUNTS(0, 0, 0)};
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct calibration result = calibration_judge(&cases[i], 1);
        assert_false(result.is_clear);
        assert_int_equal(result.landing, LANDING_AFTER);
        assert_true(starts_with(result.text, "it is unclear"));
    }
}

static void all_kinds_of_core_must_agree(void **state)
{
    const struct chase_counts kinds[] = {COUNTS(900, 0, 0), COUNTS(95, 5, 0), COUNTS(0, 100, 0)};
    assert_true(calibration_judge(kinds, 2).is_clear);
    struct calibration result = calibration_judge(kinds, 3);
    assert_false(result.is_clear);
    assert_non_null(strstr(result.text, "kinds of core"));
}

#ifdef __x86_64__
// The arm64 chase in x86's terms. Every instruction has three bytes.
__asm__(".pushsection .text\n"
        ".balign 64\n"
        "x86_chase:\n"
        ".rept 3\n"
        "    mov (%rdi), %rax\n"
        "    inc %rcx\n"
        "    mov %rax, %rdi\n"
        "    inc %rcx\n"
        ".endr\n"
        "    test %rdi, %rdi\n"
        "    jnz x86_chase\n"
        "    ret\n"
        ".globl x86_chase\n"
        ".popsection");
void x86_chase(const void *first);

static void evict(const void *line)
{
    __builtin_ia32_clflush(line);
}

static enum chase_place place_of(uint64_t ip)
{
    uint64_t index = (ip - (uintptr_t)x86_chase) / 3;
    return index > 13                     ? CHASE_OUTSIDE
           : index >= 12 || index % 4 > 1 ? CHASE_ELSEWHERE
           : index % 4                    ? CHASE_AFTER_LOAD
                                          : CHASE_AT_LOAD;
}

// The one kind of real core whose answer is known.
static void x86_is_found_to_land_after_the_load(void **state)
{
    struct calibration result;
    assert_succeeds(calibration_measure(&(struct chase){evict, x86_chase, place_of}, &result));
    print_message("%s\n", result.text);
    assert_true(result.is_clear);
    assert_int_equal(result.landing, LANDING_AFTER);
}
#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(most_samples_in_one_place_settle_it),
        cmocka_unit_test(a_spread_a_later_stall_or_few_samples_leave_it_unclear),
        cmocka_unit_test(all_kinds_of_core_must_agree),
#ifdef __x86_64__
        cmocka_unit_test(x86_is_found_to_land_after_the_load),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
