// A refusal names the one thing in the way.
#include "support/refusal.h"

#include "pagesnoop/perf/access.h"

#include <errno.h>

static const struct perf_event_attr user_mode = {.exclude_kernel = 1};
static const struct perf_target self = {.scope = SCOPE_TASK};

static struct error *explain(struct perf_access access, int errnum,
                             const struct perf_event_attr *attr, const struct perf_target *place)
{
    access.has_perf = true;
    struct error *error = perf_explain_refusal(&access, errnum, attr, place, "it");
    assert_int_equal(error->errnum, errnum);
    return error;
}

static void the_paranoid_level_that_would_do_is_named(void **state)
{
    struct perf_access level2 = {.paranoid = 2};
    assert_refused(explain(level2, EACCES, &(struct perf_event_attr){0}, &self), "paranoid is 2",
                   "CAP_PERFMON, or run `sudo sysctl kernel.perf_event_paranoid=1`");
    assert_refused(
        explain(level2, EACCES, &user_mode, &(struct perf_target){.scope = SCOPE_CGROUP}),
        "whole CPU or cgroup", "paranoid=0");
}

static void debians_level_3_takes_more_than_cap_perfmon(void **state)
{
    assert_refused(explain((struct perf_access){.paranoid = 3, .cap_perfmon = true}, EACCES,
                           &user_mode, &self),
                   "paranoid is 3",
                   "CAP_SYS_ADMIN, or run `sudo sysctl kernel.perf_event_paranoid=2`");
}

static void root_in_a_user_namespace_is_not_root(void **state)
{
    struct perf_access access = {.paranoid = 3, .cap_sys_admin = true, .in_user_namespace = true};
    assert_refused(explain(access, EACCES, &user_mode, &self), "paranoid is 3", "user namespace");
}

static void seccomp_is_told_from_the_paranoid_level(void **state)
{
    struct perf_access access = {.paranoid = 3, .seccomp = true};
    assert_refused(explain(access, EPERM, &user_mode, &self), "seccomp", "--cap-add");
    assert_refused(explain(access, ENOSYS, &user_mode, &self), "seccomp", "--cap-add");
    assert_refused(explain(access, EACCES, &user_mode, &self), "paranoid is 3", "paranoid=2");
}

static void other_refusals_have_their_own_cures(void **state)
{
    struct perf_access access = {.paranoid = 2, .max_sample_rate = 3000};
    assert_refused(explain(access, EACCES, &user_mode, &(struct perf_target){.tid = 1}),
                   "another user", "as its user");
    assert_refused(explain(access, EACCES, &user_mode, &self), "allows it", "SELinux");
    assert_refused(explain(access, EMFILE, &user_mode, &self), "open files", "--cgroup");
    assert_refused(
        explain(access, EINVAL, &(struct perf_event_attr){.freq = 1, .sample_freq = 3001}, &self),
        "max_sample_rate is 3000", "--freq");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_paranoid_level_that_would_do_is_named),
        cmocka_unit_test(debians_level_3_takes_more_than_cap_perfmon),
        cmocka_unit_test(root_in_a_user_namespace_is_not_root),
        cmocka_unit_test(seccomp_is_told_from_the_paranoid_level),
        cmocka_unit_test(other_refusals_have_their_own_cures),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
