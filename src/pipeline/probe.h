// Breakpoints in the target, within limits on what they may cost it.
#pragma once

#include "pagesnoop/base/map.h"
#include "pagesnoop/perf/breakpoint.h"
#include "pagesnoop/pipeline/stream_events.h"
#include "pipeline/process_view.h"

// What all the probes of a stream share. Set the first two; the rest start as zeros.
struct probe_pool {
    struct perf_event_attr attr; // a plan's probe
    const struct clock *clock;
    struct map set_by_thread;
    size_t set;
    unsigned debt;
    bool is_closed; // no breakpoint may be set or stay
};

// Some hits of one instruction in one thread. Set the first two; the rest start as zeros.
struct probe {
    uint32_t tid;
    uint64_t ip;
    struct breakpoint breakpoint;
    unsigned hits_due; // 0 while no breakpoint is set
    uint64_t set_at;
    struct buffer records; // the hits that are yet to be decoded
};

enum probe_start {
    PROBE_STARTED,
    PROBE_MUST_WAIT, // for credit or for a free breakpoint
    PROBE_REFUSED,
};

// Each timer sample pays for about one hit.
void probe_pool_earn(struct probe_pool *pool);
// Asks for as many hits up to `most` as can be paid for.
enum probe_start probe_start(struct probe_pool *pool, struct probe *probe, size_t least,
                             size_t most);
// Fetches the new hits, and ends the probe if that was all, if it is overdue, or with `last`.
void probe_collect(struct probe_pool *pool, struct probe *probe, bool last);
// Passes each fetched hit through the event's source, and forgets it.
void probe_decode(const struct probe_pool *pool, struct probe *probe,
                  const struct stream_event *event, struct target_view *view,
                  void (*visit)(const struct decode_request *hit, const struct sample *seen,
                                void *context),
                  void *context);
void probe_deinit(struct probe_pool *pool, struct probe *probe);
