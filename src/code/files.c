#include "code/files.h"

#include "pagesnoop/base/clock.h"
#include "pagesnoop/host/target_files.h"

#include <string.h>

enum {
    MOST_OPEN = 96,
    // An open file keeps its file system busy, and its blocks after deletion.
    ROUNDS_OPEN = 10,
    MOST_FILES = 512,
    MOST_DEVICES = 256,
    MOST_ENTRIES = 128 << 10,
};

struct identity {
    uint64_t inode, rest;
};

// With the name, because the subvolumes of btrfs repeat inode numbers on one device.
static struct identity identity_of(const struct tracked_mapping *mapping, bool readable)
{
    uint64_t name = hash_text(mapping->name) + hash_u64(hash_text(mapping->build_id));
    return (struct identity){mapping->inode, (name ^ hash_u64(mapping->device)) << 1 | readable};
}

static struct code_file *add_file(struct code_files *files, struct identity identity,
                                  const char *path, const char *build_id)
{
    struct code_file *file = xcalloc(1, sizeof(*file));
    file->serial = ++files->last_serial;
    file->path = xstrdup(path);
    file->build_id = xstrdup(build_id ? build_id : "");
    file->object.publisher = files->publisher;
    code_files_touch(files, file);
    VECTOR_PUSH(&files->all, file);
    map_slot(&files->by_identity, identity.inode, identity.rest)->pointer = file;
    return file;
}

struct code_file *code_files_unread(struct code_files *files, const struct tracked_mapping *mapping)
{
    struct identity identity = identity_of(mapping, false);
    struct code_file *file = map_pointer(&files->by_identity, identity.inode, identity.rest);
    return file ? file : add_file(files, identity, mapping->name, mapping->build_id);
}

static void close_file(struct code_files *files, struct code_file *file)
{
    code_file_close(file);
    files->generation++;
}

static void make_room_to_open(struct code_files *files)
{
    size_t open = 0;
    struct code_file *idlest = NULL;
    VECTOR_FOR_EACH(file, &files->all) {
        if (!(*file)->binary)
            continue;
        open++;
        // Of equally idle files the newest goes, so that a stream of new ones spares libc.
        if (!idlest || (*file)->last_used <= idlest->last_used)
            idlest = *file;
    }
    if (open >= MOST_OPEN)
        close_file(files, idlest);
}

static uint64_t nanoseconds_of(struct timespec time)
{
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

// A file that was written after it was mapped, or a new one that got the inode of a deleted one,
// is not what the process ran. Writing sets both times; a time in the future is another clock's.
static bool is_newer_than(const struct code_files *files, const struct binary *binary,
                          const struct mapping_range *range)
{
    const struct stat *status = &binary->file->status;
    uint64_t written = min_u64(nanoseconds_of(status->st_mtim), nanoseconds_of(status->st_ctim));
    uint64_t age = clock_now() - range->announced;
    uint64_t now = clock_read(CLOCK_REALTIME);
    return range->mapping->has_file && range->announced > files->start_time && written <= now &&
           now - written < age;
}

// A short-lived process in a container is gone before we look, and its paths mean nothing in our
// root. A longer-lived one that maps files from the same device may still show us the way.
static int open_mapped_file(struct code_files *files, pid_t tid, const struct mapping_range *range)
{
    int fd = target_mapped_file_open(tid, range);
    union map_value *thread = map_find(&files->thread_of_device, range->mapping->device, 0);
    return fd < 0 && thread ? target_file_open_through((pid_t)thread->number, range->mapping) : fd;
}

static void note_thread(struct code_files *files, pid_t tid, uint64_t device)
{
    if (files->thread_of_device.count > MOST_DEVICES)
        map_deinit(&files->thread_of_device);
    union map_value *thread = map_slot(&files->thread_of_device, device, 0);
    if (thread->number == (uint64_t)tid)
        return;
    AUTO_CLOSE int root = thread->number ? target_root_open((pid_t)thread->number) : -1;
    if (root < 0)
        thread->number = (uint64_t)tid;
}

static struct binary *open_binary(struct code_files *files, pid_t tid,
                                  const struct mapping_range *range, struct identity identity)
{
    if (map_find(&files->not_elf, identity.inode, identity.rest))
        return NULL;
    int fd = range->mapping->has_file ? open_mapped_file(files, tid, range)
                                      : target_vdso_open(tid, range);
    struct binary *binary = binary_create(fd);
    if (fd >= 0 && !binary)
        map_slot(&files->not_elf, identity.inode, identity.rest);
    return binary;
}

struct code_file *code_files_open(struct code_files *files, pid_t tid,
                                  const struct mapping_range *range)
{
    if (!files->has_files)
        return NULL;
    struct identity identity = identity_of(range->mapping, true);
    if (!range->mapping->has_file) // 32-bit processes have a vDSO of their own
        identity.inode = range->start > UINT32_MAX;
    struct code_file *file = map_pointer(&files->by_identity, identity.inode, identity.rest);
    if (file && file->binary && !elf_file_intact(file->binary->file))
        close_file(files, file);
    if (!file || !file->binary) {
        struct binary *binary = open_binary(files, tid, range, identity);
        if (!binary)
            return NULL;
        make_room_to_open(files);
        if (!file || !code_file_is(file, binary))
            file = add_file(files, identity, range->mapping->name, binary->file->build_id);
        code_file_open(file, binary);
    }
    code_files_touch(files, file);
    note_thread(files, tid, range->mapping->device);
    return is_newer_than(files, file->binary, range) ? NULL : file;
}

DEFINE_ORDER(compare_recency, struct code_file *,
             COMPARE((*b)->last_used, (*a)->last_used) ?: COMPARE((*a)->serial, (*b)->serial))

static void forget_identity(struct code_files *files, const struct code_file *file)
{
    MAP_FOR_EACH(entry, &files->by_identity)
        if (entry->value.pointer == file) {
            map_remove(&files->by_identity, entry->key, entry->subkey);
            return;
        }
}

// Keeps the most recently used files that fit. One that is still needed is simply published anew.
static void drop_excess(struct code_files *files)
{
    VECTOR_SORT(&files->all, compare_recency);
    size_t kept = 0, entries = 0;
    VECTOR_FOR_EACH(slot, &files->all) {
        struct code_file *file = *slot;
        size_t own = code_object_entries(&file->object) + file->functions.count + file->rules.count;
        if (kept < MOST_FILES && entries + own <= MOST_ENTRIES) {
            files->all.items[kept++] = file;
            entries += own;
            continue;
        }
        code_file_publish_lines(file);
        forget_identity(files, file);
        code_file_destroy(file);
        files->generation++;
    }
    files->all.count = kept;
}

void code_files_tidy(struct code_files *files, bool last)
{
    VECTOR_FOR_EACH(slot, &files->all) {
        struct code_file *file = *slot;
        if (!file->binary)
            continue;
        bool idle = files->round - file->last_used >= ROUNDS_OPEN && !file->owes_lines;
        if (idle || !elf_file_intact(file->binary->file))
            close_file(files, file);
        else if (last)
            code_file_publish_lines(file);
    }
    if (files->has_files && !last)
        drop_excess(files);
    map_deinit(&files->not_elf);
    files->round++;
}

void code_files_deinit(struct code_files *files)
{
    VECTOR_FOR_EACH(file, &files->all)
        code_file_destroy(*file);
    VECTOR_FREE(&files->all);
    map_deinit(&files->by_identity);
    map_deinit(&files->thread_of_device);
    map_deinit(&files->not_elf);
}
