#include "capture/bursts/schedule.h"

#include <math.h>

// What the timer costs its target in a virtual machine, where it is dearest.
#define SAMPLE_COST (15 * MICROSECOND)
#define SWITCH_COST (8 * MICROSECOND)
#define START_COST (50 * MICROSECOND)
#define EVENT_COST (2 * MICROSECOND) // to copy a CPU's events to a new thread, or to report it

// Shares of the time, as one part in so many.
enum {
    SWITCHING_SHARE = 100, // continuous sampling may lose this beside the cost of its samples
    BURST_SHARE = 100,     // bursts may lose this in all
    OWN_SHARE = 200,       // our own CPU time for opening and closing them
    UNSAMPLED_SHARE = 40,  // may lie in timers that never tick
    IDLE_SHARE = 10,
};

// A program's start may be over its share, and lose what so much time allows.
#define SAVINGS (2 * SECOND)
// Powers of two of a millisecond, so that a heat map's columns hold whole slots.
#define SHORTEST_SLOT (32 * MILLISECOND)
#define LONGEST_SLOT (1024 * MILLISECOND)
#define SHORTEST_BURST (300 * MICROSECOND)
#define LONGEST_PERIOD (100 * MICROSECOND)
#define SHORTEST_PERIOD (30 * MICROSECOND)

enum {
    FEWEST_CALM_BURSTS = 16,
    MOST_CALM_BURSTS = 512
};

static const struct {
    uint64_t slot;
    unsigned share;   // as above
    unsigned samples; // the most that a burst should take
} paces[] = {
    [PACE_BY_COST] = {.share = BURST_SHARE},
    [PACE_EAGER] = {64 * MILLISECOND, 33, 160},
    [PACE_RESTING] = {LONGEST_SLOT, 1000, 32},
};

static double draw(struct schedule *schedule)
{
    return (double)(hash_u64(schedule->options.seed + ++schedule->draws) >> 11) * 0x1p-53;
}

void schedule_init(struct schedule *schedule, const struct schedule_options *options)
{
    *schedule = (struct schedule){.options = *options,
                                  .slot_length = SHORTEST_SLOT,
                                  .period = LONGEST_PERIOD,
                                  .calm_bursts_needed = FEWEST_CALM_BURSTS};
    // A burst's place moves on by one random step. Unlike independent draws, that spreads the
    // bursts evenly over the phases of nearly any periodic program.
    schedule->place = draw(schedule);
    schedule->step = 0.2 + 0.6 * draw(schedule);
}

// The share of its time that switches and starts cost the target, or its worst-hit thread. That is
// its CPU time, since it may get no more; but a target that hardly runs has time to spare.
static double switching_loss(const struct schedule *schedule, const struct load *load)
{
    const struct schedule_options *options = &schedule->options;
    uint64_t start_cost =
        options->scope == SCOPE_TASK ? START_COST + options->cpus * EVENT_COST : EVENT_COST;
    return fmax((double)(load->switches * SWITCH_COST + load->starts * start_cost) /
                    (double)max_u64(max_u64(load->time / IDLE_SHARE, load->run_time), 1),
                (double)(load->most_switches * SWITCH_COST) / (double)max_u64(load->time, 1));
}

// A thread's timer starts afresh, and so misses half a period of it on average.
static uint64_t missed_in_brief_threads(const struct schedule *schedule, const struct load *load)
{
    const struct schedule_options *options = &schedule->options;
    return options->scope == SCOPE_TASK ? load->brief_threads * options->usual_period / 2 : 0;
}

bool schedule_must_pause(struct schedule *schedule, const struct load *load, uint64_t now)
{
    double loss = switching_loss(schedule, load);
    rate_limiter_charge(&schedule->switching, now,
                        (uint64_t)(loss * (double)load->time * SWITCHING_SHARE), SAVINGS);
    // This one runs on the target's CPU time: brief threads matter also where it is mostly idle.
    schedule->sampled_time += load->run_time;
    rate_limiter_charge(&schedule->brief_threads, SAVINGS + schedule->sampled_time,
                        missed_in_brief_threads(schedule, load) * UNSAMPLED_SHARE, SAVINGS / 4);
    bool misses_threads =
        !rate_limiter_allows(&schedule->brief_threads, SAVINGS + schedule->sampled_time);
    if (rate_limiter_allows(&schedule->switching, now) && !misses_threads && !schedule->pace)
        return false;

    // A calm that did not last was misjudged. Rare brief threads take long to show that.
    bool was_brief = schedule->resumed_at &&
                     now < schedule->resumed_at + (misses_threads ? 30 * SAVINGS : SAVINGS);
    schedule->calm_bursts_needed = was_brief
                                       ? min_u64(2 * schedule->calm_bursts_needed, MOST_CALM_BURSTS)
                                       : FEWEST_CALM_BURSTS;
    schedule->calm_bursts = 0;
    schedule->brief_threads = (struct rate_limiter){0};
    schedule->loss = fmin(loss, 1);
    schedule->slot_end = now;
    return true;
}

static double length_within_share(const struct schedule *schedule, uint64_t slot)
{
    double loss = fmin(schedule->loss + (double)SAMPLE_COST / (double)schedule->period, 1);
    double length = (double)slot / paces[schedule->pace].share / loss - schedule->extra_time;
    double enough = (double)(paces[schedule->pace].samples * schedule->period);
    return schedule->pace && schedule->busy_cpus > 0 ? fmin(length, enough / schedule->busy_cpus)
                                                     : length;
}

// Short slots give many bursts, and so true shares. But each has its price.
static bool can_afford(const struct schedule *schedule, uint64_t slot)
{
    return schedule->own_cpu_time * OWN_SHARE <= (double)slot &&
           length_within_share(schedule, slot) >= fmax(SHORTEST_BURST, schedule->extra_time / 4);
}

void schedule_set_pace(struct schedule *schedule, enum pace pace, uint64_t now)
{
    schedule->pace = pace;
    schedule->options.never_resumes = true;
    schedule->slot_end = now;
}

struct planned_burst schedule_next_burst(struct schedule *schedule, uint64_t now)
{
    uint64_t *slot = &schedule->slot_length, origin = schedule->options.start_time;
    if (*slot > SHORTEST_SLOT && can_afford(schedule, *slot / 3))
        *slot /= 2;
    while (*slot < LONGEST_SLOT && !can_afford(schedule, *slot))
        *slot *= 2;
    *slot = paces[schedule->pace].slot ?: *slot;
    // No burst stands for a time in which we were stopped.
    uint64_t start = now > schedule->slot_end + *slot ? now : schedule->slot_end;
    schedule->slot_end = origin + align_up(start - origin + *slot / 2, *slot);

    struct planned_burst burst = {.slot = schedule->slot_end - start};
    burst.length = (uint64_t)fmax(length_within_share(schedule, burst.slot), SHORTEST_BURST);
    schedule->place = fmod(schedule->place + schedule->step, 1);
    burst.time = start + (uint64_t)(schedule->place * (double)(burst.slot - burst.length));
    burst.period = max_u64((uint64_t)((double)schedule->period * (0.8 + 0.4 * draw(schedule))),
                           schedule->options.shortest_period);
    return burst;
}

static void follow(double *mean, double value)
{
    *mean += (value - *mean) / (*mean > 0 ? 8 : 2); // the first says the most
}

bool schedule_may_resume(struct schedule *schedule, const struct load *load,
                         const struct burst_cost *cost)
{
    double loss = fmin(switching_loss(schedule, load), 1);
    // A load that comes and goes is judged by its peaks, or they would bear all of the cost.
    schedule->loss += (loss - schedule->loss) / (loss > schedule->loss ? 2 : 16);
    schedule->busy_cpus = (double)load->run_time / (double)max_u64(load->time, 1);
    follow(&schedule->own_cpu_time, (double)cost->own_cpu_time);
    follow(&schedule->extra_time, (double)cost->extra_time);
    uint64_t *period = &schedule->period;
    // Where the switches are dear anyway, more samples cost little.
    *period = load->unsampled * UNSAMPLED_SHARE > load->run_time ||
                      schedule->loss * (double)*period > SAMPLE_COST
                  ? max_u64(*period - *period / 8, SHORTEST_PERIOD)
                  : min_u64(*period + *period / 8, LONGEST_PERIOD);

    // Our own waking can take the CPU from the target at each end of a burst.
    struct load beside_ours = *load;
    beside_ours.switches -= min_u64(load->switches, 2);
    beside_ours.most_switches -= min_u64(load->most_switches, 2);
    bool is_calm = switching_loss(schedule, &beside_ours) * SWITCHING_SHARE < 1 &&
                   missed_in_brief_threads(schedule, load) * UNSAMPLED_SHARE <= load->run_time;
    schedule->calm_bursts = is_calm ? schedule->calm_bursts + 1 : 0;
    if (schedule->options.never_resumes || schedule->calm_bursts < schedule->calm_bursts_needed)
        return false;
    schedule->resumed_at = schedule->slot_end;
    return true;
}
