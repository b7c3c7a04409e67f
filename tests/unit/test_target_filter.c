// Which records count where the events cover the whole machine.
#include "support/check.h"

#include "pagesnoop/pipeline/target_filter.h"

static bool admits(struct target_filter *filter, uint32_t type, uint32_t pid)
{
    return target_filter_accepts(
        filter,
        &(struct perf_record){.type = type, .misc = PERF_RECORD_MISC_USER, .pid = pid, .tid = pid});
}

static void tasks_outside_our_pid_namespace_leave_only_a_warning(void **state)
{
    struct target_filter filter = {0};
    const uint32_t of_a_task[] = {PERF_RECORD_MMAP2, PERF_RECORD_COMM, PERF_RECORD_FORK,
                                  PERF_RECORD_EXIT, PERF_RECORD_SAMPLE};
    for (size_t i = 0; i < ARRAY_SIZE(of_a_task); i++) {
        assert_true(admits(&filter, of_a_task[i], 7));
        assert_false(filter.met_outsiders);
        assert_false(admits(&filter, of_a_task[i], 0));
    }
    assert_true(filter.met_outsiders);
    const uint32_t of_the_machine[] = {PERF_RECORD_CGROUP, PERF_RECORD_LOST,
                                       PERF_RECORD_LOST_SAMPLES, PERF_RECORD_THROTTLE};
    for (size_t i = 0; i < ARRAY_SIZE(of_the_machine); i++)
        assert_true(admits(&filter, of_the_machine[i], 0));
    target_filter_deinit(&filter);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tasks_outside_our_pid_namespace_leave_only_a_warning),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
