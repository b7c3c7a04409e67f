// Finds the base pages of zeros inside transparent huge pages, by reading a sample of them. It
// faults nothing in, copies nothing that a fork shares, and keeps none of the bytes.
#pragma once

#include "pagesnoop/pages/folios.h"
#include "pagesnoop/pages/residency.h"

struct zero_reader {
    int pagemap; // borrowed
    int contents;
    struct folio_reader folios;
    char *page;
};

void zero_reader_init(struct zero_reader *reader, pid_t tid, int pagemap);
void zero_reader_deinit(struct zero_reader *reader);

// Whether a resident base page holds only zeros. Unknown if it is absent, or not ours to read.
struct optional page_is_zeros(struct zero_reader *reader, uint64_t address);

// Sets the mapping's `zero_bytes` and `is_cleared` from at most about so many pages. `runs` are
// those of residency_measure.
void zeros_measure(struct zero_reader *reader, struct mapping_snapshot *mapping,
                   const block_runs *runs, uint64_t most_reads);
