// What became of a block that was to be promoted.
#pragma once

enum outcome {
    OUTCOME_PROMOTED,
    OUTCOME_ALREADY_HUGE,
    OUTCOME_UNVERIFIED,
    OUTCOME_DRY_RUN,
    OUTCOME_SKIPPED,
    OUTCOME_MEMORY_LIMIT,
    OUTCOME_INTERRUPTED,
    OUTCOME_NO_HUGE_PAGE, // this and the rest are failures
    OUTCOME_BUSY,
    OUTCOME_REFUSED,
    OUTCOME_WRITE_PROTECTED, // a refusal whose cause is known
    OUTCOME_NOT_HUGE,
    OUTCOME_DENIED,
    OUTCOME_GONE,
    OUTCOME_COUNT
};

struct outcome_info {
    const char *name;
    const char *meaning;
};

extern const struct outcome_info outcome_infos[OUTCOME_COUNT];
