#include "pagesnoop/watch/pacer.h"

#include "pagesnoop/advice/advice.h"

#include <math.h>

#define SHORTEST_WINDOW (300 * MILLISECOND)
#define PATIENCE (1500 * MILLISECOND) // after which the fewest samples will do
#define USUAL_EAGERNESS (3 * SECOND)
#define LONGEST_EAGERNESS (9 * SECOND) // where the samples promise to be enough by then
#define LEAST_ROUTINE_INTERVAL (15 * SECOND)
#define LONGEST_PAUSE (300 * SECOND)
#define WARINESS_HALF_LIFE (60 * SECOND)

// Shares of the samples.
#define SLACK 0.1 // a smaller change waits for a routine round
#define ALARM 0.3 // the sum of the excesses of whole glances
#define MOST_WARINESS 1.2

// Shares of the time, as one part in so many, and how much unused time each may save up.
#define EAGER_SHARE 20
#define FRUITFUL_EAGER_SHARE 3
#define EAGER_SAVINGS (200 * SECOND)
#define ROUTINE_SHARE 2000
#define RANKING_SHARE 20
#define RANKING_SAVINGS (20 * SECOND)
#define BRIEF_CHANGE_SHARE 2
#define CHANGE_SHARE 10
#define CHANGE_SAVINGS (40 * SECOND)

enum {
    WHOLE_GLANCE = 16, // samples
    ROUND_SAMPLES = 2 * LEAST_SAMPLES_TO_ADVISE,
    MOST_DOUBLINGS = 4,
    MOST_SAMPLES = 50000
};

static void restart(struct pacer *pacer, uint64_t now)
{
    pacer->window_start = now;
    pacer->small_excess = pacer->novel_excess = 0;
}

void pacer_init(struct pacer *pacer, uint64_t now)
{
    *pacer = (struct pacer){.is_eager = true, .wants_round = true, .eager_since = now};
    restart(pacer, now);
}

static void end_eagerness(struct pacer *pacer, unsigned share, uint64_t now)
{
    if (pacer->is_eager)
        rate_limiter_charge(&pacer->eagerness, now, (now - pacer->eager_since) * share,
                            EAGER_SAVINGS);
    pacer->is_eager = false;
}

static double wariness(const struct pacer *pacer, uint64_t now)
{
    return pacer->wariness * exp2(-(double)(now - pacer->alarmed_at) / WARINESS_HALF_LIFE);
}

// Page's cumulative sum. One burst may catch one phase of the program, so however many samples it
// has, it counts as one glance.
static bool is_alarmed(struct pacer *pacer, struct glance latest, uint64_t now)
{
    if (latest.all > 0) {
        double weight = fmin(latest.all / WHOLE_GLANCE, 1);
        pacer->small_excess += weight * (latest.small / latest.all - pacer->usual_small - SLACK);
        pacer->novel_excess += weight * (latest.novel / latest.all - pacer->usual_novel - SLACK);
    }
    pacer->small_excess = fmax(pacer->small_excess, 0);
    pacer->novel_excess = fmax(pacer->novel_excess, 0);
    return fmax(pacer->small_excess, pacer->novel_excess) > ALARM + wariness(pacer, now);
}

static bool confirms_alarm(const struct pacer *pacer, struct glance window)
{
    return window.small > (pacer->usual_small + SLACK / 2) * window.all ||
           window.novel > (pacer->usual_novel + SLACK / 2) * window.all;
}

static bool has_enough(const struct pacer *pacer, struct glance window, uint64_t now)
{
    uint64_t age = now - pacer->window_start;
    return age >= SHORTEST_WINDOW &&
           window.all >= (age < PATIENCE ? ROUND_SAMPLES : LEAST_SAMPLES_TO_ADVISE);
}

static enum pacer_step look_eagerly(struct pacer *pacer, struct glance window, uint64_t now)
{
    uint64_t time = now - pacer->eager_since;
    bool is_over = time >= USUAL_EAGERNESS &&
                   window.all * LONGEST_EAGERNESS < LEAST_SAMPLES_TO_ADVISE * (double)time;
    if (!has_enough(pacer, window, now)) {
        if (is_over) {
            end_eagerness(pacer, EAGER_SHARE, now);
            pacer->wants_round = true;
        }
        return PACER_WAIT;
    }
    if (pacer->wants_round || confirms_alarm(pacer, window))
        return PACER_RANK;
    end_eagerness(pacer, EAGER_SHARE, now);
    pacer->wariness = fmin(wariness(pacer, now) + ALARM / 2, MOST_WARINESS);
    pacer->alarmed_at = now;
    restart(pacer, now);
    return PACER_RESTART;
}

enum pacer_step pacer_look(struct pacer *pacer, struct glance latest, struct glance window,
                           uint64_t now)
{
    if (now < pacer->paused_until) {
        restart(pacer, now);
        return PACER_RESTART;
    }
    if (pacer->is_eager)
        return look_eagerly(pacer, window, now);
    bool may_rank = rate_limiter_allows(&pacer->ranking, now);
    bool is_new_call = pacer->wants_round && pacer->window_start > pacer->eager_since;
    if ((is_alarmed(pacer, latest, now) || is_new_call) && may_rank &&
        rate_limiter_allows(&pacer->eagerness, now)) {
        pacer->is_eager = true;
        pacer->eager_since = now;
        // A target that gives few samples must not lose those that it gave for this round.
        if (pacer->wants_round && !is_new_call)
            return PACER_WAIT;
        restart(pacer, now);
        return PACER_RESTART;
    }
    bool is_due = pacer->wants_round ? has_enough(pacer, window, now)
                                     : window.all >= ROUND_SAMPLES << pacer->routine_doublings &&
                                           rate_limiter_allows(&pacer->routine, now);
    if (is_due && may_rank)
        return PACER_RANK;
    if (window.all < MOST_SAMPLES)
        return PACER_WAIT;
    pacer->window_start = now;
    return PACER_RESTART;
}

void pacer_rest(struct pacer *pacer, uint64_t now)
{
    pacer->eager_time = pacer->is_eager ? now - pacer->eager_since : 0;
    pacer->is_eager = false;
}

void pacer_end_round(struct pacer *pacer, const struct round_result *result, uint64_t now)
{
    rate_limiter_charge(&pacer->eagerness, now,
                        pacer->eager_time * (result->changed ? FRUITFUL_EAGER_SHARE : EAGER_SHARE),
                        EAGER_SAVINGS);
    rate_limiter_charge(&pacer->ranking, now, result->cpu_time * RANKING_SHARE, RANKING_SAVINGS);
    pacer->routine.ready_at =
        now + max_u64(result->cpu_time * ROUTINE_SHARE, LEAST_ROUTINE_INTERVAL);
    pacer->routine_doublings =
        result->lacks_samples ? min_u64(pacer->routine_doublings + 1, MOST_DOUBLINGS) : 0;
    // After a change, the samples no longer say what is usual: another round must.
    pacer->wants_round = result->changed || result->missed_memory || now < pacer->paused_until;
    double all = pacer->wants_round ? INFINITY : fmax(result->seen.all, 1);
    pacer->usual_small = result->seen.small / all;
    pacer->usual_novel = result->seen.novel / all;
    restart(pacer, now);
}

void pacer_call(struct pacer *pacer)
{
    pacer->wants_round = true;
}

void pacer_back_off(struct pacer *pacer, uint64_t least, uint64_t now)
{
    bool is_repeat = pacer->pause && now < pacer->paused_until + LONGEST_PAUSE;
    pacer->pause = max_u64(is_repeat ? min_u64(2 * pacer->pause, LONGEST_PAUSE) : 0, least);
    pacer->paused_until = now + pacer->pause;
    pacer->wants_round = true;
    end_eagerness(pacer, EAGER_SHARE, now);
}

uint64_t pacer_next_change(const struct pacer *pacer)
{
    return max_u64(pacer->brief_changes.ready_at, pacer->all_changes.ready_at);
}

void pacer_charge_change(struct pacer *pacer, uint64_t began, uint64_t now)
{
    rate_limiter_charge(&pacer->brief_changes, began, (now - began) * BRIEF_CHANGE_SHARE, 0);
    rate_limiter_charge(&pacer->all_changes, began, (now - began) * CHANGE_SHARE, CHANGE_SAVINGS);
}
