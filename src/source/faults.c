// Page faults, sampled after the kernel has handled them so that the page size is the new one.
#include "source/planning.h"

static struct error *faults_plan(const struct sampling_options *options, enum perf_scope scope,
                                 struct sampling_plan *plan)
{
    // The page-faults event would cover both, but fires before the page is there. Major faults
    // matter for mapped files: without them, whatever was read from disk would be missing.
    static const uint64_t kinds[] = {PERF_COUNT_SW_PAGE_FAULTS_MIN, PERF_COUNT_SW_PAGE_FAULTS_MAJ};
    static const struct event description = {
        .name = "faults", .meaning = MEANING_FAULT, .period_unit = "faults"};

    TRY(plan_refuse_access_filters(options, "faults"));
    plan->scope = scope;
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        struct planned_event *event = plan_add_event(plan, &description, options);
        event->attr.type = PERF_TYPE_SOFTWARE;
        event->attr.config = kinds[i];
        plan_set_rate(event, options, 0);
        plan_sample_addresses(event);
    }
    const struct planned_event *minor = &plan->events[0];
    return planned_event_error(minor, scope, planned_event_try(minor, scope));
}

static bool faults_decode(struct decode_request *request, struct sample *sample)
{
    const struct perf_sample *fault = &request->record->sample;
    sample_set_address(sample, fault->address, fault->data_page_size);
    return true;
}

const struct source source_faults = {
    .name = "faults",
    .summary = "page faults, which are mostly first touches",
    .meaning = MEANING_FAULT,
    .plan = faults_plan,
    .decode = faults_decode,
};
