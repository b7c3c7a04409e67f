#include "pagesnoop/host/residency.h"

#include "pagesnoop/host/machine.h"
#include "pagesnoop/host/pagemap.h"

// Without PAGEMAP_SCAN every page of a range is read, resident or not.
#define MOST_ABSENT_BYTES (64 * GIB)

struct tally {
    block_runs *runs;
    uint64_t page_size, block_size;
    uint64_t block; // the address of the one being counted
    uint64_t pages;
};

static void append(block_runs *runs, enum block_state state, uint64_t pages, uint64_t count)
{
    struct block_run *last = runs->count ? &runs->items[runs->count - 1] : NULL;
    if (runs->count && last->state == state && last->pages == pages)
        last->count += count;
    else if (count)
        VECTOR_PUSH(runs, (struct block_run){state, pages, count});
}

// Closes the blocks before the one that holds `address`.
static void advance(struct tally *tally, uint64_t address)
{
    uint64_t passed = (address - tally->block) / tally->block_size;
    if (!passed)
        return;
    append(tally->runs, BLOCK_SMALL, tally->pages, 1);
    append(tally->runs, BLOCK_SMALL, 0, passed - 1);
    tally->block += passed * tally->block_size;
    tally->pages = 0;
}

static bool count_run(const struct page_run *run, void *context)
{
    struct tally *tally = context;
    for (uint64_t address = run->start; address < run->end && !run->zero;) {
        advance(tally, address);
        uint64_t end = min_u64(run->end, tally->block + tally->block_size);
        if (run->huge) {
            append(tally->runs, BLOCK_HUGE, 0, 1);
            tally->block += tally->block_size;
            tally->pages = 0;
            end = tally->block;
        } else {
            tally->pages += (end - address) / tally->page_size;
        }
        address = end;
    }
    return true;
}

// Without PAGEMAP_SCAN the huge blocks are some of the full ones.
static void mark_full_blocks(const struct tally *tally, uint64_t huge_bytes)
{
    uint64_t full = tally->block_size / tally->page_size;
    uint64_t full_bytes = 0;
    VECTOR_FOR_EACH(run, tally->runs)
        full_bytes += run->pages == full ? run->count * tally->block_size : 0;
    VECTOR_FOR_EACH(run, tally->runs)
        if (run->pages == full)
            *run = (struct block_run){full_bytes == huge_bytes ? BLOCK_HUGE : BLOCK_FULL, 0,
                                      run->count};
}

bool residency_can_walk(const struct mapping_snapshot *mapping)
{
    return pagemap_can_scan() ||
           mapping->end - mapping->start - mapping->resident <= MOST_ABSENT_BYTES;
}

bool residency_measure(int pagemap, const struct mapping_snapshot *mapping, block_runs *runs)
{
    struct tally tally = {runs, machine_base_page_size(), machine_pmd_size(), 0, 0};
    uint64_t start = align_up(mapping->start, tally.block_size);
    uint64_t end = align_down(mapping->end, tally.block_size);
    uint64_t size = mapping->end - mapping->start;
    if (start >= end)
        return true;

    uint64_t count = (end - start) / tally.block_size;
    if (mapping->huge == end - start) {
        append(runs, BLOCK_HUGE, 0, count);
    } else if (!mapping->resident) {
        append(runs, BLOCK_SMALL, 0, count);
    } else if (!mapping->huge && mapping->resident == size) {
        append(runs, BLOCK_SMALL, tally.block_size / tally.page_size, count);
    } else {
        if (!residency_can_walk(mapping))
            return false;
        tally.block = start;
        if (!pagemap_walk(pagemap, start, end, 0, count_run, &tally))
            return false;
        advance(&tally, end);
        if (mapping->huge && !pagemap_can_scan())
            mark_full_blocks(&tally, mapping->huge);
    }
    return true;
}
