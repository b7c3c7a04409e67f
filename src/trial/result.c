#include "pagesnoop/trial/result.h"

#include "pagesnoop/base/alloc.h"

const char *const measure_names[MEASURE_COUNT] = {"command", "instructions", "profile",
                                                  "wall-time"};

void trial_result_deinit(struct trial_result *result)
{
    VECTOR_FOR_EACH(variant, &result->variants) {
        VECTOR_FREE(&variant->pairs);
        free(variant->fix);
    }
    VECTOR_FREE(&result->variants);
    VECTOR_FREE_ALL(&result->cautions);
}

void trial_caution(struct trial_result *result, const char *format, ...)
{
    VECTOR_PUSH(&result->cautions, FORMAT_ARGUMENTS(format));
}

static struct cell ratio_cell(const struct speedup *speedup, double ratio)
{
    return speedup->known ? cell_real(ratio) : CELL_EMPTY;
}

static void summarize_process(const struct trial_result *result, struct table *table)
{
    const struct speedup *profile = &result->by_profile;
    const struct aftermath *end = &result->aftermath;
    table_summarize(table, "range_bytes", CELL_SIZE, cell_number(result->range_bytes));
    table_summarize(table, "kept", CELL_BOOLEAN, cell_number(result->was_kept));
    table_summarize(table, "unrestored_bytes", CELL_SIZE, cell_number(end->unrestored));
    table_summarize(table, "filled_bytes", CELL_SIZE, cell_number(end->filled));
    table_summarize(table, "profile_speedup", CELL_REAL, ratio_cell(profile, profile->value));
    table_summarize(table, "against_start", CELL_REAL, result->against_start);
    table_summarize(table, "omitted_bytes", CELL_SIZE, cell_number(result->omitted_bytes));
    table_summarize(table, "restored", CELL_BOOLEAN,
                    cell_number(!result->was_kept && aftermath_is_clean(end)));
    const struct {
        const char *name;
        uint64_t bytes;
    } measured[] = {{"private_before", end->before.resident},
                    {"private_after", end->after.resident},
                    {"huge_before", end->before.huge},
                    {"huge_after", end->after.huge},
                    {"moved_bytes", census_moved(&end->before, &end->after)}};
    for (size_t i = 0; i < ARRAY_SIZE(measured); i++)
        table_summarize(table, measured[i].name, CELL_SIZE,
                        end->before.resident ? cell_number(measured[i].bytes) : CELL_EMPTY);
}

void trial_tabulate(const struct trial_result *result, struct table *table)
{
    static const struct column columns[] = {
        {.name = "variant", .type = CELL_TEXT},      {.name = "rounds", .type = CELL_COUNT},
        {.name = "speedup", .type = CELL_REAL},      {.name = "speedup_low", .type = CELL_REAL},
        {.name = "speedup_high", .type = CELL_REAL}, {.name = "verdict", .type = CELL_TEXT},
        {.name = "measure", .type = CELL_TEXT},      {.name = "huge_percent", .type = CELL_PERCENT},
        {.name = "extra_bytes", .type = CELL_SIZE},  {.name = "fix", .type = CELL_TEXT},
    };
    table_add_columns(table, columns, ARRAY_SIZE(columns));
    table_summarize(table, "duration", CELL_TIME, cell_number(result->duration));
    table_summarize(table, "complete", CELL_BOOLEAN, cell_number(!result->was_interrupted));
    VECTOR_FOR_EACH(variant, &result->variants) {
        const struct speedup *speedup = &variant->speedup;
        struct cell cells[ARRAY_SIZE(columns)] = {cell_text(variant->name),
                                                  cell_number(variant->pairs.count),
                                                  ratio_cell(speedup, speedup->value),
                                                  ratio_cell(speedup, speedup->low),
                                                  ratio_cell(speedup, speedup->high),
                                                  cell_text(speed_verdict_names[speedup->verdict]),
                                                  cell_text(measure_names[result->measure]),
                                                  variant->huge_percent,
                                                  variant->extra_bytes,
                                                  cell_text(variant->fix)};
        memcpy(table_add_row(table), cells, sizeof(cells));
        if (result->measure == MEASURE_WALL_TIME)
            VECTOR_PUSH(&table->summary, (struct summary_field){"peak_bytes", variant->name,
                                                                CELL_SIZE, variant->peak_bytes});
    }
    if (result->measure != MEASURE_WALL_TIME)
        summarize_process(result, table);
    VECTOR_FOR_EACH(caution, &result->cautions)
        VECTOR_PUSH(&table->warnings, *caution);
}
