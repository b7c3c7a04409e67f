#include "pagesnoop/host/memory_limits.h"

#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/base/file.h"
#include "pagesnoop/host/cgroups.h"
#include "pagesnoop/host/fields.h"
#include "pagesnoop/host/machine.h"
#include "pagesnoop/host/proc.h"

#include <inttypes.h>
#include <string.h>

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

static void weigh_memory_limit(const struct cgroup_folder *cgroup, struct memory_limits *limits)
{
    bool old = cgroup->version1;
    struct optional limit =
        old ? read_bytes(cgroup, "memory.limit_in_bytes")
            : lower(read_bytes(cgroup, "memory.max"), read_bytes(cgroup, "memory.high"));
    if (!limit.known)
        return;
    uint64_t used = read_bytes(cgroup, old ? "memory.usage_in_bytes" : "memory.current").value;
    AUTO_FREE char *path = xasprintf("%s/memory.stat", cgroup->folder);
    AUTO_FREE char *stat = file_read(AT_FDCWD, path, NULL);
    used = room(used, field_in_text(stat, old ? "total_inactive_file" : "inactive_file").value);
    if (!limits->limit.known ||
        room(limit.value, used) < room(limits->limit.value, limits->used.value)) {
        limits->limit = limit;
        limits->used = optional_of(used);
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
