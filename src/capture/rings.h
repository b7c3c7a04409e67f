// A set of rings has one for each CPU, which the events on that CPU share. At a thread's exit the
// kernel wakes every event that shares a ring with it, so many threads get several sets.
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
    VECTOR(struct cpu_ring) all; // set after set
    struct cpu_list cpus;
    size_t set_size;
    bool is_full;             // no further set can be had
    _Atomic uint64_t full_at; // when one was last emptied that may have overflowed, or 0
    size_t data_pages;
};

// Takes fewer than `data_pages`, a power of two, where locked memory does not allow that many.
MUST_CHECK struct error *rings_init(struct rings *rings, const struct cpu_list *cpus,
                                    size_t data_pages);
void rings_deinit(struct rings *rings);
// The first ring of the set for the thread with this number, counted from 0. It may add a set.
const struct cpu_ring *rings_of_thread(struct rings *rings, size_t thread);
// Appends the unread records of every ring, and returns the number of bytes.
size_t rings_drain(struct rings *rings, struct buffer *out);
size_t rings_total_size(const struct rings *rings);
