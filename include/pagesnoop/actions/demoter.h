// Gives back the zero filling of running processes.
#pragma once

#include "pagesnoop/actions/survey.h"
#include "pagesnoop/advice/demotion.h"
#include "pagesnoop/capture/capture.h"

// Set `demotion.dry_run`; the rest starts as zeros. It must not move afterwards.
struct demote_run {
    struct survey survey;
    struct demotion demotion;
};

void demote_run_deinit(struct demote_run *run);
// `pids` are the target's processes, as survey_add takes them. After an error nothing has been
// changed.
MUST_CHECK struct error *demote(struct target *target, const pid_vector *pids, size_t named,
                                const struct listener *listener, struct demote_run *run);
// An error if blocks failed and none was split.
MUST_CHECK struct error *demotion_judge(const struct demotion *demotion);
