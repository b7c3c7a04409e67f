// Steps that the sources' plans share.
#pragma once

#include "pagesnoop/source/source.h"

// Appends an event whose attr has been through perf_attr_init, and follows options->kernel.
struct planned_event *plan_add_event(struct sampling_plan *plan, const struct event *description,
                                     const struct sampling_options *options);
// Appends a fault event, after all that take samples. It has addresses and no rate yet.
struct planned_event *plan_add_fault_event(struct sampling_plan *plan, const char *name,
                                           uint64_t config);
// Sets the user's rate, or else `default_frequency` as far as the kernel's limit allows. With a
// default of 0 every event is sampled.
void plan_set_rate(struct planned_event *event, const struct sampling_options *options,
                   uint64_t default_frequency);
// Asks for the instruction, the data address and, where the kernel can tell it, the page size.
void plan_sample_addresses(struct planned_event *event);
void plan_add_caveat(struct sampling_plan *plan, const char *text);
void plan_add_flaw(struct sampling_plan *plan, const char *text);

// Refuses --op, --min-latency and --tlb-misses, for a source that knows nothing of the access.
MUST_CHECK struct error *plan_refuse_access_filters(const struct sampling_options *options,
                                                    const char *source);

struct event_fds {
    int leader, event;
};

// Opens the event under its leader, if it has one. Returns 0 or the errno.
int planned_event_open(const struct planned_event *event, const struct perf_target *where,
                       struct event_fds *fds);
void event_fds_close(struct event_fds *fds);
// Opens the event, disabled, as `scope` would, and closes it again. Returns 0 or the errno.
int planned_event_try(const struct planned_event *event, enum perf_scope scope);
// Explains what planned_event_try returned; NULL for 0.
MUST_CHECK struct error *planned_event_error(const struct planned_event *event,
                                             enum perf_scope scope, int errnum);

// Takes the record's address, if it has one, as exact, with the kernel's page size.
static inline void sample_set_address(struct sample *sample, uint64_t address, uint64_t page_size)
{
    if (!address) {
        sample->cause = CAUSE_NO_ACCESS;
        return;
    }
    sample->address = address;
    sample->accuracy = ACCURACY_EXACT;
    if (is_power_of_two(page_size))
        sample->page_shift = log2_u64(page_size);
}
