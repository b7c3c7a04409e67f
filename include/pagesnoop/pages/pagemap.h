// What a process's page tables hold now, through /proc/PID/pagemap.
#pragma once

#include "pagesnoop/base/util.h"

#include <sys/types.h>

// Returns a descriptor tied to the thread's present address space, or -1 with errno set.
int pagemap_open(pid_t tid);

// Whether the kernel can tell huge leaves from base ones (the PAGEMAP_SCAN ioctl).
bool pagemap_can_scan(void);

// A run of resident pages of one sort.
struct page_run {
    uint64_t start, end;
    bool huge; // mapped by a PMD or by hugetlb; always false where the kernel cannot scan
    bool zero; // the shared zero page; always false where the kernel cannot scan
};

// Visits the resident runs of a page-aligned range in order, until the visitor returns false or
// `most_pages` base pages (0 for no limit) have been seen. False if the process is gone.
bool pagemap_walk(int fd, uint64_t start, uint64_t end, uint64_t most_pages,
                  bool (*visit)(const struct page_run *run, void *context), void *context);

// The resident bytes of a range, counted as far as `most_pages`. Unknown if the process is gone.
struct optional pagemap_resident(int fd, uint64_t start, uint64_t end, uint64_t most_pages);

#define PAGEMAP_PRESENT (UINT64_C(1) << 63)
#define PAGEMAP_SWAPPED (UINT64_C(1) << 62)
#define PAGEMAP_FILE (UINT64_C(1) << 61)
#define PAGEMAP_EXCLUSIVE (UINT64_C(1) << 56)
#define PAGEMAP_FRAME ((UINT64_C(1) << 55) - 1)

// Reads one entry for each base page from `address` on. False if the process is gone.
bool pagemap_read(int fd, uint64_t address, uint64_t *entries, size_t count);

// The physical frame behind an address; 0 if it is absent or we are not privileged.
uint64_t pagemap_frame(int fd, uint64_t address);
