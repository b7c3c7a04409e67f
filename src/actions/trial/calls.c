#include "actions/trial/calls.h"

#include "pagesnoop/base/clock.h"
#include "pagesnoop/host/debug_files.h"
#include "pagesnoop/host/maps.h"
#include "pagesnoop/host/target_files.h"
#include "pagesnoop/source/architecture.h"
#include "pagesnoop/symbols/debug_search.h"

#include <linux/hw_breakpoint.h>
#include <sys/mman.h>

enum {
    TIMED_CALLS = 200
};

struct search {
    const char *function;
    struct map offsets; // (device, inode) to the function's offset in that file, or 0
};

static struct perf_event_attr breakpoint_at(uint64_t address)
{
    return (struct perf_event_attr){.type = PERF_TYPE_BREAKPOINT,
                                    .bp_type = HW_BREAKPOINT_X,
                                    .bp_addr = address,
                                    .bp_len = native_architecture->breakpoint_length};
}

static void do_nothing(void)
{
    __asm__ volatile("");
}

// A hit costs from half a microsecond on bare metal to many in a virtual machine.
static struct error *time_a_hit(double *seconds)
{
    void (*volatile call)(void) = do_nothing;
    struct perf_event_attr attr = breakpoint_at((uintptr_t)call);
    AUTO(counters_deinit) struct counters own = {0};
    TRY(counters_add_event(&own, getpid(), &attr, "a breakpoint"));
    uint64_t start = clock_cpu_time();
    for (int i = 0; i < TIMED_CALLS; i++)
        call();
    *seconds = (double)(clock_cpu_time() - start) / SECOND / TIMED_CALLS;
    return counters_read(&own).work >= TIMED_CALLS
               ? NULL
               : error_hint(error_new("breakpoints do not work on this machine"),
                            "give --progress in place of --count");
}

static int open_below(const char *path, void *root)
{
    return target_file_open(*(int *)root, path);
}

static struct error *find_in_file(const struct search *search, pid_t pid, const struct vma *vma,
                                  uint64_t *offset)
{
    AUTO_CLOSE int root = target_root_open(pid);
    AUTO_CLOSE int own_root = target_root_open(0);
    struct binary *binary = binary_create(target_file_open(root, vma->name));
    uint64_t address = 0;
    size_t count = 0;
    if (binary && binary->file->status.st_ino == vma->inode) {
        for (const char *const *directory = debug_directories(); *directory; directory++)
            binary_seek_debug_file(binary, vma->name, *directory, open_below, &own_root);
        binary_seek_debug_file(binary, vma->name, SYSTEM_DEBUG_DIRECTORY, open_below, &root);
        struct symbol_table *table =
            symbol_table_create(binary->debug ?: binary->file, SYMBOL_FUNCTION);
        count = symbol_table_seek(table, search->function, &address);
        symbol_table_destroy(table);
        VECTOR_FOR_EACH(segment, &binary->file->segments)
            if (count && address - segment->address < segment->file_size)
                *offset = address - segment->address + segment->offset;
    }
    binary_destroy(binary);
    return count < 2 ? NULL
                     : error_hint(error_new("%s has several functions named %s", vma->name,
                                            search->function),
                                  "give the mangled name, as nm prints it, or another function");
}

// The program comes before its libraries.
static struct error *count_in(struct counters *counters, struct search *search, pid_t pid)
{
    AUTO(maps_listing_deinit) struct maps_listing listing = {0};
    maps_listing_read(&listing, pid);
    VECTOR_FOR_EACH(vma, &listing.vmas) {
        if (!(vma->protection & PROT_EXEC) || *vma->name != '/')
            continue;
        bool is_known = map_find(&search->offsets, vma->device, vma->inode);
        uint64_t *offset = &map_slot(&search->offsets, vma->device, vma->inode)->number;
        TRY(is_known ? NULL : find_in_file(search, pid, vma, offset));
        if (!*offset || *offset - vma->offset >= vma->end - vma->start)
            continue;
        struct perf_event_attr attr = breakpoint_at(vma->start + *offset - vma->offset);
        return counters_add_event(counters, pid, &attr, "a breakpoint");
    }
    return NULL;
}

struct error *count_calls(struct counters *counters, const char *function)
{
    struct search search = {.function = function};
    struct error *error = time_a_hit(&counters->call_seconds);
    VECTOR_FOR_EACH(pid, &counters->family.members)
        error = error ?: count_in(counters, &search, *pid);
    map_deinit(&search.offsets);
    if (error || counters->events.count)
        return error;
    return error_hint(
        error_new("the target has no function named %s", function),
        "it may be inlined or stripped; pagesnoop top -p %d --by function names those "
        "that run",
        counters->family.members.count ? counters->family.members.items[0] : 0);
}
