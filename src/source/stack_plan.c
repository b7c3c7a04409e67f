#include "source/stack_plan.h"

#include "pagesnoop/perf/stack.h"
#include "source/planning.h"

enum {
    // A record takes this much of the ring, though the kernel copies only as far as the stack goes.
    DEEP_STACK = 32 << 10,
    // For frequent records. An origin is found near the top.
    SHALLOW_STACK = 8 << 10,
    // The kernel samples every fault of a thread that has fewer, and thins out the others'.
    ORIGINS_A_SECOND = 8000,
};

static struct error *plan_origins(struct sampling_plan *plan)
{
    struct planned_event *event =
        plan_add_fault_event(plan, "origins", PERF_COUNT_SW_PAGE_FAULTS_MIN);
    event->shows_origins = true;
    plan_set_rate(event, &(struct sampling_options){0}, ORIGINS_A_SECOND);
    perf_attr_sample_stack(&event->attr, SHALLOW_STACK);

    // A buffer that read() fills is first touched by the kernel, which not every user may sample.
    event->attr.exclude_kernel = 0;
    event->attr.exclude_kernel = planned_event_try(event, plan->scope) != 0;
    return planned_event_error(event, plan->scope, planned_event_try(event, plan->scope));
}

struct error *plan_stacks(struct sampling_plan *plan, const struct sampling_options *options)
{
    if (!options->stacks && !options->origins)
        return NULL;
    if (!perf_can_sample_stacks())
        return error_hint(error_usage("stacks can be unwound only on x86-64 and arm64"),
                          "leave out -g and --origins");
    bool has_faults = plan->source->meaning == MEANING_FAULT;
    bool takes_all = has_faults && !options->frequency && !options->period;
    for (size_t i = 0; i < plan->event_count && (options->stacks || has_faults); i++) {
        struct planned_event *event = &plan->events[i];
        perf_attr_sample_stack(&event->attr, takes_all ? SHALLOW_STACK : DEEP_STACK);
        event->shows_origins = has_faults && options->origins;
        if (plan->source->meaning == MEANING_ACCESS)
            perf_attr_sample_skid(&event->attr);
        TRY(planned_event_error(event, plan->scope, planned_event_try(event, plan->scope)));
    }
    // The copy is made after the end has been stamped, so it does not lengthen the stall.
    for (size_t i = 0; i < plan->fault_event_count && options->stacks; i++) {
        struct planned_event *event = &plan->events[plan->event_count + i];
        if (event->edge != EDGE_START)
            perf_attr_sample_stack(&event->attr, SHALLOW_STACK);
    }
    if (options->stalls && options->stacks)
        plan_add_caveat(plan, "-g copies the stack of every fault, so a flood of them can overflow "
                              "the rings");
    else if (takes_all && plan->event_count)
        plan_add_caveat(plan, "with the stack of every fault, a burst of them overflows the rings; "
                              "-F 5000 avoids that");
    return options->origins && !has_faults ? plan_origins(plan) : NULL;
}
