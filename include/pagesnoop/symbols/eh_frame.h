// Function boundaries from unwind tables, which survive stripping and also cover the PLT.
#pragma once

#include "pagesnoop/base/vector.h"

struct extent {
    uint64_t start, size;
};

// The owner fills in the fields above `scanned`. Either table may be missing.
struct eh_frame {
    // Reads at one of the file's own addresses, and returns the number of bytes read.
    size_t (*read)(const void *context, uint64_t address, void *bytes, size_t size);
    const void *context;
    unsigned pointer_size;
    struct extent header; // .eh_frame_hdr, a sorted index that is searched in place
    struct extent frames; // .eh_frame, scanned once if there is no index

    bool scanned;
    VECTOR(struct extent) functions;
};

void eh_frame_deinit(struct eh_frame *tables);
bool eh_frame_find(struct eh_frame *tables, uint64_t address, struct extent *function);
