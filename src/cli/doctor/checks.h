// The checks of `pagesnoop doctor`. Each appends rows of check, status, detail and fix.
#pragma once

#include "pagesnoop/query/table.h"
#include "pagesnoop/source/source.h"

enum finding {
    FINDING_INFO,
    FINDING_OK,
    FINDING_LIMITED,
    FINDING_USABLE,
    FINDING_UNUSABLE,
    FINDING_PASSED,
    FINDING_FAILED,
    FINDING_COUNT
};

void doctor_add_columns(struct table *table);
// The strings are copied. `fix` may be NULL.
void doctor_add(struct table *table, const char *check, enum finding finding, const char *detail,
                const char *fix);

// Returns a bit for each usable source, by its place in `sources`. Sets `chosen` to the one that
// auto takes, or to NULL.
unsigned doctor_check_sources(struct table *table, const struct source **chosen);
void doctor_check_access(struct table *table);
void doctor_check_pmus(struct table *table);

void doctor_check_machine(struct table *table);
void doctor_check_memory(struct table *table);
void doctor_check_text(struct table *table);
void doctor_check_cgroups(struct table *table);

// Samples a workload with known answers. Returns whether the source got them right.
bool doctor_selftest(struct table *table, const struct source *source);
