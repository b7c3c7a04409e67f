// The latest addresses that breakpoints saw at one instruction. They count executions, and a timer
// sample stands for time: this decides whether the one may stand in for the other.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    PROBE_HISTORY_LENGTH = 256,
    FEWEST_PROBES_TO_JUDGE = 32,
};

struct probe_hit {
    uint64_t address, time;
    uint32_t mapping; // its serial
    uint32_t group;   // equal for mappings that need not be told apart
    uint8_t page_shift;
    bool used;
};

// All zeros is empty.
struct probe_history {
    struct probe_hit hits[PROBE_HISTORY_LENGTH];
    uint64_t added;
};

void probe_history_add(struct probe_history *history, struct probe_hit hit);
// These look only within `mapping`, unless it is 0.
// Whether it would hardly matter to the shares of mappings and page sizes which of the hits stall.
bool probe_history_agrees(const struct probe_history *history, uint32_t mapping);
// The oldest unused hit since `time`, which is then used; or NULL.
const struct probe_hit *probe_history_take(struct probe_history *history, uint32_t mapping,
                                           uint64_t time);
size_t probe_history_unused(const struct probe_history *history, uint64_t time);
