// Forgetting the ids that a stream has retired, so that a sink's memory follows what is alive at
// one time. It happens in sweeps. In each, the consumers fold what they hold for ended ids into
// their sums, and keep the few that they will still show.
#pragma once

#include "pagesnoop/model/catalog.h"

// All zeros has nothing retired.
struct sweep {
    struct catalog *catalog; // set by sweep_begin
    struct map retired;      // (kind, id) to its state
    uint64_t kinds;          // a bit for each that has had a retirement
    size_t due_at;           // a count of `retired`
    size_t work; // consumers add how many items they went through, which spaces the sweeps out
};

void sweep_deinit(struct sweep *sweep);
// Returns whether a sweep is due.
bool sweep_retire(struct sweep *sweep, const struct retirement *retired);

void sweep_begin(struct sweep *sweep, struct catalog *catalog);
// Whether no later sample can lead to this id, directly or through another. It stays so in later
// sweeps for as long as the id is kept.
bool sweep_has_ended(const struct sweep *sweep, enum fact_kind kind, uint64_t id);
// The same for a space of query/memory_space.h.
bool sweep_space_has_ended(const struct sweep *sweep, uint64_t space);
// Leaves the id, which may be 0, and those that it refers to in the catalog until the next sweep.
void sweep_keep(struct sweep *sweep, enum fact_kind kind, uint64_t id);
// Forgets the rest.
void sweep_end(struct sweep *sweep);
