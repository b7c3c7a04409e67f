// What became of a block whose page size was to change.
#pragma once

#include <stdbool.h>

enum outcome {
    OUTCOME_PROMOTED,
    NO_OBSTACLE = OUTCOME_PROMOTED,
    OUTCOME_ALREADY_HUGE,
    OUTCOME_DEMOTED,
    OUTCOME_UNVERIFIED,
    OUTCOME_DRY_RUN,
    OUTCOME_SKIPPED,
    OUTCOME_MEMORY_LIMIT,
    OUTCOME_MAX_EXTRA,
    OUTCOME_PRESSURE,
    OUTCOME_IN_USE,
    OUTCOME_SEVERAL_NODES,
    OUTCOME_UNREADABLE,
    OUTCOME_UNSPLITTABLE, // from here to OUTCOME_HOLES, a change could not be undone
    OUTCOME_SHARED_CODE,
    OUTCOME_SHARED,
    OUTCOME_SWAPPED,
    OUTCOME_LAZY,
    OUTCOME_FOLIOS,
    OUTCOME_ZEROS,
    OUTCOME_HOLES,
    OUTCOME_INTERRUPTED,
    OUTCOME_NO_HUGE_PAGE, // this and the rest are failures
    OUTCOME_BUSY,
    OUTCOME_REFUSED,
    OUTCOME_WRITE_PROTECTED, // a refusal whose cause is known
    OUTCOME_NOT_HUGE,
    OUTCOME_LOCKED,
    OUTCOME_HIDDEN,
    OUTCOME_DENIED,
    OUTCOME_GONE,
    OUTCOME_COUNT
};

struct outcome_info {
    const char *name;
    const char *meaning;
};

extern const struct outcome_info outcome_infos[OUTCOME_COUNT];

static inline bool outcome_is_change(enum outcome outcome)
{
    return outcome == OUTCOME_PROMOTED || outcome == OUTCOME_UNVERIFIED;
}
