// One stream turned into advice: what `advise`, `promote` and `trial` have in common.
#pragma once

#include "pagesnoop/actions/pricer.h"
#include "pagesnoop/actions/session.h"
#include "pagesnoop/actions/survey.h"
#include "pagesnoop/advice/advice.h"
#include "pagesnoop/advice/time_window.h"
#include "pagesnoop/query/collector.h"
#include "pagesnoop/tally/remarks.h"

#define AUTO_ADVISOR AUTO(advisor_deinit)

struct advisor {
    struct collector collector; // its sink takes the stream
    struct tally gatherer;
    struct view *view;
    struct snapshot_index snapshots;
    struct heat heat;
    struct time_window window;
    struct remarks remarks;
    struct pricer pricer;

    // After advisor_sample, as in a session:
    int command_errno;
    bool interrupted;
    struct capture_result result;

    // After advisor_conclude:
    struct view_result overview; // by page size, with the summary
    struct advice advice;
    struct survey survey; // for advisor_find_waste
};

// It must not move afterwards.
void advisor_init(struct advisor *advisor);
// The same for the times that the filter selects. The filter must outlive it.
void advisor_init_within(struct advisor *advisor, const struct filter *filter);
void advisor_deinit(struct advisor *advisor);

MUST_CHECK struct error *advisor_sample(struct advisor *advisor,
                                        const struct session_options *options);
// The same, but it goes on past the duration while that promises enough samples for a ranking.
MUST_CHECK struct error *advisor_survey(struct advisor *advisor,
                                        const struct session_options *options);
void advisor_conclude(struct advisor *advisor, const struct advice_options *options);
// Afterwards, for a live target. Only sampled processes have snapshots, and idle ones waste too.
void advisor_find_waste(struct advisor *advisor, const struct target *target);
