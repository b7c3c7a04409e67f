#include "pagesnoop/host/target_files.h"

#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/file.h"
#include "pagesnoop/host/fields.h"
#include "pagesnoop/host/proc.h"
#include "pagesnoop/host/tasks.h"

#include <elf.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

enum {
    MOST_RESOLVE_TRIES = 8,
    LARGEST_VDSO = 1 << 20,
};

// Refers to what a link under /proc leads to, without opening it.
static int proc_handle(pid_t tid, const char *name, int flags)
{
    char path[128];
    snprintf(path, sizeof(path), "/proc/%d/%s", (int)tid, name);
    return open(path, O_PATH | O_CLOEXEC | flags);
}

int target_root_open(pid_t tid)
{
    return tid ? proc_handle(tid, "root", O_DIRECTORY)
               : open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
}

int target_path_resolve(int root, const char *path)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    int fd = -1;
    // The kernel gives up on ".." while any rename or mount is under way.
    for (int tries = 0; fd < 0 && tries < MOST_RESOLVE_TRIES && (!tries || errno == EAGAIN);
         tries++)
        fd = (int)syscall(SYS_openat2, root, path, &how, sizeof(how));
    return fd;
}

// Opens for reading what an O_PATH descriptor refers to, which can no longer be swapped. The files
// of /proc and tracefs that block or have side effects are regular, but show no size.
static int reopen_regular(int handle)
{
    struct stat status;
    if (handle < 0 || fstat(handle, &status) || !S_ISREG(status.st_mode) || !status.st_size)
        return -1;
    char path[64];
    snprintf(path, sizeof(path), "/proc/self/fd/%d", handle);
    return open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}

int target_file_open(int root, const char *path)
{
    AUTO_CLOSE int handle = target_path_resolve(root, path);
    return reopen_regular(handle);
}

static bool is_file_of(int handle, const struct tracked_mapping *mapping)
{
    struct stat status;
    struct statfs filesystem;
    if (handle < 0 || fstat(handle, &status))
        return false;
    if (status.st_dev == mapping->device)
        return status.st_ino == mapping->inode;
    // Here stat shows a device for each layer or subvolume, which is not the mapping's. Overlayfs
    // may also number its layers in the top bits of the inode.
    if (fstatfs(handle, &filesystem))
        return false;
    if (filesystem.f_type == OVERLAYFS_SUPER_MAGIC)
        return status.st_ino << 16 == mapping->inode << 16;
    return (uint32_t)filesystem.f_type == BTRFS_SUPER_MAGIC && status.st_ino == mapping->inode;
}

// Takes the handle.
static int open_if_file_of(int handle, const struct tracked_mapping *mapping)
{
    AUTO_CLOSE int owned = handle;
    return is_file_of(owned, mapping) ? reopen_regular(owned) : -1;
}

int target_file_open_through(pid_t tid, const struct tracked_mapping *mapping)
{
    AUTO_CLOSE int root = target_root_open(tid);
    return root < 0 ? -1 : open_if_file_of(target_path_resolve(root, mapping->name), mapping);
}

static int open_mapping_link(pid_t tid, const struct mapping_range *range, int flags)
{
    char link[64];
    snprintf(link, sizeof(link), "map_files/%" PRIx64 "-%" PRIx64, range->start, range->end);
    return proc_handle(tid, link, flags);
}

bool target_still_maps(pid_t tid, const struct mapping_range *range)
{
    AUTO_CLOSE int link = open_mapping_link(tid, range, O_NOFOLLOW);
    return link >= 0;
}

int target_mapped_file_open(pid_t tid, const struct mapping_range *range)
{
    const struct tracked_mapping *mapping = range->mapping;
    // Only root may follow map_files. For others, exe still leads to a deleted program.
    int fd = open_if_file_of(open_mapping_link(tid, range, 0), mapping);
    if (fd < 0)
        fd = target_file_open_through(tid, mapping);
    if (fd < 0)
        fd = open_if_file_of(proc_handle(tid, "exe", 0), mapping);
    return fd < 0 ? target_file_open_through(0, mapping) : fd;
}

static int file_holding(const void *bytes, size_t size)
{
    AUTO_CLOSE int fd = memfd_create("vdso", MFD_CLOEXEC);
    return fd >= 0 && file_write_all(fd, bytes, size) ? take_fd(&fd) : -1;
}

int target_vdso_open(pid_t tid, const struct mapping_range *range)
{
    // All 64-bit processes have the same one, and ours is there after theirs has gone.
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const Elf64_Ehdr *own = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    if (own && range->start > UINT32_MAX)
        return file_holding(own, own->e_shoff + (size_t)own->e_shnum * own->e_shentsize);
    size_t size = min_u64(range->end - range->start, LARGEST_VDSO);
    AUTO_FREE void *bytes = xmalloc(size);
    AUTO_CLOSE int memory = proc_open(tid, "mem");
    if (memory < 0 || pread(memory, bytes, size, (off_t)range->start) != (ssize_t)size)
        return -1;
    return file_holding(bytes, size);
}

bool target_perf_map_init(struct target_perf_map *map, pid_t pid, pid_t tid)
{
    *map = (struct target_perf_map){.directory = -1};
    AUTO_CLOSE int root = target_root_open(tid);
    AUTO_FREE char *status = proc_read(tid, "status");
    struct task_stat stat;
    struct optional owner = field_last_in_text(status, "Uid");
    struct optional inner_pid = field_last_in_text(status, "NStgid");
    if (root < 0 || !owner.known || !task_stat_read(pid, pid, &stat))
        return false;
    map->inner_pid = inner_pid.known ? (pid_t)inner_pid.value : pid;
    map->owner = (uid_t)owner.value;
    uint64_t boot = clock_read(CLOCK_REALTIME) - clock_read(CLOCK_BOOTTIME);
    uint64_t start = boot + stat.start_time * (SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
    map->not_before = start - SECOND; // file times are coarse
    map->directory = target_path_resolve(root, "/tmp");
    return map->directory >= 0;
}

void target_perf_map_deinit(struct target_perf_map *map)
{
    close_fd(&map->directory);
}

int target_perf_map_open(const struct target_perf_map *map)
{
    char name[32];
    snprintf(name, sizeof(name), "perf-%d.map", (int)map->inner_pid);
    AUTO_CLOSE int handle = openat(map->directory, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    // A hard link could show us a file that the target may not read.
    if (handle < 0 || fstat(handle, &status) || status.st_nlink != 1 ||
        (status.st_uid != map->owner && status.st_uid != 0) ||
        (uint64_t)status.st_mtim.tv_sec < map->not_before / SECOND)
        return -1;
    return reopen_regular(handle);
}
