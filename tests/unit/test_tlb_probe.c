#include "pagesnoop/pages/tlb_probe.h"
#include "support/check.h"

static enum tlb_entry judge(double packed, double base, double huge)
{
    return tlb_judge((struct tlb_timing){packed, base, huge});
}

static void only_a_clear_timing_gets_a_verdict(void **state)
{
    (void)state;
    assert_int_equal(judge(1.2, 3.3, 3.2), TLB_ENTRY_SMALL);
    assert_int_equal(judge(1.2, 3.3, 1.3), TLB_ENTRY_LARGE);
    assert_int_equal(judge(1.2, 3.3, 2.2), TLB_ENTRY_UNKNOWN);
    assert_int_equal(judge(1.2, 3.3, 9.0), TLB_ENTRY_UNKNOWN);
    assert_int_equal(judge(5.0, 5.5, 5.0), TLB_ENTRY_UNKNOWN);
    assert_int_equal(judge(0, 0, 0), TLB_ENTRY_UNKNOWN);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(only_a_clear_timing_gets_a_verdict)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
