#include "pagesnoop/pages/heap_probe.h"

#include "pagesnoop/host/machine.h"
#include "pagesnoop/host/proc.h"
#include "pagesnoop/pages/pagemap.h"
#include "pagesnoop/runtime/recognition.h"

enum {
    PAGES_PER_LOOK = 64,
    MOST_EMPTY_LOOKS = 512
};

// Of a look for the next resident page, which costs as much on a kernel that cannot scan.
#define REACH (2 * MIB)

struct probe {
    int pagemap, memory;
    uint64_t end;
    unsigned empty_looks;
    struct page_run resident;
};

static bool keep_first(const struct page_run *run, void *first)
{
    *(struct page_run *)first = *run;
    return false;
}

static bool is_resident(const struct probe *probe, uint64_t address)
{
    uint64_t size = machine_base_page_size(), page = align_down(address, size);
    struct page_run run = {0};
    pagemap_walk(probe->pagemap, page, page + size, 1, keep_first, &run);
    return run.end > address;
}

static bool skip_to_resident(struct probe *probe, uint64_t *address)
{
    struct page_run *run = &probe->resident;
    while (*address < run->start || *address >= run->end) {
        if (*address >= probe->end || probe->empty_looks >= MOST_EMPTY_LOOKS)
            return false;
        uint64_t end = min_u64(probe->end, *address + REACH);
        *run = (struct page_run){.start = end, .end = end};
        pagemap_walk(probe->pagemap, *address, end, PAGES_PER_LOOK, keep_first, run);
        probe->empty_looks += run->start == end;
        *address = max_u64(*address, run->start);
    }
    return true;
}

static bool read_head(void *context, uint64_t *address, uint64_t words[6])
{
    struct probe *probe = context;
    uint64_t page = machine_base_page_size(), offset = *address % page;
    size_t size = min_u64(6 * sizeof(*words), page - offset);
    return (offset ? is_resident(probe, *address) : skip_to_resident(probe, address)) &&
           pread(probe->memory, words, size, (off_t)*address) == (ssize_t)size;
}

enum heap_layout heap_probe(pid_t tid, int pagemap, uint64_t start, uint64_t end)
{
    // Not process_vm_readv: that pins pages, and so copies those that a fork left shared.
    AUTO_CLOSE int memory = proc_open(tid, "mem");
    return heap_layout_find(start, end, read_head, &(struct probe){pagemap, memory, .end = end});
}
