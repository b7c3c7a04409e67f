// When a watcher samples eagerly, when it ranks, how fast it collapses, and how long it backs off.
// At rest it only compares each few samples with what its last ranking saw. It reads no clock: all
// times are handed to it.
#pragma once

#include "pagesnoop/base/rate_limiter.h"

// Numbers of samples.
struct glance {
    double all;
    double small; // on base pages
    double novel; // of those, in blocks that the last ranking did not see
};

enum pacer_step {
    PACER_WAIT,
    PACER_RESTART, // drop the samples so far
    PACER_RANK,
};

struct pacer {
    bool is_eager;
    bool wants_round; // whatever the samples show
    uint64_t eager_since, eager_time, window_start;
    double usual_small, usual_novel; // shares, as the last ranking saw them
    double small_excess, novel_excess;
    double wariness; // false alarms raise the bar for the next
    uint64_t alarmed_at;
    unsigned routine_doublings; // of the samples for a routine round
    struct rate_limiter eagerness, routine, ranking, brief_changes, all_changes;
    uint64_t paused_until, pause;
};

void pacer_init(struct pacer *pacer, uint64_t now);
// Takes the samples since the last call, and those since the last restart or round.
enum pacer_step pacer_look(struct pacer *pacer, struct glance latest, struct glance window,
                           uint64_t now);

// Whether nothing has called for the round that PACER_RANK began.
static inline bool pacer_is_routine(const struct pacer *pacer)
{
    return !pacer->is_eager && !pacer->wants_round;
}

struct round_result {
    struct glance seen; // `novel` is the samples that had a block to themselves
    bool changed;
    bool lacks_samples;
    bool missed_memory; // that another round may well see
    uint64_t cpu_time;  // that the ranking took
};

// Call it once a round has been ranked, and pacer_end_round when its changes are made.
void pacer_rest(struct pacer *pacer, uint64_t now);
void pacer_end_round(struct pacer *pacer, const struct round_result *result, uint64_t now);
// Asks for a round, since something that was in the way has gone.
void pacer_call(struct pacer *pacer);
// No round for so long, or for twice the last pause if that has only just ended.
void pacer_back_off(struct pacer *pacer, uint64_t least, uint64_t now);

// The target's threads wait for each change, so changes get only a share of the time.
uint64_t pacer_next_change(const struct pacer *pacer);
void pacer_charge_change(struct pacer *pacer, uint64_t began, uint64_t now);
