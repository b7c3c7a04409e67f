#include "pagesnoop/pages/pagemap.h"

#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/host/machine.h"
#include "pagesnoop/host/proc.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/ioctl.h>

// The argument and results of PAGEMAP_SCAN, which older kernel headers lack.
struct scan_request {
    uint64_t size, flags, start, end, walk_end, results, result_capacity, most_pages;
    uint64_t inverted, all_of, any_of, returned;
};

struct scan_result {
    uint64_t start, end, categories;
};

#define SCAN_PAGES _IOWR('f', 16, struct scan_request)

enum {
    SCAN_PRESENT = 0x8,
    SCAN_ZERO = 0x20,
    SCAN_HUGE = 0x40
};

struct walk {
    int fd;
    uint64_t start, end;
    uint64_t pages_left;
    bool (*visit)(const struct page_run *run, void *context);
    void *context;
};

int pagemap_open(pid_t tid)
{
    return proc_open(tid, "pagemap");
}

bool pagemap_read(int fd, uint64_t address, uint64_t *entries, size_t count)
{
    off_t offset = (off_t)(address / machine_base_page_size() * sizeof(*entries));
    return pread(fd, entries, count * sizeof(*entries), offset) ==
           (ssize_t)(count * sizeof(*entries));
}

static int scan(const struct walk *walk, struct scan_result *results, size_t capacity,
                uint64_t *reached)
{
    struct scan_request request = {
        .size = sizeof(request),
        .start = walk->start,
        .end = walk->end,
        .results = (uintptr_t)results,
        .result_capacity = capacity,
        .most_pages = walk->pages_left,
        .all_of = SCAN_PRESENT,
        .returned = SCAN_PRESENT | SCAN_ZERO | SCAN_HUGE,
    };
    int count = ioctl(walk->fd, SCAN_PAGES, &request);
    *reached = request.walk_end;
    return count;
}

static bool kernel_scans;

static void probe_scan(void)
{
    AUTO_CLOSE int fd = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    struct scan_result result = {0};
    uint64_t page = machine_base_page_size();
    uint64_t start = align_down((uintptr_t)&result, page);
    uint64_t reached = 0;
    kernel_scans = scan(&(struct walk){.fd = fd, .start = start, .end = start + page}, &result, 1,
                        &reached) == 1;
}

bool pagemap_can_scan(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, probe_scan);
    return kernel_scans;
}

// Returns whether the walk goes on.
static bool deliver(struct walk *walk, struct page_run run)
{
    uint64_t page = machine_base_page_size();
    uint64_t pages = min_u64((run.end - run.start) / page, walk->pages_left);
    run.end = run.start + pages * page;
    walk->pages_left -= pages;
    return walk->visit(&run, walk->context) && walk->pages_left;
}

static bool walk_by_scan(struct walk *walk)
{
    bool found_any = false;
    uint64_t first = walk->start;
    while (walk->start < walk->end) {
        struct scan_result results[64];
        uint64_t reached = 0;
        int count = scan(walk, results, ARRAY_SIZE(results), &reached);
        if (count < 0)
            return false;
        for (int i = 0; i < count; i++) {
            const struct scan_result *result = &results[i];
            if (!deliver(walk, (struct page_run){result->start, result->end,
                                                 result->categories & SCAN_HUGE,
                                                 result->categories & SCAN_ZERO}))
                return true;
            reached = max_u64(reached, result->end);
            found_any = true;
        }
        if (reached <= walk->start)
            break;
        walk->start = reached;
    }
    // A scan of a process that has exited finds nothing; only a read tells that from a hole.
    uint64_t entry = 0;
    return found_any || pagemap_read(walk->fd, first, &entry, 1);
}

static bool walk_by_reading(struct walk *walk)
{
    uint64_t page = machine_base_page_size();
    struct page_run run = {0};
    for (uint64_t address = walk->start; address < walk->end;) {
        uint64_t entries[2048];
        size_t count = min_u64(ARRAY_SIZE(entries), (walk->end - address) / page);
        if (!count || !pagemap_read(walk->fd, address, entries, count))
            return false;
        for (size_t i = 0; i < count; i++, address += page) {
            if (entries[i] & PAGEMAP_PRESENT)
                run = (struct page_run){.start = run.end ? run.start : address,
                                        .end = address + page};
            bool finished = run.end != address + page || run.end == walk->end ||
                            (run.end - run.start) / page >= walk->pages_left;
            if (!run.end || !finished)
                continue;
            if (!deliver(walk, run))
                return true;
            run = (struct page_run){0};
        }
    }
    return true;
}

bool pagemap_walk(int fd, uint64_t start, uint64_t end, uint64_t most_pages,
                  bool (*visit)(const struct page_run *run, void *context), void *context)
{
    struct walk walk = {fd, start, end, most_pages ? most_pages : INT64_MAX, visit, context};
    return pagemap_can_scan() ? walk_by_scan(&walk) : walk_by_reading(&walk);
}

static bool add_size(const struct page_run *run, void *context)
{
    *(uint64_t *)context += run->end - run->start;
    return true;
}

struct optional pagemap_resident(int fd, uint64_t start, uint64_t end, uint64_t most_pages)
{
    uint64_t bytes = 0;
    return pagemap_walk(fd, start, end, most_pages, add_size, &bytes) ? optional_of(bytes)
                                                                      : (struct optional){0};
}

uint64_t pagemap_frame(int fd, uint64_t address)
{
    uint64_t entry = 0;
    return pagemap_read(fd, address, &entry, 1) && (entry & PAGEMAP_PRESENT) ? entry & PAGEMAP_FRAME
                                                                             : 0;
}
