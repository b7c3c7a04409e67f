#include "capture/bursts/choice.h"

#include <math.h>

#define UNIT 1024.0

void thread_choice_deinit(struct thread_choice *choice)
{
    map_deinit(&choice->heat);
    map_deinit(&choice->one_chance);
}

static double heat_of(const struct thread_choice *choice, pid_t tid)
{
    const union map_value *heat = map_find(&choice->heat, (uint64_t)tid, 0);
    return heat ? (double)heat->number : 0;
}

void thread_choice_make(struct thread_choice *choice, pid_vector *tids)
{
    double all_heat = 0, most = (double)choice->most, count = (double)tids->count;
    VECTOR_FOR_EACH(tid, tids)
        all_heat += heat_of(choice, *tid);
    bool takes_all = tids->count <= choice->most;
    uint64_t random = hash_u64(++choice->draws);
    // Chances are laid end to end, and a thread is chosen if its own covers a whole number.
    double reached = (double)(random >> 11) * 0x1p-53;
    pid_vector chosen = {0};
    map_deinit(&choice->one_chance);
    for (size_t i = 0; i < tids->count; i++) {
        pid_t tid = tids->items[((uint32_t)random + i) % tids->count];
        double share = all_heat > 0 ? heat_of(choice, tid) / all_heat : 1 / count;
        double chance = takes_all ? 1 : fmin(most * (share + 1 / count) / 2, 1);
        if ((reached += chance) < 1)
            continue;
        reached--;
        VECTOR_PUSH(&chosen, tid);
        if (chance < 1)
            map_slot(&choice->one_chance, (uint64_t)tid, 0)->number = (uint64_t)(UNIT / chance);
    }
    VECTOR_FREE(tids);
    *tids = chosen;
    MAP_FOR_EACH(entry, &choice->heat)
        entry->value.number -= entry->value.number / 16;
    MAP_KEEP_IF(entry, &choice->heat, entry->value.number > UNIT);
}

double thread_choice_weight(const struct thread_choice *choice, uint32_t tid)
{
    const union map_value *weight = map_find(&choice->one_chance, tid, 0);
    return weight ? (double)weight->number / UNIT : 1;
}

void thread_choice_learn(struct thread_choice *choice, uint32_t tid, uint64_t cpu_time)
{
    map_slot(&choice->heat, tid, 0)->number +=
        (uint64_t)((double)cpu_time * thread_choice_weight(choice, tid));
}
