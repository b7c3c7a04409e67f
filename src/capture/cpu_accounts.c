#include "capture/cpu_accounts.h"

#include "pagesnoop/base/clock.h"

#define ACCOUNTS_ERROR (50 * MILLISECOND)

struct account {
    struct cpu_time first, last;
    pid_t parent;
    bool closed;
};

static bool counts_children(const struct cpu_accounts *accounts)
{
    return !accounts->target->tids.count && !accounts->target->no_children;
}

static struct account *open_account(struct cpu_accounts *accounts, uint64_t key)
{
    union map_value *slot = map_slot(&accounts->by_id, key, 0);
    if (!slot->pointer)
        slot->pointer = xcalloc(1, sizeof(struct account));
    return slot->pointer;
}

static struct cpu_time read_account(const struct cpu_accounts *accounts, uint64_t key,
                                    pid_t *parent)
{
    const struct attachment *attachment = accounts->attachment;
    if (attachment->scope == SCOPE_CPU)
        return cpu_time_of_cpus(&accounts->target->cpus);
    if (attachment->scope == SCOPE_CGROUP)
        return cpu_time_of_cgroup(&attachment->hierarchy, attachment->cgroups.items[key]);
    return cpu_time_of_task((pid_t)key, accounts->target->tids.count ? (pid_t)key : 0,
                            counts_children(accounts), parent);
}

static void read_accounts(struct cpu_accounts *accounts)
{
    VECTOR(uint64_t) emptied = {0};
    MAP_FOR_EACH(entry, &accounts->by_id) {
        struct account *account = entry->value.pointer;
        if (account->closed)
            continue;
        struct cpu_time time = read_account(accounts, entry->key, &account->parent);
        account->closed = !time.known;
        if (time.known)
            account->last = time;
        else if (counts_children(accounts) && account->parent &&
                 map_find(&accounts->by_id, (uint64_t)account->parent, 0))
            account->last = (struct cpu_time){0}; // its parent has waited for it, and has its time
        if (account->closed && !account->first.known && !account->last.known)
            VECTOR_PUSH(&emptied, entry->key);
    }
    VECTOR_FOR_EACH(key, &emptied) {
        free(map_pointer(&accounts->by_id, *key, 0));
        map_remove(&accounts->by_id, *key, 0);
    }
    VECTOR_FREE(&emptied);
}

void cpu_accounts_init(struct cpu_accounts *accounts, const struct target *target,
                       const struct attachment *attachment)
{
    *accounts = (struct cpu_accounts){.target = target, .attachment = attachment};
    if (attachment->scope == SCOPE_CPU)
        open_account(accounts, 0);
    for (size_t i = 0; i < attachment->cgroups.count; i++)
        open_account(accounts, i);
    VECTOR_FOR_EACH(id, target->tids.count ? &target->tids : &attachment->family.members)
        open_account(accounts, (uint64_t)*id);
    read_accounts(accounts);
    MAP_FOR_EACH(entry, &accounts->by_id) {
        struct account *account = entry->value.pointer;
        account->first = account->last;
    }
}

void cpu_accounts_deinit(struct cpu_accounts *accounts)
{
    map_free_all(&accounts->by_id);
}

void cpu_accounts_update(struct cpu_accounts *accounts, const pid_vector *processes)
{
    if (accounts->attachment->scope == SCOPE_TASK && counts_children(accounts))
        VECTOR_FOR_EACH(pid, processes)
            if (*pid != getpid())
                open_account(accounts, (uint64_t)*pid);
    read_accounts(accounts);
}

void cpu_accounts_settle(struct cpu_accounts *accounts, pid_t pid, struct cpu_time time)
{
    struct account *account = map_pointer(&accounts->by_id, (uint64_t)pid, 0);
    if (account && counts_children(accounts)) {
        account->last = time;
        account->closed = true;
    }
}

static struct cpu_time sum_accounts(const struct cpu_accounts *accounts)
{
    struct cpu_time first = {0};
    struct cpu_time last = {0};
    MAP_FOR_EACH(entry, &accounts->by_id) {
        const struct account *account = entry->value.pointer;
        first.user += account->first.user;
        first.faults += account->first.faults;
        last.faults += account->last.faults;
        first.system += account->first.system;
        last.user += account->last.user;
        last.system += account->last.system;
        last.known |= account->last.known;
    }
    bool sound = last.known && last.user >= first.user && last.system >= first.system;
    return sound ? (struct cpu_time){true, last.user - first.user, last.system - first.system,
                                     last.faults - min_u64(first.faults, last.faults)}
                 : (struct cpu_time){0};
}

// Counters cost the target at every switch, so after the first pause there are none.
static struct totals totals_without_counters(const struct cpu_accounts *accounts)
{
    struct cpu_time time = sum_accounts(accounts);
    enum perf_scope scope = accounts->attachment->scope;
    if (!time.known || (scope != SCOPE_CPU && cpu_list_count(&accounts->target->cpus)))
        return (struct totals){0};
    return (struct totals){.cpu_time = optional_of(time.user + time.system),
                           .user_time = optional_of(time.user),
                           .system_time = optional_of(time.system),
                           .faults = {.value = time.faults, .known = scope == SCOPE_TASK}};
}

struct totals cpu_accounts_totals(const struct cpu_accounts *accounts, const struct events *events,
                                  const struct target_filter *filter)
{
    struct totals totals = {0};
    if (accounts->attachment->counts_too_much)
        return totals;
    if (events->closed_set)
        return totals_without_counters(accounts);
    totals.cpu_time = events_count(events, EVENT_CPU_TIME, &filter->doubled_roots);
    totals.faults = events_count(events, EVENT_FAULTS, &filter->doubled_roots);
    totals.dtlb_misses = events_count(events, EVENT_DTLB_MISSES, &filter->doubled_roots);

    events_running_times(events, totals.cpu_time, &totals.sampling_enabled,
                         &totals.sampling_running);
    struct cpu_time accounted = sum_accounts(accounts);
    uint64_t accounted_total = accounted.user + accounted.system;
    if (accounts->attachment->scope == SCOPE_CPU && accounted.known)
        totals.cpu_time = optional_of(accounted_total);
    // The proportion is borrowed only from accounts that cover about the same time.
    uint64_t counted = totals.cpu_time.value;
    // The kernel ends a command's events when it starts a set-uid program, but not its accounts.
    totals.was_cut_off = target_is_command(accounts->target) &&
                         !cpu_list_count(&accounts->target->cpus) && totals.cpu_time.known &&
                         accounted.user > counted + counted / 8 + ACCOUNTS_ERROR;
    if (totals.was_cut_off)
        totals.cpu_time = optional_of(counted = accounted_total);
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
