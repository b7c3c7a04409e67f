// The headers by which glibc's malloc, musl's and Python's show in their memory.
#include "pagesnoop/runtime/recognition.h"

#include "pagesnoop/host/machine.h"
#include "runtime/descriptors.h"

enum {
    MOST_PROBES = 512,
    ENOUGH_POOLS = 8,
    MOST_MISSES = 64, // pages that start no group, before none is looked for
    CHUNK_IS_MMAPPED = 2,
    CHUNK_HEADER = 16,
    // musl keeps the records of its groups apart, in pages of their own.
    MUSL_PAGE = 4096,
    MUSL_PAGE_HEADER = 24,
    MUSL_RECORD = 40,
    MUSL_MOST_SLOTS = 32,
};

#define ARENA_ALIGNMENT (64 * MIB)
#define POOL_SIZE (16 * KIB)
#define PYTHON_ARENA MIB

// A thread arena's heap starts with its arena, the heap before it, its size and its writable size.
static bool is_arena(uint64_t address, const uint64_t words[4], uint64_t page)
{
    return address % ARENA_ALIGNMENT == 0 && words[0] && words[1] % ARENA_ALIGNMENT == 0 &&
           words[2] && words[2] <= words[3] && words[3] <= ARENA_ALIGNMENT && words[3] % page == 0;
}

// The size of the mapped chunk that starts here, or 0. From 2.43 it leaves the header out.
static uint64_t chunk_size(const uint64_t words[2], uint64_t page, uint64_t room)
{
    uint64_t size = words[1] - CHUNK_IS_MMAPPED;
    size += size % page ? CHUNK_HEADER : 0;
    return !words[0] && size % page == 0 && size <= room ? size : 0;
}

// The size of musl's group of slots that starts here, or 0. It and its record point to each other.
static uint64_t group_size(uint64_t address, const uint64_t words[2], page_head_reader *read_head,
                           void *context)
{
    uint64_t at = words[0], record[6];
    if (at % MUSL_PAGE % MUSL_RECORD != MUSL_PAGE_HEADER || (uint32_t)words[1] >= MUSL_MOST_SLOTS ||
        !read_head(context, &at, record) || record[2] != address)
        return 0;
    return (record[4] >> 12) * MUSL_PAGE;
}

// A pool of Python's starts with its size class, and the offset at which its last block can start.
static bool is_python_pool(const uint64_t words[6])
{
    uint64_t block = 16 * ((words[4] >> 32) + 1), pool = (words[5] >> 32) + block;
    return block <= 512 && (pool == 4 * KIB || pool == POOL_SIZE);
}

// Where pools go on after this one: far ahead if they are there too, so that few probes pass many.
static uint64_t after_pool(uint64_t address, uint64_t end, page_head_reader *read_head,
                           void *context)
{
    uint64_t words[6];
    for (uint64_t step = PYTHON_ARENA; step > POOL_SIZE; step /= 8) {
        uint64_t ahead = address + step;
        if (ahead < end && read_head(context, &ahead, words) && ahead == address + step &&
            is_python_pool(words))
            return ahead;
    }
    return align_down(address, POOL_SIZE) + POOL_SIZE;
}

// Neighbouring mappings merge, so one can hold both, and other memory. It goes to whichever has
// most.
enum heap_layout heap_layout_find(uint64_t start, uint64_t end, page_head_reader *read_head,
                                  void *context)
{
    uint64_t page = machine_base_page_size();
    uint64_t address = start, in_chunks = 0, in_pools = 0, in_groups = 0, words[6];
    unsigned probes = 0, chunks = 0, pools = 0, groups = 0;
    for (; probes < MOST_PROBES && address < end && read_head(context, &address, words); probes++) {
        uint64_t size = chunk_size(words, page, end - address);
        // A thread's heap can merge with the large chunks below it, and then be the smaller part.
        if (is_arena(address, words, page) && in_chunks < (end - start) / 2)
            return LAYOUT_MALLOC_ARENA;
        if (size) {
            chunks++;
            in_chunks += size;
        } else if (is_python_pool(words)) {
            size = after_pool(address, end, read_head, context) - address;
            pools++;
            in_pools += size;
        } else if (probes - groups < MOST_MISSES) {
            size = min_u64(group_size(address, words, read_head, context), end - address);
            groups += !!size;
            in_groups += size;
        }
        address += size ?: page;
    }
    if (in_chunks > in_pools && (in_chunks >= (end - start) / 2 || chunks >= MOST_PROBES / 2))
        return LAYOUT_MALLOC;
    if (pools >= ENOUGH_POOLS)
        return in_chunks > in_pools ? LAYOUT_MALLOC : LAYOUT_PYTHON;
    if (groups && (in_groups >= (end - start) / 2 || groups >= MOST_PROBES / 2))
        return LAYOUT_MUSL;
    return probes ? LAYOUT_OTHER : LAYOUT_UNKNOWN;
}

void runtimes_add_layout(struct buffer *words, enum heap_layout layout)
{
    if (layout == LAYOUT_MALLOC_ARENA || layout == LAYOUT_PYTHON)
        words_add(words, layout == LAYOUT_PYTHON ? HAS_POOLS : HAS_ARENAS);
}
