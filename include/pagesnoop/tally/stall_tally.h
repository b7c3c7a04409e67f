// What the timed page faults of a stream come to: the longest, and how much huge pages are to
// blame.
#pragma once

#include "pagesnoop/model/settings.h"
#include "pagesnoop/query/collector.h"

enum stall_cause {
    STALL_HUGE,  // it brought a huge page in
    STALL_SPLIT, // it took one apart, as a write after a fork does
    STALL_MAJOR,
    STALL_BASE,
    STALL_UNSIZED,
    STALL_CAUSE_COUNT
};

// Stalls of any length, and then those over 50 us and over 1 ms.
enum {
    STALL_GRADES = 3,
    LONGEST_STALLS = 5
};

struct stall_sum {
    uint64_t count, time, longest;
};

struct stall_tally {
    struct tally tally;
    const struct catalog *catalog;
    struct settings settings;
    struct stall_sum sums[STALL_GRADES][STALL_CAUSE_COUNT];
    struct sample longest[LONGEST_STALLS]; // the first is the longest; the unused have no period
    uint64_t untimed;
};

// Joins the collector's stream, and must not move afterwards. It knows the kernel's settings only
// if the collector asks for snapshots.
void stall_tally_init(struct stall_tally *stalls, struct collector *collector);
// All zeros needs none, but may have it.
void stall_tally_deinit(struct stall_tally *stalls);

// These give text to free, or NULL if there is nothing to say.

// Whether huge pages cause the longest stalls.
char *stall_tally_verdict(const struct stall_tally *stalls);
// What would help, if they do.
char *stall_tally_cure(const struct stall_tally *stalls);
// The kernel's settings and counters that bear on it.
char *stall_tally_circumstances(const struct stall_tally *stalls);
// What huge pages cost in faults, as a clause.
char *stall_tally_describe(const struct stall_tally *stalls);

void stall_tally_summarize(const struct stall_tally *stalls, struct table *table);
