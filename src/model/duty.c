#include "pagesnoop/model/duty.h"

#include <math.h>

static uint64_t time_off(const struct duty *duty, uint64_t end)
{
    bool is_off = duty->off_since.known && end > duty->off_since.value;
    return duty->time_off + (is_off ? end - duty->off_since.value : 0);
}

void duty_add(struct duty *duty, const struct burst *burst)
{
    duty->time_off = time_off(duty, burst->time);
    duty->off_since =
        (struct optional){.value = max_u64(burst->time + burst->length.value, duty->start),
                          .known = burst->length.known};
    if (!burst->slot)
        return;
    double scale = (double)burst->slot / (double)max_u64(burst->length.value, 1);
    double weight = scale * (double)burst->run_time;
    duty->bursts++;
    duty->longest_slot = max_u64(duty->longest_slot, burst->slot);
    duty->weight += weight;
    duty->squared_weight += weight * weight;
    duty->unsampled += scale * (double)min_u64(burst->unsampled, burst->run_time);
}

struct duty duty_from(const struct duty *duty, uint64_t time)
{
    struct duty next = {.start = time, .off_since = duty->off_since};
    next.off_since.value = max_u64(next.off_since.value, time);
    return next;
}

double duty_share_off(const struct duty *duty, uint64_t end)
{
    return end > duty->start ? fmin((double)time_off(duty, end) / (double)(end - duty->start), 1)
                             : 0;
}

double duty_noise(const struct duty *duty, uint64_t end)
{
    double share = duty_share_off(duty, end);
    return share * share *
           (duty->weight > 0 ? duty->squared_weight / (duty->weight * duty->weight) : 1);
}

double duty_unsampled_ratio(const struct duty *duty, uint64_t end)
{
    double share =
        duty->weight > 0 ? duty_share_off(duty, end) * duty->unsampled / duty->weight : 0;
    return share / fmax(1 - share, 0.01);
}
