#include "pagesnoop/advice/period.h"

#include "pagesnoop/base/clock.h"

void period_init(struct period *period, const struct filter *filter)
{
    *period = (struct period){.last = UINT64_MAX};
    for (size_t i = 0; filter && i < filter->terms.count; i++) {
        const struct filter_term *term = &filter->terms.items[i];
        if (!filter_term_is_period(term))
            continue;
        period->first = max_u64(period->first, term->values.items[0].first);
        period->last = min_u64(period->last, term->values.items[0].last);
    }
}

bool period_is_whole(const struct period *period)
{
    return !period->first && period->last == UINT64_MAX;
}

void period_add_totals(struct period *period, const struct totals *totals)
{
    if (totals->time <= period->first)
        period->before = *totals;
    else if (period->after.time < period->last)
        period->after = *totals;
}

static bool holds(const struct period *period, const struct batch *batch, size_t index)
{
    uint64_t time = batch->columns[SAMPLE_TIME][index] * MICROSECOND;
    return time >= period->first && time <= period->last;
}

void period_add_samples(struct period *period, struct heat *heat, const struct catalog *catalog,
                        const struct batch *batch)
{
    if (period_is_whole(period)) {
        heat_add(heat, catalog, batch);
        return;
    }
    AUTO(batch_deinit) struct batch within;
    batch_init(&within, batch->present, batch->count + 1);
    for (size_t i = 0; i < batch->count; i++) {
        period->weight += batch_weight(batch, i);
        if (!holds(period, batch, i))
            continue;
        period->kept += batch_weight(batch, i);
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

// Totals are read about once a second, so those of the period are estimates. What decides how much
// went unsampled keeps the proportions of the whole recording, where it is exact.
const struct catalog *period_catalog(struct period *period, const struct catalog *whole)
{
    if (period_is_whole(period))
        return whole;
    const struct totals *before = &period->before, *after = &period->after;
    uint64_t end = min_u64(period->last, whole->duration),
             duration = end - min_u64(period->first, end);
    double of_samples = period->weight > 0 ? period->kept / period->weight : 0;
    double of_time =
        after->time > before->time ? (double)duration / (double)(after->time - before->time) : 0;
    struct optional user = growth(before->user_time, after->user_time);

    period->catalog = *whole;
    period->catalog.duration = duration;
    period->catalog.lost = saturate_u64((double)whole->lost * of_samples);
    struct totals *totals = &period->catalog.totals;
    totals->time = duration;
    totals->lost_samples = scaled(whole->totals.lost_samples, of_samples);
    totals->user_time = scaled(whole->totals.user_time, of_samples);
    totals->system_time =
        scaled(growth(before->system_time, after->system_time),
               user.value ? (double)totals->user_time.value / (double)user.value : of_time);
    totals->cpu_time = scaled(growth(before->cpu_time, after->cpu_time), of_time);
    totals->faults = scaled(growth(before->faults, after->faults), of_time);
    totals->dtlb_misses = scaled(growth(before->dtlb_misses, after->dtlb_misses), of_time);
    return &period->catalog;
}
