// Decides when the timer runs, so that it costs its target under 3%. It runs all the time while
// that is cheap. Otherwise time is cut into slots, and each has one dense burst at a random place.
// It reads no clock: all times are handed to it.
#pragma once

#include "capture/bursts/load.h"
#include "pagesnoop/base/rate_limiter.h"
#include "pagesnoop/capture/pace.h"
#include "pagesnoop/perf/event.h"

struct schedule_options {
    enum perf_scope scope;
    unsigned cpus;
    uint64_t start_time, seed;
    uint64_t usual_period, shortest_period;
    bool never_resumes;
};

struct planned_burst {
    uint64_t time, length, period;
    uint64_t slot; // the time that it stands for
};

// What a burst took beyond its plan.
struct burst_cost {
    uint64_t own_cpu_time;
    uint64_t extra_time; // in which the target had events
};

struct schedule {
    struct schedule_options options;
    enum pace pace;
    double busy_cpus;                             // in the latest burst
    struct rate_limiter switching, brief_threads; // of continuous sampling
    uint64_t sampled_time, resumed_at;
    uint64_t draws, slot_length, slot_end, period;
    double place, step;                    // of a burst within its slot, as fractions
    double loss, own_cpu_time, extra_time; // running means
    unsigned calm_bursts, calm_bursts_needed;
};

void schedule_init(struct schedule *schedule, const struct schedule_options *options);
// Takes the load of continuous sampling up to `now`. True if bursts must take over.
bool schedule_must_pause(struct schedule *schedule, const struct load *load, uint64_t now);
// Plan the next burst anew afterwards.
void schedule_set_pace(struct schedule *schedule, enum pace pace, uint64_t now);
struct planned_burst schedule_next_burst(struct schedule *schedule, uint64_t now);
// Takes the outcome of a burst. True if continuous sampling may resume at the end of its slot.
bool schedule_may_resume(struct schedule *schedule, const struct load *load,
                         const struct burst_cost *cost);
