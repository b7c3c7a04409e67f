#include "pagesnoop/capture/totals.h"

struct account {
    struct cpu_time first, last;
    pid_t parent;
    bool closed;
};

static bool counts_children(const struct tally *tally)
{
    return !tally->target->tids.count && !tally->target->no_children;
}

static struct account *open_account(struct tally *tally, uint64_t key)
{
    union map_value *slot = map_slot(&tally->accounts, key, 0);
    if (!slot->pointer)
        slot->pointer = xcalloc(1, sizeof(struct account));
    return slot->pointer;
}

static struct cpu_time read_account(const struct tally *tally, uint64_t key, pid_t *parent)
{
    const struct attachment *attachment = tally->attachment;
    if (attachment->scope == SCOPE_CPU)
        return cpu_time_of_cpus(&tally->target->cpus);
    if (attachment->scope == SCOPE_CGROUP)
        return cpu_time_of_cgroup(&attachment->hierarchy, attachment->cgroups.items[key]);
    return cpu_time_of_task((pid_t)key, tally->target->tids.count ? (pid_t)key : 0,
                            counts_children(tally), parent);
}

static void read_accounts(struct tally *tally)
{
    VECTOR(uint64_t) emptied = {0};
    MAP_FOR_EACH(entry, &tally->accounts) {
        struct account *account = entry->value.pointer;
        if (account->closed)
            continue;
        struct cpu_time time = read_account(tally, entry->key, &account->parent);
        account->closed = !time.known;
        if (time.known)
            account->last = time;
        else if (counts_children(tally) && account->parent &&
                 map_find(&tally->accounts, (uint64_t)account->parent, 0))
            account->last = (struct cpu_time){0}; // its parent has waited for it, and has its time
        if (account->closed && !account->first.known && !account->last.known)
            VECTOR_PUSH(&emptied, entry->key);
    }
    VECTOR_FOR_EACH(key, &emptied) {
        free(map_pointer(&tally->accounts, *key, 0));
        map_remove(&tally->accounts, *key, 0);
    }
    VECTOR_FREE(&emptied);
}

void tally_init(struct tally *tally, const struct target *target,
                const struct attachment *attachment)
{
    *tally = (struct tally){.target = target, .attachment = attachment};
    if (attachment->scope == SCOPE_CPU)
        open_account(tally, 0);
    for (size_t i = 0; i < attachment->cgroups.count; i++)
        open_account(tally, i);
    VECTOR_FOR_EACH(id, target->tids.count ? &target->tids : &attachment->processes)
        open_account(tally, (uint64_t)*id);
    read_accounts(tally);
    MAP_FOR_EACH(entry, &tally->accounts) {
        struct account *account = entry->value.pointer;
        account->first = account->last;
    }
}

void tally_deinit(struct tally *tally)
{
    MAP_FOR_EACH(entry, &tally->accounts)
        free(entry->value.pointer);
    map_deinit(&tally->accounts);
}

void tally_update(struct tally *tally, const pid_vector *processes)
{
    if (tally->attachment->scope == SCOPE_TASK && counts_children(tally))
        VECTOR_FOR_EACH(pid, processes)
            if (*pid != getpid())
                open_account(tally, (uint64_t)*pid);
    read_accounts(tally);
}

void tally_settle(struct tally *tally, pid_t pid, struct cpu_time time)
{
    struct account *account = map_pointer(&tally->accounts, (uint64_t)pid, 0);
    if (account && counts_children(tally)) {
        account->last = time;
        account->closed = true;
    }
}

static struct cpu_time sum_accounts(const struct tally *tally)
{
    struct cpu_time first = {0};
    struct cpu_time last = {0};
    MAP_FOR_EACH(entry, &tally->accounts) {
        const struct account *account = entry->value.pointer;
        first.user += account->first.user;
        first.system += account->first.system;
        last.user += account->last.user;
        last.system += account->last.system;
        last.known |= account->last.known;
    }
    bool sound = last.known && last.user >= first.user && last.system >= first.system;
    return sound ? (struct cpu_time){true, last.user - first.user, last.system - first.system}
                 : (struct cpu_time){0};
}

struct totals tally_totals(const struct tally *tally, const struct events *events,
                           const struct admission *admission)
{
    struct totals totals = {0};
    if (tally->attachment->counts_too_much)
        return totals;
    totals.cpu_time = events_count(events, EVENT_CPU_TIME, &admission->doubled_roots);
    totals.faults = events_count(events, EVENT_FAULTS, &admission->doubled_roots);
    totals.dtlb_misses = events_count(events, EVENT_DTLB_MISSES, &admission->doubled_roots);

    struct cpu_time accounted = sum_accounts(tally);
    uint64_t accounted_total = accounted.user + accounted.system;
    if (tally->attachment->scope == SCOPE_CPU && accounted.known)
        totals.cpu_time = optional_of(accounted_total);
    // The proportion is borrowed only from accounts that cover about the same time.
    uint64_t counted = totals.cpu_time.value;
    if (!totals.cpu_time.known || (counted && (accounted_total < counted / 2 ||
                                               accounted_total > 2 * counted || !accounted_total)))
        return totals;
    uint64_t user =
        counted ? (uint64_t)((double)counted * (double)accounted.user / (double)accounted_total)
                : 0;
    totals.user_time = optional_of(user);
    totals.system_time = optional_of(counted - min_u64(user, counted));
    return totals;
}
