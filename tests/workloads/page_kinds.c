// page_kinds ACTION SECONDS KIND...: maps and touches four pages of each kind, on any architecture,
// and prints "KIND START-END" for each and then "ready". It then repeats ACTION for that much CPU
// time.
//   ACTION  sweep: write over all of the memory;  refault: drop it and touch it again
//   KIND    base;  thp;  split: thp, then mapped by base pages;  half-split: its second half;
//           hugetlb-KILOBYTES;  mthp-KILOBYTES: advised, in a mapping too small for thp
#include <err.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum {
    PAGES = 4,
    MOST_REGIONS = 8
};

struct region {
    char *start;
    size_t page_size;
};

static size_t base_size(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

// What one page of 8-byte entries maps.
static size_t pmd_size(void)
{
    return base_size() / 8 * base_size();
}

static void touch(const struct region *region)
{
    for (size_t i = 0; i < PAGES; i++)
        ((volatile char *)region->start)[i * region->page_size] = 1;
}

// Inaccessible memory on both sides keeps it a mapping of its own.
static struct region map_region(size_t page_size, int flags, int advice)
{
    size_t size = PAGES * page_size;
    flags |= MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
    char *room = mmap(NULL, size + 2 * page_size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct region region = {room + page_size - (uintptr_t)room % page_size, page_size};
    if (room == MAP_FAILED ||
        mmap(region.start, size, PROT_READ | PROT_WRITE, flags, -1, 0) == MAP_FAILED ||
        madvise(region.start, size, advice))
        err(1, "cannot map pages of %zu bytes", page_size);
    touch(&region);
    return region;
}

// Splits the last `count` pages. Protecting part of a huge page splits its mapping but not its
// folio. The advice keeps khugepaged from undoing that.
static struct region split(struct region region, size_t count)
{
    size_t size = PAGES * region.page_size;
    int failed = madvise(region.start, size, MADV_NOHUGEPAGE);
    for (size_t i = PAGES - count; i < PAGES; i++)
        failed |= mprotect(region.start + i * region.page_size, base_size(), PROT_READ);
    if (failed || mprotect(region.start, size, PROT_READ | PROT_WRITE))
        err(1, "cannot split");
    return region;
}

static struct region make_region(const char *kind)
{
    const char *dash = strchr(kind, '-');
    size_t size = dash ? strtoul(dash + 1, NULL, 10) << 10 : 0;
    if (!strcmp(kind, "base"))
        return map_region(base_size(), 0, MADV_NOHUGEPAGE);
    if (!strcmp(kind, "thp"))
        return map_region(pmd_size(), 0, MADV_HUGEPAGE);
    if (!strcmp(kind, "split"))
        return split(map_region(pmd_size(), 0, MADV_HUGEPAGE), PAGES);
    if (!strcmp(kind, "half-split"))
        return split(map_region(pmd_size(), 0, MADV_HUGEPAGE), PAGES / 2);
    if (size && !strncmp(kind, "mthp-", 5))
        return map_region(size, 0, MADV_HUGEPAGE);
    if (size && !strncmp(kind, "hugetlb-", 8))
        return map_region(size, MAP_HUGETLB | __builtin_ctzl(size) << MAP_HUGE_SHIFT, MADV_NORMAL);
    errx(2, "unknown kind %s", kind);
}

static void sweep(const struct region *region)
{
    char *at = region->start;
    size_t count = PAGES * region->page_size;
#ifdef __x86_64__
    // The one access that emulators interrupt in place.
    __asm__ volatile("rep stosb" : "+D"(at), "+c"(count) : "a"(1) : "memory");
#else
    memset(at, 1, count);
#endif
}

static void refault(const struct region *region)
{
    if (madvise(region->start, PAGES * region->page_size, MADV_DONTNEED))
        err(1, "madvise");
    touch(region);
}

int main(int argc, char **argv)
{
    int count = argc - 3;
    if (count < 1 || count > MOST_REGIONS)
        errx(2, "usage: page_kinds sweep|refault SECONDS KIND...");
    struct region regions[MOST_REGIONS];
    for (int i = 0; i < count; i++) {
        regions[i] = make_region(argv[3 + i]);
        char *start = regions[i].start;
        printf("%s %p-%p\n", argv[3 + i], start, start + PAGES * regions[i].page_size);
    }
    puts("ready");
    fflush(stdout);

    void (*action)(const struct region *) = strcmp(argv[1], "sweep") == 0 ? sweep : refault;
    // Equal time for each region, whatever its size.
    clock_t turn = CLOCKS_PER_SEC / 20, end = clock() + strtod(argv[2], NULL) * CLOCKS_PER_SEC;
    while (clock() < end)
        for (int i = 0; i < count; i++)
            for (clock_t next = clock() + turn; clock() < next;)
                action(&regions[i]);
    return 0;
}
