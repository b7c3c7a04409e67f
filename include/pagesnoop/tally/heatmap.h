// Samples counted by address, time and page size, in a bounded number of cells. Detail is given up
// as samples arrive, but no sample is: the cells always add up to what was added.
#pragma once

#include "pagesnoop/model/catalog.h"
#include "pagesnoop/model/sample.h"
#include "pagesnoop/query/sweep.h"

enum {
    HEAT_COLUMNS = 256
};

// The row of samples that have no address, and the only row of a HEAT_REST band.
#define HEAT_NO_ROW UINT64_MAX

enum heat_band_kind {
    HEAT_MAPPING,  // a private mapping
    HEAT_SHARED,   // a shared object, whichever process mapped it; positions are offsets
    HEAT_UNMAPPED, // one process's addresses in no known mapping
    HEAT_REST,     // the bands that were too cold to keep apart
};

// One event's samples in one stretch of memory.
struct heat_band {
    enum heat_band_kind kind;
    uint64_t event;
    uint64_t mapping; // of a shared object: that of the lowest pid that sampled it
    uint64_t pid;
    uint64_t bias;            // added to a position, it gives the address in that process
    unsigned shift;           // a row spans 1 << shift bytes
    double weight;            // of a HEAT_REST band: that of its whole event
    uint32_t rest;            // the index of its event's HEAT_REST band
    uint32_t folded_into;     // the index of the band that holds its cells: its own, unless folded
    size_t folded;            // how many bands a HEAT_REST band stands for
    uint64_t lowest, highest; // positions
    size_t cells;
};

// A sample that comes late may start a second cell for the same place.
struct heat_cell {
    uint64_t row; // position >> shift
    uint32_t band;
    uint8_t column;
    uint8_t page_shift, page_kind;
    bool kernel;
    uint64_t samples;
    double weight;
};

struct heatmap {
    size_t cell_limit;
    uint64_t start;       // of column 0, in microseconds
    uint64_t column_time; // microseconds
    VECTOR(struct heat_band) bands;
    VECTOR(struct heat_cell) cells;
    struct map band_index, cell_index;
    unsigned indexed_column;
};

// `start` is the earliest time of interest, in microseconds.
void heatmap_init(struct heatmap *heatmap, uint64_t start, size_t cell_limit);
void heatmap_deinit(struct heatmap *heatmap);

#define HEATMAP_SAMPLE_COLUMNS                                                           \
    (SAMPLE_BIT(SAMPLE_TIME) | SAMPLE_BIT(SAMPLE_EVENT) | SAMPLE_BIT(SAMPLE_PERIOD) |    \
     SAMPLE_BIT(SAMPLE_THREAD) | SAMPLE_BIT(SAMPLE_ADDRESS) | SAMPLE_BIT(SAMPLE_CAUSE) | \
     SAMPLE_BIT(SAMPLE_MAPPING) | SAMPLE_BIT(SAMPLE_PAGE_SHIFT) | SAMPLE_BIT(SAMPLE_PAGE_KIND))

// Ignores a sample that has neither an address nor a mapping.
void heatmap_add(struct heatmap *heatmap, const struct catalog *catalog,
                 const struct sample *sample);
// Folds the cold bands that have ended, and keeps the mappings of the others.
void heatmap_sweep(struct heatmap *heatmap, struct sweep *sweep);

// Shrinks to the limits, and sorts the cells by band, row and column. It may be called again
// with lower limits, but nothing may be added afterwards.
void heatmap_finish(struct heatmap *heatmap, size_t band_limit, size_t cell_limit);
