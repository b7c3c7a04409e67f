// The events planned for machines and kernels that no guest has, and every step down.
#include "support/fake_kernel.h"
#include "support/refusal.h"

#include "pagesnoop/source/source.h"

#include <errno.h>

#define AUTO_PLAN AUTO(sampling_plan_deinit)
#define OPTIONS(...) (&(struct sampling_options){__VA_ARGS__})
#define INSTALL(name, ...) \
    fake_kernel_install((struct fake_kernel){.machine = (name), .generation = __VA_ARGS__})

static struct sampling_plan plan_for(const struct sampling_options *options, enum perf_scope scope)
{
    struct sampling_plan plan;
    assert_succeeds(sampling_plan_init(&plan, options, scope));
    return plan;
}

static struct error *refusal_of(const struct sampling_options *options, enum perf_scope scope)
{
    AUTO_PLAN struct sampling_plan plan;
    return sampling_plan_init(&plan, options, scope);
}

#define RUNNING_TIMES (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)

static void pebs_steps_its_precision_down(void **state)
{
    INSTALL("sapphire-rapids", LINUX_6_12, .max_precise = 1);
    AUTO_PLAN struct sampling_plan plan = plan_for(OPTIONS(0), SCOPE_TASK);
    assert_int_equal(plan.events[0].attr.precise_ip, 1);
    assert_true(plan.events[0].has_leader);
    assert_mentions(plan.caveat, "instruction after");
}

static void a_garbled_pmu_costs_only_its_own_cpus(void **state)
{
    INSTALL("alder-lake-garbled", LINUX_7_3);
    AUTO_PLAN struct sampling_plan plan = plan_for(OPTIONS(0), SCOPE_TASK);
    assert_int_equal(plan.event_count, 1);
    assert_mentions(plan.caveat, "CPUs 16-23 are not sampled");
    assert_mentions(plan.flaw, "CPUs 16-23 are not sampled");
}

static void ibs_leaves_the_hardwares_latency_filter_off(void **state)
{
    INSTALL("zen5", LINUX_7_3);
    AUTO_PLAN struct sampling_plan plan = plan_for(OPTIONS(.min_latency = 300), SCOPE_TASK);
    assert_int_equal(plan.events[0].attr.config, 1 << 19);
    assert_int_equal(plan.events[0].attr.config1, 0);
    assert_int_equal(plan.events[0].description.min_latency, 300);
    assert_null(plan.caveat);
}

static void ibs_takes_the_kernel_and_a_rounded_period(void **state)
{
    INSTALL("zen5", LINUX_7_3);
    AUTO_PLAN struct sampling_plan plan =
        plan_for(OPTIONS(.kernel = true, .period = 100003), SCOPE_TASK);
    assert_int_equal(plan.events[0].attr.config2, 0);
    assert_false(plan.events[0].attr.exclude_kernel);
    assert_int_equal(plan.events[0].attr.sample_period, 100000);
    assert_int_equal(plan.events[0].description.period, 100000);
}

static void old_kernels_get_only_the_fields_that_they_know(void **state)
{
    const struct source *tried[] = {&source_faults, &source_ibs, &source_pebs};
    for (size_t i = 0; i < 2 * ARRAY_SIZE(tried); i++) {
        bool has_cgroups = i % 2;
        INSTALL(tried[i / 2] == &source_ibs ? "zen2" : "ivy-bridge",
                has_cgroups ? LINUX_5_10 : LINUX_5_4);
        AUTO_PLAN struct sampling_plan plan = plan_for(OPTIONS(.source = tried[i / 2]), SCOPE_TASK);
        const struct perf_event_attr *attr = &plan.events[0].attr;
        assert_false(attr->sample_type & PERF_SAMPLE_DATA_PAGE_SIZE);
        assert_int_equal(!!(attr->sample_type & PERF_SAMPLE_CGROUP), has_cgroups);
        assert_int_equal(attr->read_format,
                         tried[i / 2]->meaning == MEANING_ACCESS ? RUNNING_TIMES : 0);
        assert_false(perf_has(PERF_FEATURE_INHERIT_THREAD));
    }
    INSTALL("zen2", LINUX_5_4);
    assert_refused(refusal_of(OPTIONS(.source = &source_ibs), SCOPE_CGROUP), "which cgroup",
                   "--pid");
}

static void faults_with_a_period_leave_the_period_field_out(void **state)
{
    INSTALL("amd-guest", LINUX_6_12);
    AUTO_PLAN struct sampling_plan plan =
        plan_for(OPTIONS(.source = &source_faults, .period = 100), SCOPE_TASK);
    assert_int_equal(plan.event_count, 2);
    assert_int_equal(plan.events[0].attr.config, PERF_COUNT_SW_PAGE_FAULTS_MIN);
    assert_int_equal(plan.events[1].attr.config, PERF_COUNT_SW_PAGE_FAULTS_MAJ);
    assert_int_equal(plan.events[0].attr.sample_period, 100);
    assert_false(plan.events[0].attr.sample_type & PERF_SAMPLE_PERIOD);
}

static void check_auto_falls_back(const char *because)
{
    AUTO_PLAN struct sampling_plan plan = plan_for(OPTIONS(0), SCOPE_TASK);
#ifdef PAGESNOOP_HAVE_ZYDIS
    assert_ptr_equal(plan.source, &source_timer);
#else
    assert_ptr_equal(plan.source, &source_faults);
#endif
    assert_mentions(plan.reason, because);
    assert_null(strchr(plan.reason, '\n'));
    assert_null(plan.caveat);
}

static void auto_passes_over_hardware_that_does_not_deliver(void **state)
{
    INSTALL("amd-guest", LINUX_6_12);
    check_auto_falls_back("offers no ibs or pebs");
    assert_refused(refusal_of(OPTIONS(.source = &source_ibs), SCOPE_TASK), "virtual machine",
                   "bare-metal");

    INSTALL("sapphire-rapids", LINUX_6_12, .samples = SAMPLES_WITHOUT_ADDRESSES);
    check_auto_falls_back("hold no data address");
    assert_refused(refusal_of(OPTIONS(.source = &source_pebs), SCOPE_TASK), "no data address",
                   "timer");
    INSTALL("zen2", LINUX_6_12, .samples = SAMPLES_NONE);
    check_auto_falls_back("take no samples");
    INSTALL("sapphire-rapids", LINUX_6_12, .hardware_errno = ENXIO);
    check_auto_falls_back("hypervisor");
}

static void ordinary_users_get_ibs_with_swfilt(void **state)
{
    INSTALL("zen5", LINUX_7_3, .unprivileged = true, .paranoid = 2);
    AUTO_PLAN struct sampling_plan plan = plan_for(OPTIONS(0), SCOPE_TASK);
    assert_ptr_equal(plan.source, &source_ibs);
    assert_true(plan.events[0].attr.exclude_kernel && plan.events[0].attr.config2 == 1);
    assert_refused(refusal_of(OPTIONS(0), SCOPE_CGROUP), "no permission to open the faults", "");
}

static void with_faults_alone_auto_says_what_is_missed(void **state)
{
    INSTALL("amd-guest", LINUX_6_12, .no_timer = true);
    AUTO_PLAN struct sampling_plan plan = plan_for(OPTIONS(0), SCOPE_TASK);
    assert_ptr_equal(plan.source, &source_faults);
    assert_mentions(plan.reason, "only first touches are sampled");
}

static void check_usage_error(const struct sampling_options *options, const char *message)
{
    AUTO_ERROR struct error *error = refusal_of(options, SCOPE_TASK);
    assert_true(error && error->usage);
    assert_mentions(error ? error->message : NULL, message);
}

static void options_that_cannot_be_honoured_name_the_source(void **state)
{
    INSTALL("amd-guest", LINUX_6_12);
    check_usage_error(OPTIONS(.source = &source_faults, .ops = OPS_LOAD),
                      "faults source cannot honour --op");
    check_usage_error(OPTIONS(.tlb_misses = true), "offers no ibs or pebs");
    INSTALL("zen5", LINUX_7_3);
    check_usage_error(OPTIONS(.source = &source_ibs, .period = 100),
                      "ibs source cannot honour a --period");
    check_usage_error(OPTIONS(.source = &source_ibs, .ops = OPS_STORE, .min_latency = 9),
                      "--min-latency");
    INSTALL("ivy-bridge", LINUX_6_12);
    check_usage_error(OPTIONS(.source = &source_pebs, .tlb_misses = true),
                      "cannot honour --tlb-misses");
    check_usage_error(OPTIONS(.source = &source_pebs, .min_latency = 65536),
                      "--min-latency over 65535");
}

static void tlb_misses_are_refused_where_the_kernel_hides_them(void **state)
{
    fake_kernel_install(
        (struct fake_kernel){.machine = "zen5", .generation = LINUX_7_3, .hides_tlb = true});
    struct sampling_plan plan;
    AUTO_ERROR struct error *error = sampling_plan_init(
        &plan, &(struct sampling_options){.source = &source_ibs, .tlb_misses = true}, SCOPE_TASK);
    assert_non_null(error);
    assert_mentions(error->message, "hides the TLB's outcome");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tlb_misses_are_refused_where_the_kernel_hides_them),
        cmocka_unit_test(pebs_steps_its_precision_down),
        cmocka_unit_test(a_garbled_pmu_costs_only_its_own_cpus),
        cmocka_unit_test(ibs_leaves_the_hardwares_latency_filter_off),
        cmocka_unit_test(ibs_takes_the_kernel_and_a_rounded_period),
        cmocka_unit_test(old_kernels_get_only_the_fields_that_they_know),
        cmocka_unit_test(faults_with_a_period_leave_the_period_field_out),
        cmocka_unit_test(auto_passes_over_hardware_that_does_not_deliver),
        cmocka_unit_test(ordinary_users_get_ibs_with_swfilt),
        cmocka_unit_test(with_faults_alone_auto_says_what_is_missed),
        cmocka_unit_test(options_that_cannot_be_honoured_name_the_source),
    };
    return cmocka_run_group_tests(tests, NULL, fake_kernel_remove);
}
