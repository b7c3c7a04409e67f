// The reading end of the ring that the kernel writes records to.
#pragma once

#include "pagesnoop/base/buffer.h"
#include "pagesnoop/base/error.h"

#include <linux/perf_event.h>

struct ring {
    struct perf_event_mmap_page *control;
    size_t mapped_size; // 0 for a ring over plain memory
};

// Maps the control page and `data_pages` more, a power of two or 0. Too little locked memory
// gives an error whose errnum is EPERM.
MUST_CHECK struct error *ring_map(struct ring *ring, int fd, size_t data_pages);
// A ring over plain memory whose control page is filled in, for tests and simulations.
void ring_over(struct ring *ring, void *memory);
void ring_unmap(struct ring *ring);

// Appends all unread records to `out` in one piece, and gives their space back to the kernel.
// Returns the number of bytes. The records themselves are not inspected.
size_t ring_drain(struct ring *ring, struct buffer *out);
