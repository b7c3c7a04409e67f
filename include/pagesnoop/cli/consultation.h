// One stream turned into advice: what `advise` and `promote` have in common.
#pragma once

#include "pagesnoop/analysis/advice.h"
#include "pagesnoop/analysis/collector.h"
#include "pagesnoop/capture/capture.h"
#include "pagesnoop/cli/output.h"

#include <argp.h>

#define AUTO_CONSULTATION AUTO(consultation_deinit)

struct consultation {
    struct collector collector; // its sink takes the stream
    struct sink gatherer;
    struct view *view;
    struct evidence evidence;
    struct heat heat;
    bool repeats; // an earlier one has printed the notes about the source
    bool interrupted;

    // After consultation_conclude:
    struct view_result overview; // by page size, with the summary
    struct advice advice;
};

struct budget_options {
    uint64_t budget, limit;
};

// --budget and --limit. Its input is a zeroed struct budget_options.
extern const struct argp budget_argp;

// It must not move afterwards.
void consultation_init(struct consultation *consultation);
void consultation_deinit(struct consultation *consultation);

// Samples a live target. Prints its errors and returns an exit status.
int consultation_sample(struct consultation *consultation, const struct capture_options *options);
void consultation_conclude(struct consultation *consultation, const struct advice_options *options);
// CSV has no place for a verdict that leaves it without a ranking, so this says it on the side.
void consultation_note_verdict(const struct consultation *consultation);

// Closes the output, discarding it after a failure that has been reported. Returns the exit status.
int consultation_close_output(struct output *output, int status);
