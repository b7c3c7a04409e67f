#include "pagesnoop/pages/tlb_probe.h"

#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/map.h"
#include "pagesnoop/host/machine.h"
#include "pagesnoop/pages/collapse.h"

#include <math.h>

enum {
    LINES = 320, // more pages than any first-level TLB holds
    LOADS = 20000,
    ROUNDS = 60
};

// Each line has another place in its page, so that all sets of the cache are used.
static void **line_at(char *memory, size_t stride, size_t index)
{
    return (void **)(memory + index * stride + index * machine_cacheline_size() % stride);
}

// In an order that no prefetcher follows.
static void *link_lines(char *memory, size_t stride)
{
    size_t next[LINES];
    for (size_t i = 0; i < LINES; i++) {
        size_t other = i ? hash_u64(i) % i : 0;
        next[i] = i ? next[other] : 0;
        next[other] = i;
    }
    for (size_t i = 0; i < LINES; i++)
        *line_at(memory, stride, i) = line_at(memory, stride, next[i]);
    return memory;
}

static double time_chain(void *link)
{
    uint64_t start = clock_now();
    for (int i = 0; i < LOADS; i++)
        link = *(void *volatile *)link;
    return (double)(clock_now() - start) / LOADS;
}

struct tlb_timing tlb_measure(void)
{
    size_t page = machine_base_page_size(), size = page * 2 * LINES;
    char *base = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (base == MAP_FAILED)
        return (struct tlb_timing){0};
    madvise(base, size, MADV_NOHUGEPAGE);
    char *huge = own_huge_page_create(-1);
    double best[] = {0, 0, 0};
    if (huge) {
        void *chains[] = {link_lines(base + size / 2, machine_cacheline_size()),
                          link_lines(base, page), link_lines(huge, page)};
        // Whatever else runs can only add time.
        for (int round = 0; round < ROUNDS; round++)
            for (size_t i = 0; i < ARRAY_SIZE(chains); i++)
                best[i] = fmin(round ? best[i] : INFINITY, time_chain(chains[i]));
    }
    own_huge_page_destroy(huge);
    munmap(base, size);
    return (struct tlb_timing){best[0], best[1], best[2]};
}

enum tlb_entry tlb_judge(struct tlb_timing timing)
{
    double miss = timing.base - timing.packed;
    if (miss <= timing.packed / 2)
        return TLB_ENTRY_UNKNOWN;
    double paid = (timing.huge - timing.packed) / miss;
    return fabs(paid) < 0.25       ? TLB_ENTRY_LARGE
           : fabs(paid - 1) < 0.25 ? TLB_ENTRY_SMALL
                                   : TLB_ENTRY_UNKNOWN;
}
