#include "pagesnoop/host/family.h"

#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/file.h"

#include <string.h>

// Between searches that are further apart, an id may have passed to another process unseen.
#define LONGEST_TRUST (2 * SECOND)

enum {
    FEW_MEMBERS = 1024
};

struct kinship {
    pid_t child, parent;
};

void family_deinit(struct family *family)
{
    VECTOR_FREE(&family->members);
    map_deinit(&family->alive_at);
}

static bool is_member(const struct map *alive_at, pid_t pid)
{
    const union map_value *known = map_find(alive_at, (uint64_t)pid, 0);
    return known && known->number;
}

static void admit(struct family *family, pid_t pid)
{
    if (!is_member(&family->alive_at, pid))
        VECTOR_PUSH(&family->members, pid);
    map_slot(&family->alive_at, (uint64_t)pid, 0)->number = clock_read(CLOCK_BOOTTIME);
}

void family_add(struct family *family, pid_t pid)
{
    admit(family, pid);
    if (family->members.count > 2 * family->searched_count + FEW_MEMBERS)
        family_search(family);
}

bool family_search(struct family *family)
{
    // The per-thread children files are optional in the kernel, and costly with many threads.
    uint64_t now = clock_read(CLOCK_BOOTTIME), tick = SECOND / (uint64_t)sysconf(_SC_CLK_TCK);
    bool trusts = family->searched_at && now < family->searched_at + LONGEST_TRUST;
    struct map before = family->alive_at;
    pid_vector everyone = {0};
    VECTOR(struct kinship) newcomers = {0};
    family->alive_at = (struct map){0};
    tasks_list_processes(&everyone);
    VECTOR_FOR_EACH(pid, &everyone) {
        const union map_value *known = map_find(&before, (uint64_t)*pid, 0);
        uint64_t alive_at = known ? known->number : 0;
        struct task_stat stat;
        if (!(known && trusts) && (alive_at || family->adopts_children) &&
            task_stat_read(*pid, *pid, &stat) && (!alive_at || stat.start_time * tick > alive_at)) {
            alive_at = 0;
            if (family->adopts_children && *pid != getpid())
                VECTOR_PUSH(&newcomers, (struct kinship){*pid, stat.parent});
        }
        map_slot(&family->alive_at, (uint64_t)*pid, 0)->number = alive_at;
    }

    size_t kept = 0;
    VECTOR_FOR_EACH(pid, &family->members)
        if (is_member(&family->alive_at, *pid))
            family->members.items[kept++] = *pid;
    family->members.count = kept;
    for (size_t count = 0; count != family->members.count;) {
        count = family->members.count;
        VECTOR_FOR_EACH(kin, &newcomers)
            if (is_member(&family->alive_at, kin->parent))
                admit(family, kin->child);
    }
    family->searched_at = now;
    family->searched_count = family->members.count;
    map_deinit(&before);
    VECTOR_FREE(&newcomers);
    VECTOR_FREE(&everyone);
    return family->members.count > kept;
}

// A fork takes its id long before /proc shows it, so an old search does not count.
bool family_may_have_grown(struct family *family)
{
    AUTO_FREE char *text = file_read(AT_FDCWD, "/proc/loadavg", NULL);
    const char *last_word = text ? strrchr(text, ' ') : NULL;
    uint64_t before = family->newest_id;
    family->newest_id = last_word ? strtoull(last_word, NULL, 10) : 0;
    return !family->newest_id || family->newest_id != before ||
           clock_read(CLOCK_BOOTTIME) > family->searched_at + LONGEST_TRUST / 4;
}

void tasks_add_descendants(pid_vector *pids)
{
    struct family family = {.adopts_children = true};
    VECTOR_FOR_EACH(pid, pids)
        admit(&family, *pid);
    struct map listed = {0};
    VECTOR_FOR_EACH(pid, pids)
        map_slot(&listed, (uint64_t)*pid, 0);
    family_search(&family);
    VECTOR_FOR_EACH(pid, &family.members)
        if (!map_find(&listed, (uint64_t)*pid, 0))
            VECTOR_PUSH(pids, *pid);
    map_deinit(&listed);
    family_deinit(&family);
}
