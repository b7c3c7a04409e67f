#include "pagesnoop/pages/residency.h"

#include "pagesnoop/host/machine.h"
#include "pagesnoop/pages/pagemap.h"

// Without PAGEMAP_SCAN every page of a range is read, resident or not.
#define MOST_ABSENT_BYTES (64 * GIB)

struct block_counter {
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
static void advance(struct block_counter *counter, uint64_t address)
{
    uint64_t passed = (address - counter->block) / counter->block_size;
    if (!passed)
        return;
    append(counter->runs, BLOCK_SMALL, counter->pages, 1);
    append(counter->runs, BLOCK_SMALL, 0, passed - 1);
    counter->block += passed * counter->block_size;
    counter->pages = 0;
}

static bool count_run(const struct page_run *run, void *context)
{
    struct block_counter *counter = context;
    for (uint64_t address = run->start; address < run->end && !run->zero;) {
        advance(counter, address);
        uint64_t end = min_u64(run->end, counter->block + counter->block_size);
        if (run->huge) {
            append(counter->runs, BLOCK_HUGE, 0, 1);
            counter->block += counter->block_size;
            counter->pages = 0;
            end = counter->block;
        } else {
            counter->pages += (end - address) / counter->page_size;
        }
        address = end;
    }
    return true;
}

// Without PAGEMAP_SCAN the huge blocks are some of the full ones.
static void mark_full_blocks(const struct block_counter *counter, uint64_t huge_bytes)
{
    uint64_t full = counter->block_size / counter->page_size;
    uint64_t full_bytes = 0;
    VECTOR_FOR_EACH(run, counter->runs)
        full_bytes += run->pages == full ? run->count * counter->block_size : 0;
    VECTOR_FOR_EACH(run, counter->runs)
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
    struct block_counter counter = {runs, machine_base_page_size(), machine_pmd_size(), 0, 0};
    uint64_t start = align_up(mapping->start, counter.block_size);
    uint64_t end = align_down(mapping->end, counter.block_size);
    uint64_t size = mapping->end - mapping->start;
    if (start >= end)
        return true;

    uint64_t count = (end - start) / counter.block_size;
    if (mapping->huge == end - start) {
        append(runs, BLOCK_HUGE, 0, count);
    } else if (!mapping->resident) {
        append(runs, BLOCK_SMALL, 0, count);
    } else if (!mapping->huge && mapping->resident == size) {
        append(runs, BLOCK_SMALL, counter.block_size / counter.page_size, count);
    } else {
        if (!residency_can_walk(mapping))
            return false;
        counter.block = start;
        if (!pagemap_walk(pagemap, start, end, 0, count_run, &counter))
            return false;
        advance(&counter, end);
        if (mapping->huge && !pagemap_can_scan())
            mark_full_blocks(&counter, mapping->huge);
    }
    return true;
}

void residency_take_object(const struct shared_object *object, block_runs *runs)
{
    uint64_t size = machine_pmd_size(), page = machine_base_page_size();
    uint64_t address = align_up(object->start, size);
    block_runs mapped = *runs;
    *runs = (block_runs){0};
    VECTOR_FOR_EACH(run, &mapped) {
        for (uint64_t i = 0; i < run->count; i++, address += size) {
            bool has_gaps = run->state == BLOCK_SMALL && run->pages < size / page;
            uint64_t held =
                has_gaps ? shared_object_resident(object, address, address + size).value : 0;
            append(runs, run->state, max_u64(run->pages, held / page), 1);
        }
    }
    VECTOR_FREE(&mapped);
}
