// What a watcher has to tell: the changes since its last report, and how things stand.
#pragma once

#include "pagesnoop/advice/advice.h"
#include "pagesnoop/model/outcome.h"

// Adjoining blocks that fared alike. The texts may be NULL.
struct watch_change {
    bool is_split; // or else a collapse, an obstacle to one, or the loss of a huge page
    enum outcome outcome;
    uint64_t pid, start, end;
    const char *mapping, *label;
    unsigned reasons;
    const char *why, *cure; // for OUTCOME_SKIPPED: a sentence, and a command
    struct cell percent;
    int64_t extra; // bytes
};

// Sizes are bytes.
struct watch_report {
    uint64_t time; // since the start
    bool dry_run, is_last;
    VECTOR(struct watch_change) changes;
    uint64_t promoted, split; // in all
    uint64_t held, added;     // now
    uint64_t budget, max_extra;
    enum verdict verdict; // of the latest ranking
    // Of the samples with a page size: at the first ranking, and at the latest if it still holds.
    struct cell huge_before, huge_now;
};

// Puts the changes in order, the losses first, and makes one of like neighbours.
void watch_report_join(struct watch_report *report);
// For CSV and JSON: the columns, a row for each change, and the summary.
void watch_report_tabulate(const struct watch_report *report, struct table *table);
