#include "pipeline/losses.h"

static void add(struct losses *losses, struct loss loss)
{
    losses->unpublished.time = loss.time;
    losses->unpublished.lost += loss.lost;
    losses->unpublished.throttled += loss.throttled;
    losses->unpublished.dropped += loss.dropped;
    losses->total.dropped += loss.dropped;
    losses->total.lost += loss.lost;
    losses->total.throttled += loss.throttled;
}

void losses_take(struct losses *losses, const struct perf_record *record, uint64_t time)
{
    if (record->type == PERF_RECORD_THROTTLE)
        add(losses, (struct loss){.time = time, .throttled = 1});
    else if (record->type == PERF_RECORD_LOST_SAMPLES)
        add(losses, (struct loss){.time = time, .lost = record->lost, .dropped = record->lost});
    else
        add(losses, (struct loss){.time = time, .lost = record->lost});
    if (record->type == PERF_RECORD_LOST)
        losses->from_rings += record->lost;
}

void losses_complete(struct losses *losses, uint64_t from_rings, uint64_t time)
{
    if (from_rings <= losses->from_rings)
        return;
    add(losses, (struct loss){.time = time, .lost = from_rings - losses->from_rings});
    losses->from_rings = from_rings;
}

void losses_add_untimed(struct losses *losses, uint64_t faults, uint64_t time)
{
    losses->unpublished.time = max_u64(losses->unpublished.time, time);
    losses->unpublished.untimed += faults;
}

void losses_publish(struct losses *losses, struct publisher *publisher)
{
    if (losses->unpublished.lost || losses->unpublished.throttled || losses->unpublished.untimed)
        publish_fact(publisher, FACT_LOSS, &losses->unpublished);
    losses->unpublished = (struct loss){0};
}
