// One ring for each CPU, shared by every event on that CPU.
#pragma once

#include "pagesnoop/base/cpu_list.h"
#include "pagesnoop/base/vector.h"
#include "pagesnoop/perf/ring.h"

struct cpu_ring {
    unsigned cpu;
    // An idle event on our own process owns the ring, so no target's exit hangs it up.
    int fd;
    struct ring ring;
};

struct rings {
    VECTOR(struct cpu_ring) all;
    size_t data_pages;
};

// Takes fewer than `data_pages`, a power of two, where locked memory does not allow that many.
MUST_CHECK struct error *rings_init(struct rings *rings, const struct cpu_list *cpus,
                                    size_t data_pages);
void rings_deinit(struct rings *rings);
// Appends the unread records of every ring, and returns the number of bytes.
size_t rings_drain(struct rings *rings, struct buffer *out);
size_t rings_total_size(const struct rings *rings);
