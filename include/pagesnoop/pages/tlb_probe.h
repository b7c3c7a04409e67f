// Whether a huge page gets a large TLB entry. In a virtual machine an entry is only as large as the
// smaller of the guest's page and the host's.
#pragma once

enum tlb_entry {
    TLB_ENTRY_UNKNOWN,
    TLB_ENTRY_LARGE,
    TLB_ENTRY_SMALL,
};

// Nanoseconds for a load, in a chain of cache lines that fits the first-level cache.
struct tlb_timing {
    double packed;     // the lines lie side by side, so the first-level TLB holds them
    double base, huge; // each lies on a base page of its own, or as far apart in one huge page
};

// Takes some 20 ms on memory of our own. All zeros if no huge page can be had.
struct tlb_timing tlb_measure(void);
enum tlb_entry tlb_judge(struct tlb_timing timing);
