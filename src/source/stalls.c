#include "source/stalls.h"

#include "source/planning.h"

struct error *plan_stalls(struct sampling_plan *plan, const struct sampling_options *options)
{
    // The start comes last, so that it is the last to be switched on and none waits for its end.
    static const struct {
        uint64_t config;
        enum stall_edge edge;
    } edges[] = {
        {PERF_COUNT_SW_PAGE_FAULTS_MIN, EDGE_MINOR_END},
        {PERF_COUNT_SW_PAGE_FAULTS_MAJ, EDGE_MAJOR_END},
        {PERF_COUNT_SW_PAGE_FAULTS, EDGE_START},
    };
    for (size_t i = 0; options->stalls && i < ARRAY_SIZE(edges); i++) {
        struct planned_event *event = plan_add_fault_event(plan, "page-fault", edges[i].config);
        event->edge = edges[i].edge;
        event->attr.sample_period = 1;
        event->attr.exclude_kernel = !options->kernel;
        if (event->edge == EDGE_START) // writing its record counts as part of the stall
            event->attr.sample_type &= ~(uint64_t)PERF_SAMPLE_CGROUP;
        TRY(planned_event_error(event, plan->scope, planned_event_try(event, plan->scope)));
    }
    return NULL;
}

static struct error *plan_no_samples(const struct sampling_options *options, enum perf_scope scope,
                                     struct sampling_plan *plan)
{
    plan->scope = scope;
    if (options->frequency || options->period)
        return error_hint(error_usage("--stalls times every fault, so it cannot honour %s",
                                      options->frequency ? "--freq" : "--period"),
                          "leave the rate out");
    return plan_refuse_access_filters(options, "stalls");
}

const struct source source_stalls = {
    .name = "stalls",
    .meaning = MEANING_FAULT,
    .plan = plan_no_samples,
};
