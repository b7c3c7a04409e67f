#include "cli/doctor/checks.h"

enum {
    CHECK,
    STATUS,
    DETAIL,
    FIX
};

static const struct column columns[] = {
    [CHECK] = {.name = "check", .type = CELL_TEXT},
    [STATUS] = {.name = "status", .type = CELL_TEXT},
    [DETAIL] = {.name = "detail", .type = CELL_TEXT, .flags = COLUMN_WRAP},
    [FIX] = {.name = "fix", .type = CELL_TEXT, .flags = COLUMN_HIDDEN},
};

void doctor_add_columns(struct table *table)
{
    table_add_columns(table, columns, ARRAY_SIZE(columns));
}

void doctor_add(struct table *table, const char *check, enum finding finding, const char *detail,
                const char *fix)
{
    static const struct {
        const char *word;
        enum tone tone;
    } findings[FINDING_COUNT] = {
        [FINDING_INFO] = {"info", TONE_DIM},          [FINDING_OK] = {"ok", TONE_GOOD},
        [FINDING_LIMITED] = {"limited", TONE_WARN},   [FINDING_USABLE] = {"usable", TONE_GOOD},
        [FINDING_UNUSABLE] = {"unusable", TONE_WARN}, [FINDING_PASSED] = {"passed", TONE_GOOD},
        [FINDING_FAILED] = {"failed", TONE_BAD},
    };
    struct cell *row = table_add_row(table);
    row[CHECK] = cell_text(table_keep(table, check));
    row[STATUS] = cell_text(findings[finding].word);
    row[STATUS].tone = findings[finding].tone;
    row[DETAIL] = cell_text(table_keep(table, detail));
    row[FIX] = cell_text(table_keep(table, fix));
    // Few rows have a fix, so text spends no column on it.
    if (fix)
        row[DETAIL].label = table_printf(table, "%s. Fix: %s", detail, fix);
}
