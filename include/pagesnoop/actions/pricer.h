// Prices the blocks of processes that still run, by looking at each.
#pragma once

#include "pagesnoop/advice/snapshot_index.h"
#include "pagesnoop/model/catalog.h"

// All zeros can be deinitialised.
struct pricer {
    struct live_prices live;
    const struct catalog *catalog;
    struct map examiners; // by process id; NULL for one that has gone
    struct map prices;    // (process id, address) to bytes plus 1, as they were first seen
};

void pricer_init(struct pricer *pricer, const struct catalog *catalog);
void pricer_deinit(struct pricer *pricer);
// Lets go of the processes. The prices that were asked for stay.
void pricer_close(struct pricer *pricer);
// By its pid and name, on the machine that recorded it.
bool process_still_runs(const struct catalog *catalog, uint64_t id);
