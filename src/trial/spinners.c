#include "trial/spinners.h"

#include "pagesnoop/base/clock.h"
#include "pagesnoop/host/fields.h"
#include "pagesnoop/host/proc.h"

#define LEAST_SHARE 0.02 // of the samples
#define MOST_TRIED 0.005 // of its own; twice that to be cleared again
#define MOST_SLEEPS 20.0 // for each second of its CPU time

enum {
    FEWEST_SAMPLES = 100
};

static double cpu_seconds_of(pid_t tid)
{
    AUTO_FREE char *text = proc_read(tid, "schedstat");
    return text ? strtod(text, NULL) / SECOND : 0;
}

static bool spins(pid_t tid, const struct thread_samples *own, const struct thread_samples *all)
{
    double most_tried = MOST_TRIED * own->weight * (own->is_left_out ? 2 : 1);
    if (own->count < FEWEST_SAMPLES || own->tried > most_tried || own->tried >= all->tried ||
        (!own->is_left_out && own->weight < LEAST_SHARE * all->weight))
        return false;
    AUTO_FREE char *status = proc_read(tid, "status");
    struct optional sleeps = field_in_text(status, "voluntary_ctxt_switches");
    return sleeps.known &&
           (own->is_left_out || (double)sleeps.value < MOST_SLEEPS * cpu_seconds_of(tid));
}

bool spinners_update(struct round_profile *profile, pid_vector *spinners)
{
    bool has_changed = false;
    spinners->count = 0;
    pthread_mutex_lock(&profile->lock);
    MAP_FOR_EACH(entry, &profile->threads) {
        struct thread_samples *own = entry->value.pointer;
        bool is_spinner = spins((pid_t)entry->key, own, &profile->all_threads);
        has_changed |= is_spinner != own->is_left_out;
        own->is_left_out = is_spinner;
        if (is_spinner)
            VECTOR_PUSH(spinners, (pid_t)entry->key);
    }
    if (has_changed)
        map_deinit(&profile->sites);
    pthread_mutex_unlock(&profile->lock);
    return has_changed;
}

void spinners_subtract(const pid_vector *spinners, struct counts *counts)
{
    VECTOR_FOR_EACH(tid, spinners) {
        struct task_stat stat = {0};
        task_stat_read(*tid, *tid, &stat);
        counts->cpu_seconds -= cpu_seconds_of(*tid);
        counts->user_seconds -= (double)stat.user_time / SECOND;
    }
}
