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
    MEASURE_CALLS,
    MEASURE_RATE,
    MEASURE_COUNT
};

extern const char *const measure_names[MEASURE_COUNT];

struct variant {
    char *name;
    round_pairs pairs;
    struct speedup speedup;
    struct cell huge_percent, extra_bytes;
    char *fix;

    // By restart:
    const char *not_timed;               // why, as a phrase; or NULL
    bool is_control;                     // of the variant before it
    struct speedup latency, cpu, memory; // ratios to as-is; the second is for each unit of work
    struct cell speed;                   // the load's rate, or runs a second
    struct cell peak_bytes, user_time, system_time, faults; // of one run
    uint64_t pool_bytes,
        pool_total; // the hugetlb pages that it takes, and the pool if it must grow
};

struct suggestion {
    char *lead, *command;
};

// Set the first two; the rest start as zeros.
struct trial_result {
    char *const *typed;   // the words after "trial", ended by NULL
    char *const *command; // where COMMAND starts among them, or NULL

    enum measure measure;
    uint64_t duration;
    bool was_interrupted;
    VECTOR(struct variant) variants;
    VECTOR(char *) cautions; // sentences
    VECTOR(struct suggestion) suggestions;

    // By restart:
    bool is_of_server;
    const char *runtime_caution; // against huge pages, or NULL
    char *pool_command;          // that the best variant needs first, or NULL

    // Of a running process:
    uint64_t range_bytes, omitted_bytes;
    double own_cost; // the share of its speed that the trial may have taken from the target
    bool started_huge, was_kept;
    struct aftermath aftermath; // unless it was kept
    struct speedup by_profile;  // whatever the measure
    struct cell against_start;  // the rate on switched-back pages, over that on untouched ones
};

void trial_result_deinit(struct trial_result *result);
void trial_caution(struct trial_result *result, const char *format, ...) PRINTF_LIKE(2, 3);
// The trial's own command line with one more option, which replaces any of its name. Free it.
char *trial_line(const struct trial_result *result, const char *option);
// Adds that line as a next step.
void trial_suggest(struct trial_result *result, const char *option, const char *lead_format, ...)
    PRINTF_LIKE(3, 4);
// The same for a trial `factor` times as long, unless that is 0. `runs` is as the user gave it.
void trial_suggest_longer(struct trial_result *result, double factor, uint64_t runs);
// The fastest of the variants that are faster, or NULL.
const struct variant *trial_best(const struct trial_result *result);
// For CSV and JSON. The table borrows from the result.
void trial_tabulate(const struct trial_result *result, struct table *table);
