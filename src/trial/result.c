#include "pagesnoop/trial/result.h"

#include "pagesnoop/advice/fix.h"
#include "pagesnoop/base/alloc.h"
#include "pagesnoop/base/clock.h"

#include <math.h>

#define MOST_STRETCH 10.0 // beyond it, the estimate of the time needed is itself noise

const char *const measure_names[MEASURE_COUNT] = {"command",   "instructions", "profile",
                                                  "wall-time", "calls",        "rate"};

void trial_result_deinit(struct trial_result *result)
{
    VECTOR_FOR_EACH(variant, &result->variants) {
        VECTOR_FREE(&variant->pairs);
        free(variant->name);
        free(variant->fix);
    }
    VECTOR_FOR_EACH(suggestion, &result->suggestions) {
        free(suggestion->lead);
        free(suggestion->command);
    }
    VECTOR_FREE(&result->suggestions);
    free(result->pool_command);
    VECTOR_FREE(&result->variants);
    VECTOR_FREE_ALL(&result->cautions);
}

void trial_caution(struct trial_result *result, const char *format, ...)
{
    VECTOR_PUSH(&result->cautions, FORMAT_ARGUMENTS(format));
}

char *trial_line(const struct trial_result *result, const char *option)
{
    struct buffer line = {0};
    size_t length = strcspn(option, " ");
    buffer_printf(&line, "pagesnoop trial %s", option);
    for (char *const *word = result->typed; *word; word++) {
        bool is_replaced = (!result->command || word < result->command) &&
                           !strncmp(*word, option, length) && strcspn(*word, "=") == length;
        AUTO_FREE char *quoted = shell_word(*word);
        if (!is_replaced)
            buffer_printf(&line, " %s", quoted);
        else if (option[length] && !(*word)[length])
            word++;
    }
    return buffer_text(&line);
}

void trial_suggest(struct trial_result *result, const char *option, const char *lead_format, ...)
{
    VECTOR_PUSH(&result->suggestions,
                (struct suggestion){FORMAT_ARGUMENTS(lead_format), trial_line(result, option)});
}

void trial_suggest_longer(struct trial_result *result, double factor, uint64_t runs)
{
    const char *lead = factor > MOST_STRETCH ? "a verdict needs a quieter machine, or more than"
                                             : "at this noise, a verdict takes about";
    factor = fmin(factor, MOST_STRETCH);
    AUTO_FREE char *option =
        runs ? xasprintf("--runs %.0f", fmin(ceil(factor * (double)runs), MOST_RUNS))
             : xasprintf("--duration %.0fm", ceil(factor * (double)result->duration / SECOND / 60));
    if (factor > 0)
        trial_suggest(result, option, "%s", lead);
}

const struct variant *trial_best(const struct trial_result *result)
{
    const struct variant *best = NULL;
    VECTOR_FOR_EACH(variant, &result->variants)
        if (variant->speedup.verdict == SPEED_FASTER &&
            (!best || variant->speedup.value > best->speedup.value))
            best = variant;
    return best;
}

static struct cell ratio_cell(const struct speedup *speedup, double ratio)
{
    return speedup->known ? cell_real(ratio) : CELL_EMPTY;
}

#define RATIO_CELLS(ratio)                                              \
    ratio_cell(ratio, (ratio)->value), ratio_cell(ratio, (ratio)->low), \
        ratio_cell(ratio, (ratio)->high)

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
    table_summarize(table, "own_cost_percent", CELL_PERCENT, cell_percent(result->own_cost, 1));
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
        {.name = "user_time", .type = CELL_TIME},    {.name = "system_time", .type = CELL_TIME},
        {.name = "faults", .type = CELL_COUNT},      {.name = "latency_ratio", .type = CELL_REAL},
        {.name = "latency_low", .type = CELL_REAL},  {.name = "latency_high", .type = CELL_REAL},
        {.name = "cpu_ratio", .type = CELL_REAL},    {.name = "cpu_low", .type = CELL_REAL},
        {.name = "cpu_high", .type = CELL_REAL},     {.name = "memory_ratio", .type = CELL_REAL},
        {.name = "memory_low", .type = CELL_REAL},   {.name = "memory_high", .type = CELL_REAL},
        {.name = "not_timed", .type = CELL_TEXT},
    };
    table_add_columns(table, columns, ARRAY_SIZE(columns));
    table_summarize(table, "duration", CELL_TIME, cell_number(result->duration));
    table_summarize(table, "complete", CELL_BOOLEAN, cell_number(!result->was_interrupted));
    VECTOR_FOR_EACH(variant, &result->variants) {
        struct cell cells[ARRAY_SIZE(columns)] = {
            cell_text(variant->name),
            cell_number(variant->pairs.count),
            RATIO_CELLS(&variant->speedup),
            cell_text(speed_verdict_names[variant->speedup.verdict]),
            cell_text(measure_names[result->measure]),
            variant->huge_percent,
            variant->extra_bytes,
            cell_text(variant->fix),
            variant->user_time,
            variant->system_time,
            variant->faults,
            RATIO_CELLS(&variant->latency),
            RATIO_CELLS(&variant->cpu),
            RATIO_CELLS(&variant->memory),
            cell_text(variant->not_timed)};
        memcpy(table_add_row(table), cells, sizeof(cells));
        if (result->command)
            VECTOR_PUSH(&table->summary, (struct summary_field){"peak_bytes", variant->name,
                                                                CELL_SIZE, variant->peak_bytes});
    }
    if (!result->command)
        summarize_process(result, table);
    VECTOR_FOR_EACH(caution, &result->cautions)
        VECTOR_PUSH(&table->warnings, *caution);
}
