#include "pagesnoop/advice/time_window.h"

#include "pagesnoop/base/clock.h"

void time_window_init(struct time_window *window, const struct filter *filter)
{
    *window = (struct time_window){.last = UINT64_MAX};
    for (size_t i = 0; filter && i < filter->terms.count; i++) {
        const struct filter_term *term = &filter->terms.items[i];
        if (!filter_term_is_window(term))
            continue;
        window->first = max_u64(window->first, term->values.items[0].first);
        window->last = min_u64(window->last, term->values.items[0].last);
    }
}

bool time_window_is_whole(const struct time_window *window)
{
    return !window->first && window->last == UINT64_MAX;
}

void time_window_add_totals(struct time_window *window, const struct totals *totals)
{
    if (totals->time <= window->first)
        window->before = *totals;
    else if (window->after.time < window->last)
        window->after = *totals;
}

static bool holds(const struct time_window *window, const struct batch *batch, size_t index)
{
    uint64_t time = batch->columns[SAMPLE_TIME][index] * MICROSECOND;
    return time >= window->first && time <= window->last;
}

void time_window_add_samples(struct time_window *window, struct heat *heat,
                             const struct catalog *catalog, const struct batch *batch)
{
    if (time_window_is_whole(window)) {
        heat_add(heat, catalog, batch);
        return;
    }
    AUTO(batch_deinit) struct batch within;
    batch_init(&within, batch->present, batch->count + 1);
    for (size_t i = 0; i < batch->count; i++) {
        window->weight += batch_weight(batch, i);
        if (!holds(window, batch, i))
            continue;
        window->kept += batch_weight(batch, i);
        struct sample sample = batch_sample(batch, i);
        batch_append(&within, &sample);
    }
    heat_add(heat, catalog, &within);
}

static struct optional scaled(struct optional figure, double factor)
{
    return (struct optional){.value = saturate_u64((double)figure.value * factor),
                             .known = figure.known};
}

static struct optional growth(struct optional before, struct optional after)
{
    return (struct optional){.value = after.value - min_u64(before.value, after.value),
                             .known = after.known};
}

// Totals are read about once a second, so those of the window are estimates. What decides how much
// went unsampled keeps the proportions of the whole recording, where it is exact.
const struct catalog *time_window_catalog(struct time_window *window, const struct catalog *whole)
{
    if (time_window_is_whole(window))
        return whole;
    const struct totals *before = &window->before, *after = &window->after;
    uint64_t end = min_u64(window->last, whole->duration),
             duration = end - min_u64(window->first, end);
    double of_samples = window->weight > 0 ? window->kept / window->weight : 0;
    double of_time =
        after->time > before->time ? (double)duration / (double)(after->time - before->time) : 0;
    struct optional user = growth(before->user_time, after->user_time);

    window->catalog = *whole;
    window->catalog.duration = duration;
    // The window has its share of the bursts.
    struct duty *duty = &window->catalog.duty;
    duty->time_off = saturate_u64(duty_share_off(&whole->duty, whole->duration) * (double)duration);
    duty->off_since.known = false;
    duty->squared_weight *= (double)whole->duration / (double)max_u64(duration, 1);
    window->catalog.lost = saturate_u64((double)whole->lost * of_samples);
    window->catalog.dropped = saturate_u64((double)whole->dropped * of_samples);
    struct totals *totals = &window->catalog.totals;
    totals->time = duration;
    totals->lost_samples = scaled(whole->totals.lost_samples, of_samples);
    totals->user_time = scaled(whole->totals.user_time, of_samples);
    totals->system_time =
        scaled(growth(before->system_time, after->system_time),
               user.value ? (double)totals->user_time.value / (double)user.value : of_time);
    totals->cpu_time = scaled(growth(before->cpu_time, after->cpu_time), of_time);
    totals->faults = scaled(growth(before->faults, after->faults), of_time);
    totals->dtlb_misses = scaled(growth(before->dtlb_misses, after->dtlb_misses), of_time);
    return &window->catalog;
}
