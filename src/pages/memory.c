#include "pagesnoop/pages/memory.h"

#include "pagesnoop/host/machine.h"
#include "pagesnoop/host/proc.h"
#include "pagesnoop/pages/pagemap.h"

#include <sys/syscall.h>

enum {
    URGENT_LISTING_SHARE = 20,
    ROUTINE_LISTING_SHARE = 500
};

// Reading pagemap costs as much for a hole as for a page.
#define FARTHEST_READ (64 * MIB)

struct memory *memory_create(const struct clock *clock, pid_t tid, bool can_query)
{
    struct memory memory = {
        .page_sizes.tables = {clock, tid, pagemap_open(tid), machine_pmd_size()},
        .maps = can_query ? proc_open(tid, "maps") : -1,
        .contents = -1,
        .can_query = can_query};
    return xmemdup(&memory, sizeof(memory));
}

void memory_destroy(struct memory *memory)
{
    if (!memory)
        return;
    page_size_fallback_deinit(&memory->page_sizes.fallback);
    close_fd(&memory->page_sizes.tables.pagemap);
    close_fd(&memory->maps);
    close_fd(&memory->contents);
    maps_listing_deinit(&memory->listing);
    free(memory);
}

static bool refresh_listing(struct memory *memory, bool urgent)
{
    const struct clock *clock = memory->page_sizes.tables.clock;
    uint64_t now = clock->now();
    if (!rate_limiter_allows(urgent ? &memory->urgent_listings : &memory->routine_listings, now))
        return false;
    uint64_t begun = clock->cpu_time();
    memory->listed_at = now;
    maps_listing_read(&memory->listing, memory->page_sizes.tables.tid);
    rate_limiter_charge_cpu(&memory->urgent_listings, clock, begun, URGENT_LISTING_SHARE);
    memory->routine_listings = (struct rate_limiter){0};
    rate_limiter_charge_cpu(&memory->routine_listings, clock, begun, ROUTINE_LISTING_SHARE);
    return true;
}

enum maps_answer memory_find_mapping(struct memory *memory, uint64_t address, uint64_t since,
                                     bool urgent, struct vma *vma, char name[static PATH_MAX])
{
    if (memory->can_query)
        return maps_query(memory->maps, address, vma, name);
    if ((memory->listed_at < since && !refresh_listing(memory, urgent)) ||
        !memory->listing.vmas.count)
        return MAPS_NO_ANSWER;
    const struct vma *listed = maps_listing_find(&memory->listing, address);
    if (!listed)
        return MAPS_UNMAPPED;
    *vma = *listed;
    return MAPS_MAPPED;
}

size_t memory_read(struct memory *memory, uint64_t address, void *bytes, size_t size)
{
    uint64_t page_size = machine_base_page_size();
    size_t resident = 0;
    for (uint64_t entry = 0;
         resident < size &&
         pagemap_read(memory->page_sizes.tables.pagemap, address + resident, &entry, 1) &&
         (entry & PAGEMAP_PRESENT);)
        resident = min_u64(size, align_down(address + resident, page_size) + page_size - address);
    if (!resident)
        return 0;
    // Not process_vm_readv: that pins pages, and so copies those that a fork left shared.
    if (memory->contents < 0)
        memory->contents = proc_open(memory->page_sizes.tables.tid, "mem");
    ssize_t got = pread(memory->contents, bytes, resident, (off_t)address);
    return got > 0 ? (size_t)got : 0;
}

// glibc registers a list in each thread's control block with the kernel. The block starts at the
// thread pointer, and its first and third words point to itself.
uint64_t memory_thread_pointer(struct memory *memory, pid_t tid)
{
    uint64_t words[128];
    uintptr_t list = 0;
    size_t size = 0;
    if (syscall(SYS_get_robust_list, tid, &list, &size) || list < sizeof(words))
        return 0;
    uint64_t start = list - sizeof(words);
    if (memory_read(memory, start, words, sizeof(words)) != sizeof(words))
        return 0;
    for (size_t i = ARRAY_SIZE(words) - 2; i--;)
        if (words[i] == start + i * sizeof(*words) && words[i + 2] == words[i])
            return words[i];
    return 0;
}

int memory_node(const struct memory *memory, uint64_t address)
{
    int node = -1;
    uintptr_t page = address;
    // With no destination, move_pages only reports.
    return syscall(SYS_move_pages, memory->page_sizes.tables.tid, 1UL, &page, NULL, &node, 0) ||
                   node < 0
               ? -1
               : node;
}

enum mapping_bulk memory_bulk(const struct memory *memory, uint64_t start, uint64_t end,
                              uint64_t address)
{
    uint64_t page_size = machine_base_page_size();
    uint64_t wanted = memory->page_sizes.tables.pmd_size;
    uint64_t from = start;
    uint64_t to = end;
    if (!pagemap_can_scan()) {
        address = align_down(address, page_size);
        from = address - min_u64(address - start, FARTHEST_READ);
        to = min_u64(end, address + FARTHEST_READ);
    }
    struct optional resident =
        pagemap_resident(memory->page_sizes.tables.pagemap, from, to, wanted / page_size);
    if (resident.value >= wanted)
        return BULK_LARGE;
    return resident.value && from == start && to == end ? BULK_SMALL : BULK_UNKNOWN;
}
