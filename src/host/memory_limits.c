#include "pagesnoop/host/memory_limits.h"

#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/file.h"
#include "pagesnoop/host/cgroups.h"
#include "pagesnoop/host/fields.h"
#include "pagesnoop/host/machine.h"
#include "pagesnoop/host/proc.h"

#include <inttypes.h>
#include <string.h>

#define MACHINE_RESERVE (256 * MIB)

enum {
    SPARE_DIVISOR = 10,
    RESERVE_DIVISOR = 20 // this part of a limit is never ours to use
};

// A process's cgroup in the hierarchy that holds one controller.
struct cgroup_folder {
    char *path;
    char *folder; // NULL if it is not mounted where we can see it
    size_t mount_length;
    bool version1;
};

static void cgroup_folder_deinit(struct cgroup_folder *cgroup)
{
    free(cgroup->path);
    free(cgroup->folder);
}

static struct cgroup_folder find_folder(const struct mounts *mounts, const char *membership,
                                        const char *controller)
{
    struct cgroup_folder cgroup = {0};
    cgroup.path = cgroup_membership(membership, controller, &cgroup.version1);
    if (!cgroup.path || strstr(cgroup.path, "/..")) // outside our cgroup namespace
        return cgroup;
    for (size_t i = 0; i < mounts->entries.count && !cgroup.folder; i++) {
        const struct mount *mount = &mounts->entries.items[i];
        if (strcmp(mount->type, cgroup.version1 ? "cgroup" : "cgroup2") != 0 ||
            (cgroup.version1 && !mount_has_option(mount->options, controller)))
            continue;
        const char *below = cgroup_below(mount->root, cgroup.path);
        if (!below)
            continue;
        cgroup.folder = xasprintf("%s%s", mount->point, below);
        cgroup.mount_length = strlen(mount->point);
    }
    return cgroup;
}

static bool go_up(struct cgroup_folder *cgroup)
{
    char *slash = strrchr(cgroup->folder + cgroup->mount_length, '/');
    if (slash)
        *slash = '\0';
    return slash;
}

// "max", and version 1's huge stand-in for it, are no number.
static struct optional read_bytes(const struct cgroup_folder *cgroup, const char *file)
{
    AUTO_FREE char *path = xasprintf("%s/%s", cgroup->folder, file);
    int64_t number = 0;
    if (!file_read_number(AT_FDCWD, path, &number) || number < 0 || number >= INT64_MAX / 2)
        return (struct optional){0};
    return optional_of(number);
}

static struct optional lower(struct optional a, struct optional b)
{
    return !a.known || (b.known && b.value < a.value) ? b : a;
}

static uint64_t room(uint64_t limit, uint64_t used)
{
    return limit - min_u64(used, limit);
}

// Of one cgroup with a limit, in bytes and without its inactive page cache.
struct usage {
    uint64_t limit, used, peak;
};

static bool read_usage(const struct cgroup_folder *cgroup, struct usage *usage)
{
    bool old = cgroup->version1;
    struct optional limit =
        old ? read_bytes(cgroup, "memory.limit_in_bytes")
            : lower(read_bytes(cgroup, "memory.max"), read_bytes(cgroup, "memory.high"));
    if (!limit.known)
        return false;
    uint64_t used = read_bytes(cgroup, old ? "memory.usage_in_bytes" : "memory.current").value;
    uint64_t peak = read_bytes(cgroup, old ? "memory.max_usage_in_bytes" : "memory.peak").value;
    AUTO_FREE char *path = xasprintf("%s/memory.stat", cgroup->folder);
    AUTO_FREE char *stat = file_read(AT_FDCWD, path, NULL);
    uint64_t cache = field_in_text(stat, old ? "total_inactive_file" : "inactive_file").value;
    *usage = (struct usage){limit.value, room(used, cache), room(peak, cache)};
    return true;
}

static void weigh_memory_limit(const struct cgroup_folder *cgroup, struct memory_limits *limits)
{
    struct usage usage;
    if (read_usage(cgroup, &usage) &&
        (!limits->limit.known ||
         room(usage.limit, usage.used) < room(limits->limit.value, limits->used.value))) {
        limits->limit = optional_of(usage.limit);
        limits->used = optional_of(usage.used);
    }
}

void memory_limits_find(const struct mounts *mounts, const char *membership, uint64_t huge_size,
                        struct memory_limits *limits)
{
    *limits = (struct memory_limits){0};
    AUTO(cgroup_folder_deinit)
    struct cgroup_folder memory = find_folder(mounts, membership, "memory");
    for (bool more = memory.folder; more; more = go_up(&memory))
        weigh_memory_limit(&memory, limits);
    limits->cgroup = TAKE(memory.path);

    AUTO(cgroup_folder_deinit)
    struct cgroup_folder hugetlb = find_folder(mounts, membership, "hugetlb");
    AUTO_FREE char *file = xasprintf("hugetlb.%" PRIu64 "MB.%s", huge_size / MIB,
                                     hugetlb.version1 ? "limit_in_bytes" : "max");
    for (bool more = hugetlb.folder; more; more = go_up(&hugetlb))
        limits->hugetlb_limit = lower(limits->hugetlb_limit, read_bytes(&hugetlb, file));
}

void memory_limits_read(const struct mounts *mounts, pid_t tid, struct memory_limits *limits)
{
    AUTO_FREE char *membership = proc_read(tid, "cgroup");
    memory_limits_find(mounts, membership ? membership : "", machine_pmd_size(), limits);
}

void memory_limits_deinit(struct memory_limits *limits)
{
    free(TAKE(limits->cgroup));
}

static void narrow(struct headroom *headroom, struct usage usage, uint64_t reserve, uint64_t swing)
{
    int64_t now = (int64_t)(usage.limit - reserve) - (int64_t)usage.used;
    int64_t at_peak = now - (int64_t)max_u64(room(usage.peak, usage.used), swing);
    headroom->now = now < headroom->now ? now : headroom->now;
    headroom->at_peak = at_peak < headroom->at_peak ? at_peak : headroom->at_peak;
}

struct headroom headroom_find(const struct mounts *mounts, const char *membership, uint64_t swing)
{
    struct headroom headroom = {.now = INT64_MAX, .at_peak = INT64_MAX};
    AUTO_FREE char *meminfo = file_read(AT_FDCWD, "/proc/meminfo", NULL);
    struct usage usage = {.limit = field_in_text(meminfo, "MemTotal").value};
    usage.used = room(usage.limit, field_in_text(meminfo, "MemAvailable").value);
    narrow(&headroom, usage, min_u64(usage.limit / RESERVE_DIVISOR, MACHINE_RESERVE), swing);

    AUTO(cgroup_folder_deinit)
    struct cgroup_folder memory = find_folder(mounts, membership, "memory");
    headroom.is_partial = memory.path && !memory.folder && strcmp(memory.path, "/") != 0;
    for (bool more = memory.folder; more; more = go_up(&memory))
        if (read_usage(&memory, &usage))
            narrow(&headroom, usage, usage.limit / RESERVE_DIVISOR, swing);
    return headroom;
}

struct memory_stalls memory_stalls_find(const struct mounts *mounts, const char *membership)
{
    AUTO(cgroup_folder_deinit)
    struct cgroup_folder memory = find_folder(mounts, membership, "memory");
    AUTO_FREE char *path = memory.folder ? xasprintf("%s/memory.pressure", memory.folder) : NULL;
    AUTO_FREE char *own = path ? file_read(AT_FDCWD, path, NULL) : NULL;
    AUTO_FREE char *meminfo = own ? NULL : file_read(AT_FDCWD, "/proc/meminfo", NULL);
    bool are_anyones = field_in_text(meminfo, "MemFree").value >
                       field_in_text(meminfo, "MemTotal").value / SPARE_DIVISOR;
    AUTO_FREE char *text = TAKE(own) ?: file_read(AT_FDCWD, "/proc/pressure/memory", NULL);
    const char *recent = text ? strstr(text, "avg10=") : NULL;
    const char *total = text ? strstr(text, "total=") : NULL;
    if (!recent || !total)
        return (struct memory_stalls){0};
    return (struct memory_stalls){strtoull(strchr(total, '=') + 1, NULL, 10) * MICROSECOND,
                                  strtod(strchr(recent, '=') + 1, NULL) / 100, are_anyones};
}
