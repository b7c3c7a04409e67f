// What a trial found.
#pragma once

#include "pagesnoop/query/table.h"
#include "pagesnoop/trial/restoration.h"
#include "pagesnoop/trial/speedup.h"

#define AUTO_TRIAL_RESULT AUTO(trial_result_deinit)

enum measure {
    MEASURE_COMMAND,
    MEASURE_INSTRUCTIONS,
    MEASURE_PROFILE,
    MEASURE_WALL_TIME,
    MEASURE_COUNT
};

extern const char *const measure_names[MEASURE_COUNT];

struct variant {
    const char *name;
    round_pairs pairs;
    struct speedup speedup;
    struct cell huge_percent, extra_bytes;
    struct cell wall_time, peak_bytes; // medians, of a command's runs
    bool changes_nothing;              // so it was not timed
    char *fix;
};

// All zeros is empty.
struct trial_result {
    enum measure measure;
    uint64_t duration;
    bool was_interrupted;
    VECTOR(struct variant) variants;
    VECTOR(char *) cautions; // sentences

    // Of a running process:
    uint64_t range_bytes, omitted_bytes;
    bool started_huge, was_kept;
    struct aftermath aftermath; // unless it was kept
    struct speedup by_profile;  // whatever the measure
    struct cell against_start;  // the rate on switched-back pages, over that on untouched ones
};

void trial_result_deinit(struct trial_result *result);
void trial_caution(struct trial_result *result, const char *format, ...) PRINTF_LIKE(2, 3);
// For CSV and JSON. The table borrows from the result.
void trial_tabulate(const struct trial_result *result, struct table *table);
