// One stream turned into advice: what `advise` and `promote` have in common.
#pragma once

#include "cli/output.h"
#include "pagesnoop/advice/advice.h"
#include "pagesnoop/advice/time_window.h"
#include "pagesnoop/capture/capture.h"
#include "pagesnoop/query/collector.h"

#include "pagesnoop/tally/remarks.h"
#include <argp.h>

#define AUTO_ADVISOR AUTO(advisor_deinit)

struct advisor {
    struct collector collector; // its sink takes the stream
    struct sink gatherer;
    struct view *view;
    struct snapshot_index snapshots;
    struct heat heat;
    struct time_window window;
    struct remarks remarks;
    bool repeats; // an earlier one has printed the notes about the source
    bool interrupted;
    struct capture_result result;

    // After advisor_conclude:
    struct view_result overview; // by page size, with the summary
    struct advice advice;
};

struct budget_options {
    uint64_t budget, limit;
};

MUST_CHECK struct error *parse_budget(const char *text, uint64_t *budget);
// --budget and --limit. Its input is a zeroed struct budget_options.
extern const struct argp budget_argp;

// It must not move afterwards.
void advisor_init(struct advisor *advisor);
// The same for the times that the filter selects. The filter must outlive it.
void advisor_init_within(struct advisor *advisor, const struct filter *filter);
void advisor_deinit(struct advisor *advisor);

// Samples a live target. Prints its errors and returns an exit status.
int advisor_sample(struct advisor *advisor, const struct capture_options *options);
void advisor_conclude(struct advisor *advisor, const struct advice_options *options);
// By its pid and name, on the machine that recorded it.
bool process_still_runs(const struct catalog *catalog, uint64_t id);
// CSV has no place for a verdict that leaves it without a ranking, so this says it on the side.
void advisor_note_verdict(const struct advisor *advisor);

// Closes the output, discarding it after a failure that has been reported. Returns the exit status.
int advisor_close_output(struct output *output, int status);
