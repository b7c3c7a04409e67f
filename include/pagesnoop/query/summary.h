// What a whole stream amounts to, beside the rows of a view.
#pragma once

#include "pagesnoop/model/catalog.h"
#include "pagesnoop/model/sample.h"
#include "pagesnoop/query/shares.h"
#include "pagesnoop/query/table.h"

struct summary {
    // Of the whole stream, whatever the filter:
    uint64_t samples, addressed;
    uint64_t unaddressed[CAUSE_COUNT];
    // Nanoseconds that a timer's samples stand for, those with an address among them, and the user
    // time that none does.
    uint64_t sampled_time, addressed_time;
    struct optional unsampled_time;
    bool is_of_stalls;
    uint64_t stall_time, max_stall;

    // Of the samples that pass the filter and have an address or a mapping:
    uint64_t selected;
    uint64_t unsized; // those of unknown page size
    // Unlike events are never added, so the shares are of one: that with the most samples, faults
    // aside. 0 if there is none.
    uint64_t huge_event;
    bool only_faults; // the stream has no other kind of event
    struct huge_share all;
    // Within mappings that have at least one PMD size resident, alone or with others like them.
    struct huge_share large;
    struct evidence evidence;

    // From the catalog. Whoever shows one interval of a stream overwrites these.
    uint64_t duration, lost, throttled;
    uint64_t bursts;
    double share_off; // of the time, between bursts
    bool complete;
    struct totals totals;
};

// Gathers a summary. All zeros is the start.
struct summary_builder {
    struct summary counts;
    struct shares shares;
};

void summary_builder_deinit(struct summary_builder *builder);
// Counts every sample of the batch, by its event, period and cause. Returns whether any is an
// access without an address.
bool summary_builder_count(struct summary_builder *builder, const struct catalog *catalog,
                           const struct batch *batch);
// Adds accesses that have neither an address nor a mapping, and may pass the filter.
void summary_builder_add_unplaced(struct summary_builder *builder, const struct batch *batch,
                                  const uint32_t *indexes, size_t count);

struct summary summary_builder_finish(const struct summary_builder *builder,
                                      const struct catalog *catalog);

// Whether a huge-page share means anything: for faults, one huge page stands for 512 small ones.
bool event_has_huge_share(const struct event *event);

// Empty if no sample has a known size.
static inline struct cell huge_share_percent(const struct huge_share *share)
{
    return cell_percent(share->huge, share->huge + share->base);
}

// What the share on huge pages may be, given the evidence: of `all`, or of `large`.
struct bounds summary_huge_bounds(const struct summary *summary, const struct huge_share *share);
// Whether the evidence leaves the share on huge pages so open that it should not be given.
bool summary_share_is_open(const struct summary *summary);
// 0 if it is not known.
uint64_t totals_cpu_time(const struct totals *totals);
// Whether the target is known to have used next to no CPU time.
bool totals_show_sleep(const struct totals *totals);
// For the stream, or the part of it, that ends at `end`.
void summary_set_duty(struct summary *summary, const struct duty *duty, uint64_t end);
// Sets how much went unsampled, for each unit of weight that was sampled.
void summary_set_unsampled(struct summary *summary, double ratio);

// Accesses whose address could not be recovered.
uint64_t summary_unrecovered(const struct summary *summary);
// Appends the summary's fields, and the stream's warnings, for JSON.
void summary_describe(const struct summary *summary, const struct catalog *catalog,
                      struct table *table);
