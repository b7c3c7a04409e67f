// What the header page of a counting event offers to user space.
#pragma once

#include "pagesnoop/perf/pmu.h"

struct counter_page {
    bool user_reads;        // the counter can be read without a system call
    unsigned counter_width; // in bits; 0 if there is no hardware counter
    bool clock_conversion;  // the page converts the cycle counter to perf's time
};

// Whether the PMU counts only a thing that must be named first, like a tracepoint.
bool pmu_needs_subject(const struct pmu *pmu);
// Opens one of the PMU's events without starting it, and maps its header page and no data page.
MUST_CHECK struct error *counter_page_probe(const struct pmu *pmu, struct counter_page *page);
