// The size of the physical allocation behind a page, from /proc/kpageflags, which needs root.
#pragma once

#include "pagesnoop/base/util.h"

#define PAGE_FLAG(bit) (UINT64_C(1) << (bit))

struct folio_reader {
    int fd;                // -1 without the privilege
    uint64_t first, count; // the frames of the last large folio found
};

void folio_reader_init(struct folio_reader *reader);
void folio_reader_deinit(struct folio_reader *reader);
// Folios split and are freed: call this whenever time has passed.
void folio_reader_forget(struct folio_reader *reader);
// Its KPF_ flags.
uint64_t frame_flags(const struct folio_reader *reader, uint64_t frame);
// The number of base pages in the folio that holds this frame, or 0 if unknown.
uint64_t folio_pages(struct folio_reader *reader, uint64_t frame);
