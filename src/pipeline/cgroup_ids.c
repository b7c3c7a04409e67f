#include "pipeline/cgroup_ids.h"

#include <string.h>

#define IDLE_LIFETIME (30 * SECOND)
#define THREAD_LIFETIME (50 * MILLISECOND)

enum {
    WALK_SHARE = 50,
    ROOT_ID = 1
};

void cgroup_ids_init(struct cgroup_ids *cgroups, const struct cgroup_hierarchy *hierarchy,
                     const struct clock *clock)
{
    *cgroups = (struct cgroup_ids){.hierarchy = hierarchy,
                                   .clock = clock,
                                   .samples_may_be_blind =
                                       hierarchy && cgroup_hierarchy_is_bare(hierarchy)};
}

static void destroy(struct tracked_cgroup *cgroup)
{
    free(cgroup->path);
    free(cgroup);
}

void cgroup_ids_deinit(struct cgroup_ids *cgroups)
{
    MAP_FOR_EACH(entry, &cgroups->by_kernel_id)
        destroy(entry->value.pointer);
    map_deinit(&cgroups->by_kernel_id);
    map_deinit(&cgroups->cgroup_of_thread);
}

static struct tracked_cgroup *find_or_add(struct cgroup_ids *cgroups, uint64_t kernel_id,
                                          uint64_t time)
{
    union map_value *slot = map_slot(&cgroups->by_kernel_id, kernel_id, 0);
    if (!slot->pointer)
        slot->pointer =
            xmemdup(&(struct tracked_cgroup){.seen_at = time}, sizeof(struct tracked_cgroup));
    return slot->pointer;
}

static void learn_path(const char *path, uint64_t kernel_id, void *context)
{
    struct cgroup_ids *cgroups = context;
    struct tracked_cgroup *cgroup = find_or_add(cgroups, kernel_id, cgroups->clock->now());
    if (!cgroup->path)
        cgroup->path = xstrdup(path);
}

// A record's path starts at the hierarchy's true root, which a cgroup namespace hides from us.
// Nothing else names a cgroup that is gone before we look.
void cgroup_ids_announce(struct cgroup_ids *cgroups, uint64_t kernel_id, const char *path,
                         uint64_t time)
{
    struct tracked_cgroup *cgroup = find_or_add(cgroups, kernel_id, time);
    if (!cgroup->path && (!cgroups->hierarchy || cgroup_id(cgroups->hierarchy, "/") == ROOT_ID)) {
        cgroup->path = xstrdup(path);
        cgroups->announced_bytes += strlen(path);
    }
}

size_t cgroup_ids_footprint(const struct cgroup_ids *cgroups)
{
    enum {
        OVERHEAD = 192 // the map's, at its worst while it grows, and the allocator's
    };
    return cgroups->by_kernel_id.count * (sizeof(struct tracked_cgroup) + OVERHEAD) +
           cgroups->announced_bytes;
}

static void search(struct cgroup_ids *cgroups, uint64_t kernel_id, pid_t tid)
{
    uint64_t begun = cgroups->clock->cpu_time();
    AUTO_FREE char *path = cgroup_of_task(cgroups->hierarchy, tid);
    if (path && cgroup_id(cgroups->hierarchy, path) == kernel_id) {
        learn_path(path, kernel_id, cgroups);
    } else if (rate_limiter_allows(&cgroups->walks,
                                   cgroups->clock->now())) { // the task has moved or exited
        cgroup_walk(cgroups->hierarchy, "/", learn_path, cgroups);
        rate_limiter_charge_cpu(&cgroups->walks, cgroups->clock, begun, WALK_SHARE);
    }
}

static uint64_t ask_thread(struct cgroup_ids *cgroups, pid_t tid, uint64_t time)
{
    if (time > cgroups->threads_expire) {
        map_deinit(&cgroups->cgroup_of_thread);
        cgroups->threads_expire = time + THREAD_LIFETIME;
    }
    const union map_value *known = map_find(&cgroups->cgroup_of_thread, (uint64_t)tid, 0);
    if (known)
        return known->number;
    AUTO_FREE char *path = cgroup_of_task(cgroups->hierarchy, tid);
    return map_slot(&cgroups->cgroup_of_thread, (uint64_t)tid, 0)->number =
               path ? cgroup_id(cgroups->hierarchy, path) : 0;
}

struct tracked_cgroup *cgroup_ids_find(struct cgroup_ids *cgroups, uint64_t kernel_id, pid_t tid,
                                       uint64_t time)
{
    cgroups->samples_may_be_blind &= kernel_id <= ROOT_ID;
    if (cgroups->samples_may_be_blind)
        kernel_id = ask_thread(cgroups, tid, time);
    if (!kernel_id)
        return NULL;
    struct tracked_cgroup *cgroup = find_or_add(cgroups, kernel_id, time);
    cgroup->seen_at = time;
    if (!cgroup->path && cgroups->hierarchy && time >= cgroup->next_search) {
        search(cgroups, kernel_id, tid);
        cgroup->next_search = cgroups->clock->now();
    }
    return cgroup->path ? cgroup : NULL;
}

uint64_t cgroup_ids_publish(struct tracked_cgroup *cgroup, struct publisher *publisher)
{
    if (cgroup && !cgroup->id) {
        struct cgroup fact = {.path = cgroup->path};
        publish_fact(publisher, FACT_CGROUP, &fact);
        cgroup->id = fact.id;
    }
    return cgroup ? cgroup->id : 0;
}

void cgroup_ids_sweep(struct cgroup_ids *cgroups, struct publisher *publisher, uint64_t time)
{
    if (!cgroups->hierarchy || time < cgroups->next_sweep)
        return;
    cgroups->next_sweep = time + IDLE_LIFETIME;
    VECTOR(uint64_t) idle = {0};
    MAP_FOR_EACH(entry, &cgroups->by_kernel_id) {
        struct tracked_cgroup *cgroup = entry->value.pointer;
        if (cgroup->seen_at + IDLE_LIFETIME > time)
            continue;
        publish_retirement(publisher, FACT_CGROUP, cgroup->id);
        destroy(cgroup);
        VECTOR_PUSH(&idle, entry->key);
    }
    VECTOR_FOR_EACH(kernel_id, &idle)
        map_remove(&cgroups->by_kernel_id, *kernel_id, 0);
    VECTOR_FREE(&idle);
}
