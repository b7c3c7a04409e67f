// What a stream's snapshots say of the machine and its processes: the latest word on each address.
// All zeros is empty.
#pragma once

#include "pagesnoop/base/map.h"
#include "pagesnoop/model/resident_sum.h"
#include "pagesnoop/model/settings.h"

// An address range, with the mapping there or with what backs each of its blocks.
struct snapshot_range {
    uint64_t start, end;
    const struct mapping_snapshot *mapping;
    enum block_state state;
    uint64_t pages; // as in struct block_run
};

// In address order, without overlaps.
typedef VECTOR(struct snapshot_range) snapshot_ranges;

struct process_snapshots {
    struct process_snapshot *snapshot;
    snapshot_ranges mappings, blocks;
};

// What mappings take up of one block.
struct block_part {
    uint64_t start, end;
    uint64_t bytes; // less than the distance between them, where small mappings leave gaps
};

struct sampled_mapping;

// Says what a huge page would add in a process that still runs; otherwise gives `recorded` back.
struct live_prices {
    struct optional (*look)(struct live_prices *live, const struct sampled_mapping *sampled,
                            struct block_part part, struct optional recorded);
};

struct snapshot_index {
    uint64_t base_page_size, pmd_size; // from the header; 0 if they make no sense
    bool is_of_code;                   // likewise
    struct settings settings;
    struct map processes; // id to struct process_snapshots
    VECTOR(struct mapping_snapshot *) kept;
    struct resident_sum resident;
    struct live_prices *live_prices; // or NULL
};

void snapshot_index_deinit(struct snapshot_index *snapshots);
// Keeps what it needs of the header and of snapshot facts, and ignores the rest.
void snapshot_index_add(struct snapshot_index *snapshots, enum fact_kind kind, const void *fact);
// The same, as a visitor of facts.
void snapshot_index_visit(enum fact_kind kind, void *fact, void *snapshots);

// NULL for a process that no snapshot describes.
const struct process_snapshots *snapshot_index_process(const struct snapshot_index *snapshots,
                                                       uint64_t process);

// The ranges that overlap a range lie from the result up to `*after`.
const struct snapshot_range *snapshot_ranges_within(const snapshot_ranges *ranges, uint64_t start,
                                                    uint64_t end,
                                                    const struct snapshot_range **after);
// NULL if no range holds the address.
const struct snapshot_range *snapshot_range_at(const snapshot_ranges *ranges, uint64_t address);

// The bytes that become resident if the blocks of an aligned range that are in use, or with
// `unused_too` all of them, are made huge. Unknown if some block is not described.
struct optional snapshot_index_holes(const struct snapshot_index *snapshots, uint64_t process,
                                     uint64_t start, uint64_t end, bool unused_too);
