#include "pagesnoop/host/maps.h"

#include "pagesnoop/base/alloc.h"
#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/map.h"
#include "pagesnoop/base/units.h"
#include "pagesnoop/host/mounts.h"

#include <linux/memfd.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

// A device number is given to another filesystem after an unmount.
#define MOUNT_LIFETIME (10 * SECOND)

// Map values: one of these, or else a hugetlb page size.
enum {
    ORDINARY = 1,
    TMPFS,
    HUGETLB_OF_UNKNOWN_SIZE
};

struct filesystems {
    struct map internal; // the kernel's own mounts, behind anonymous, SysV and memfd memory
    struct map mounted;
    uint64_t mounts_expire;
};

// An empty memfd needs no pool, and lives on the same internal mount as anonymous memory of its
// page size.
static void probe_internal_mount(struct filesystems *filesystems, unsigned flags, uint64_t kind)
{
    AUTO_CLOSE int fd = memfd_create("pagesnoop", MFD_CLOEXEC | flags);
    struct stat status;
    if (fd >= 0 && !fstat(fd, &status))
        map_slot(&filesystems->internal, status.st_dev, 0)->number = kind;
}

struct filesystems *filesystems_create(void)
{
    static const char prefix[] = "hugepages-";
    struct filesystems *filesystems = xcalloc(1, sizeof(*filesystems));
    probe_internal_mount(filesystems, 0, TMPFS);
    AUTO_CLOSEDIR DIR *pools = opendir("/sys/kernel/mm/hugepages");
    for (const struct dirent *entry; pools && (entry = readdir(pools));) {
        uint64_t size = 0;
        if (!starts_with(entry->d_name, prefix))
            continue;
        AUTO_ERROR struct error *error = parse_size(entry->d_name + strlen(prefix), &size);
        if (!error)
            probe_internal_mount(filesystems, MFD_HUGETLB | log2_u64(size) << MFD_HUGE_SHIFT, size);
    }
    return filesystems;
}

void filesystems_destroy(struct filesystems *filesystems)
{
    if (!filesystems)
        return;
    map_deinit(&filesystems->internal);
    map_deinit(&filesystems->mounted);
    free(filesystems);
}

static uint64_t kind_of_mount(const struct mount *mount)
{
    if (!strcmp(mount->type, "tmpfs"))
        return TMPFS;
    if (strcmp(mount->type, "hugetlbfs") != 0)
        return ORDINARY;
    AUTO_FREE char *text = mount_option(mount->options, "pagesize");
    if (!text)
        return HUGETLB_OF_UNKNOWN_SIZE;
    uint64_t size = 0;
    AUTO_ERROR struct error *error = parse_size(text, &size);
    return !error && size > HUGETLB_OF_UNKNOWN_SIZE ? size : HUGETLB_OF_UNKNOWN_SIZE;
}

static bool remember_mounts(struct filesystems *filesystems, pid_t tid)
{
    AUTO_MOUNTS struct mounts mounts = {0};
    mounts_read(tid, &mounts);
    VECTOR_FOR_EACH(mount, &mounts.entries)
        map_slot(&filesystems->mounted, mount->device, 0)->number = kind_of_mount(mount);
    return mounts.entries.count;
}

static uint64_t kind_of_device(struct filesystems *filesystems, pid_t tid, uint64_t device)
{
    if (!device || major(device)) // memory filesystems have no block device
        return ORDINARY;
    const union map_value *kind = map_find(&filesystems->internal, device, 0);
    if (kind)
        return kind->number;
    uint64_t now = clock_now();
    if (now > filesystems->mounts_expire) {
        map_deinit(&filesystems->mounted);
        filesystems->mounts_expire = now + MOUNT_LIFETIME;
    }
    if (!map_find(&filesystems->mounted, device, 0) && !remember_mounts(filesystems, tid)) {
        // The task is gone. Ours is the next best table, but a miss in it proves nothing.
        remember_mounts(filesystems, 0);
        if (!map_find(&filesystems->mounted, device, 0))
            return ORDINARY;
    }
    return max_u64(map_slot(&filesystems->mounted, device, 0)->number, ORDINARY);
}

// A task that is gone is taken to have shared ours.
static uint64_t ipc_namespace_of(pid_t tid)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/ns/ipc", tid);
    struct stat status;
    return !stat(path, &status) || !stat("/proc/self/ns/ipc", &status) ? status.st_ino : 0;
}

void filesystems_classify(struct filesystems *filesystems, pid_t tid, struct vma *vma)
{
    uint64_t kind = kind_of_device(filesystems, tid, vma->device);
    vma->on_tmpfs = kind == TMPFS;
    if (starts_with(vma->name, "/SYSV"))
        vma->ipc_namespace = ipc_namespace_of(tid);
    vma->hugetlb |= kind >= HUGETLB_OF_UNKNOWN_SIZE;
    if (kind > HUGETLB_OF_UNKNOWN_SIZE)
        vma->page_size = kind;
}
