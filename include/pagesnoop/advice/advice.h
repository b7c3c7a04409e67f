// Which ranges deserve huge pages, at what price, and which huge pages sit idle.
#pragma once

#include "pagesnoop/advice/cold_pages.h"
#include "pagesnoop/advice/waste.h"
#include "pagesnoop/query/table.h"

#define AUTO_ADVICE AUTO(advice_deinit)

enum {
    LEAST_SAMPLES_TO_ADVISE = 500
};

enum verdict {
    VERDICT_PROMOTE,
    VERDICT_NOTHING_TO_GAIN,
    VERDICT_OVER_BUDGET,   // the budget holds no block
    VERDICT_TOO_FEW,       // samples
    VERDICT_UNLOCATED,     // too many accesses have no address, or went unsampled
    VERDICT_UNSIZED,       // too many addresses have no page size
    VERDICT_FIRST_TOUCHES, // faults: there are ranges and reasons, but no ranking
    VERDICT_COUNT
};

extern const char *const verdict_names[VERDICT_COUNT];

// Whether the samples were good enough to tell hot memory from cold.
static inline bool verdict_is_ranked(enum verdict verdict)
{
    return verdict <= VERDICT_OVER_BUDGET;
}

static inline struct optional optional_sum(struct optional a, struct optional b)
{
    return a.known && b.known ? optional_of(a.value + b.value) : (struct optional){0};
}

struct advice_options {
    uint64_t budget;  // the most bytes of ranges; 0 takes all that earn their size
    bool to_collapse; // ranges that cannot be collapsed do not use up the budget
    bool to_undo;     // and those that could not be split again count as such
    // Optional, for the commands that the advice ends in, as words of a shell: the options that
    // name a target that was sampled live, or the command that was run.
    const char *target, *command;
    // Optional: whether the process with this id is running on this machine now.
    bool (*still_runs)(const struct catalog *catalog, uint64_t process);
};

// Adjoining blocks of one sampled mapping.
struct advised_range {
    const struct sampled_mapping *sampled;
    uint64_t start, end;
    uint64_t bytes; // less than the distance between them, where small mappings leave gaps
    unsigned reasons;
    bool collapsible;
    bool is_bridged; // it takes in blocks that were not chosen, so luck had no say in it
    // Weights to expect of another run:
    double weight, small_weight;
    double merit;          // of its best block
    struct optional extra; // bytes
    uint64_t trial_budget; // the size of all the collapsible ranges of its process
};

// The best `bytes` of all candidates.
struct curve_point {
    uint64_t bytes;
    double small_weight;
    struct optional extra;
};

// It borrows from what it was made of. All zeros can be deinitialised.
struct advice {
    const struct catalog *catalog;
    const struct snapshot_index *snapshots;
    const struct event_heat *heat; // NULL if nothing was sampled
    struct advice_options options;
    bool is_of_window; // and not of all that was sampled
    struct sampled_mappings sampled_mappings;

    enum verdict verdict;
    VECTOR(struct advised_range) ranges; // the most sampled first
    struct map merits; // (sampled mapping, a chosen block's address) to the weight of its misses
    VECTOR(struct curve_point) curve;
    struct curve_point chosen; // the sum of the ranges that the budget is for
    uint64_t pooled_bytes;     // of those, blocks that were chosen for their neighbourhood
    uint64_t bridged_bytes;    // and blocks that only make a shared object one range
    cold_list cold;
    struct waste waste;

    // Of the processes that snapshots describe; 0 if there are none.
    uint64_t resident, page_tables;
    struct cell unexamined; // the percentage of the addressed samples that other processes took
};

void advice_init(struct advice *advice, struct heat *heat, const struct catalog *catalog,
                 const struct snapshot_index *snapshots, const struct advice_options *options);
void advice_deinit(struct advice *advice);

// The whole blocks of a range from `start` to `end`, with their own figures.
struct advised_range advised_range_part(const struct advised_range *range, uint64_t start,
                                        uint64_t end);

// The share of the target's CPU time that samples of this weight stand for. Empty unless the
// samples measure time.
struct cell advice_time_share(const struct advice *advice, double weight);

// The same for the accesses that count in no range, though they may lie in one.
struct cell advice_unplaced_share(const struct advice *advice);

enum advice_column {
    ADVICE_ACTION,
    ADVICE_PID,
    ADVICE_MAPPING,
    ADVICE_START,
    ADVICE_END,
    ADVICE_PERCENT,
    ADVICE_EXTRA_BYTES,
    ADVICE_REASON,
    ADVICE_FIX,
    ADVICE_COLUMN_COUNT
};

// For CSV and JSON: the columns, a row for each range and cold mapping, and the summary.
void advice_tabulate(const struct advice *advice, struct table *table);
// The parts of that, for a command with rows of its own. The row is valid until the next is added.
void advice_add_columns(struct table *table);
struct cell *advice_add_row(const struct advice *advice, const struct advised_range *range,
                            struct table *table);
void advice_summarize(const struct advice *advice, struct table *table);
