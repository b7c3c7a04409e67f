#include "pagesnoop/trial/runs.h"

#include <math.h>

static void pair_up(const run_list *as_is, const run_list *runs, enum run_figure figure,
                    round_pairs *pairs)
{
    for (size_t i = 0; i < min_u64(as_is->count, runs->count); i++) {
        struct round_pair pair = {as_is->items[i].figures[figure], runs->items[i].figures[figure]};
        if (pair.base > 0 && pair.changed > 0)
            VECTOR_PUSH(pairs, pair);
    }
}

bool runs_are_decided(const run_list *as_is, const run_list *runs, size_t rivals)
{
    round_pairs pairs = {0};
    pair_up(as_is, runs, RUN_SPEED, &pairs);
    bool is_decided = speedup_is_settled(&pairs, rivals);
    VECTOR_FREE(&pairs);
    return is_decided;
}

static struct speedup ratio_of(const run_list *as_is, const run_list *runs, enum run_figure figure,
                               enum look look, size_t rivals)
{
    round_pairs pairs = {0};
    pair_up(as_is, runs, figure, &pairs);
    struct speedup ratio = runs == as_is && pairs.count
                               ? (struct speedup){true, 1, 1, 1, SPEED_SAME, 0}
                               : speedup_estimate(&pairs, look, rivals);
    VECTOR_FREE(&pairs);
    return ratio;
}

DEFINE_ORDER(ascending, double, COMPARE(*a, *b))

// NaN if there is none.
static double median(const run_list *runs, enum run_figure figure)
{
    VECTOR(double) values = {0};
    VECTOR_FOR_EACH(run, runs)
        if (run->figures[figure] > 0 || figure >= RUN_USER_TIME)
            VECTOR_PUSH(&values, run->figures[figure]);
    VECTOR_SORT(&values, ascending);
    double middle = values.count ? values.items[values.count / 2] : NAN;
    VECTOR_FREE(&values);
    return middle;
}

static struct cell whole_cell(double value)
{
    return isnan(value) ? CELL_EMPTY : cell_number(saturate_u64(value + 0.5));
}

void runs_conclude(const run_list *as_is, const run_list *runs, enum look look, size_t rivals,
                   struct variant *variant)
{
    pair_up(as_is, runs, RUN_SPEED, &variant->pairs);
    variant->speedup = ratio_of(as_is, runs, RUN_SPEED, look, rivals);
    variant->latency = ratio_of(as_is, runs, RUN_LATENCY, look, rivals);
    variant->cpu = ratio_of(as_is, runs, RUN_CPU, look, rivals);
    variant->memory = ratio_of(as_is, runs, RUN_PEAK, look, rivals);
    if (variant->speedup.known)
        variant->speed = cell_real(median(as_is, RUN_SPEED) * variant->speedup.value);
    if (variant->memory.known) {
        double usual = median(as_is, RUN_PEAK);
        variant->peak_bytes = whole_cell(usual * variant->memory.value);
        variant->extra_bytes = whole_cell(usual * (variant->memory.value - 1));
    }
    variant->user_time = whole_cell(median(runs, RUN_USER_TIME));
    variant->system_time = whole_cell(median(runs, RUN_SYSTEM_TIME));
    variant->faults = whole_cell(median(runs, RUN_FAULTS));
}
