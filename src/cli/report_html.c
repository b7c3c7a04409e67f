#include "cli/report_html.h"

#include "cli/options/view.h"
#include "pagesnoop/actions/advisor.h"
#include "pagesnoop/base/clock.h"
#include "pagesnoop/code/hot_types.h"
#include "pagesnoop/output/html_report.h"
#include "pagesnoop/query/collector.h"
#include "pagesnoop/tally/unaddressed_sites.h"

struct heat_tally {
    struct tally tally;
    struct html_report *report;
};

static struct error *add_samples(struct tally *tally, const struct batch *batch,
                                 const uint32_t *selected, size_t count)
{
    struct heat_tally *heat = CONTAINER_OF(tally, struct heat_tally, tally);
    for (size_t i = 0; i < count; i++) {
        struct sample sample = batch_sample(batch, selected[i]);
        heatmap_add(&heat->report->heatmap, heat->report->catalog, &sample);
    }
    return NULL;
}

static void sweep_heat(struct tally *tally, struct sweep *sweep)
{
    heatmap_sweep(&CONTAINER_OF(tally, struct heat_tally, tally)->report->heatmap, sweep);
}

// The earliest time that the filter lets through, in microseconds.
static uint64_t earliest_time(const struct filter *filter)
{
    uint64_t earliest = 0;
    for (size_t i = 0; filter && i < filter->terms.count; i++) {
        const struct filter_term *term = &filter->terms.items[i];
        if (term->key != KEY_TIME || term->negated || term->values.count != 1)
            continue;
        uint64_t first = term->values.items[0].first;
        if (first == term->values.items[0].last) // it stands for the interval around it
            first -= first % (filter->interval ? filter->interval : SECOND);
        earliest = max_u64(earliest, first);
    }
    return earliest / MICROSECOND;
}

static void add_views(struct collector *collector, const struct view_spec *chosen,
                      struct view *views[HTML_TABLE_COUNT])
{
    for (int table = 0; table < HTML_TABLE_COUNT; table++) {
        struct view_spec spec = {.keys =
                                     table == HTML_CHOSEN ? chosen->keys : html_table_keys[table],
                                 .filter = chosen->filter,
                                 .rows_needed = chosen->limit ? chosen->limit : HTML_ROWS,
                                 .interval = chosen->interval,
                                 .split_sizes = true,
                                 .of_stalls = chosen->of_stalls};
        views[table] = spec.keys.count ? collector_add_view(collector, &spec) : NULL;
    }
}

struct error *report_html(const struct input_options *input, const struct view_spec *spec,
                          FILE *out)
{
    if (spec->sort)
        return error_hint(error_usage("--sort does not go with --format html"),
                          "click a column's title on the page to sort by it");

    AUTO_ADVISOR struct advisor advisor;
    advisor_init_within(&advisor, spec->filter);
    struct collector *collector = &advisor.collector;
    collector->unshown_columns = 0;
    struct view *views[HTML_TABLE_COUNT];
    add_views(collector, spec, views);

    struct html_report report = {.catalog = &collector->catalog,
                                 .advice = spec->of_stalls ? NULL : &advisor.advice,
                                 .remarks = &advisor.remarks,
                                 .filter = spec->filter,
                                 .row_limit = spec->limit ? spec->limit : HTML_ROWS};
    heatmap_init(&report.heatmap, earliest_time(spec->filter), HTML_HEAT_CELLS);
    AUTO(unaddressed_sites_deinit) struct unaddressed_sites unaddressed;
    unaddressed_sites_init(&unaddressed, collector);
    struct heat_tally heat = {
        {HEATMAP_SAMPLE_COLUMNS, .selected = add_samples, .sweep = sweep_heat}, &report};
    collector_add_tally(collector, &heat.tally);
    AUTO(stack_profile_deinit) struct stack_profile stacks;
    stack_profile_init(&stacks, collector);
    report.stacks = &stacks;
    collector->sink.retirements = true;

    unsigned flags =
        (view_input_flags(spec) & ~INPUT_LATE_SYMBOLS) | INPUT_MAPPING_NAMES | INPUT_ORIGIN_LINES;
    struct error *error = input_read(input, flags, &collector->sink);
    if (!error) {
        for (int table = 0; table < HTML_TABLE_COUNT; table++)
            if (views[table])
                view_finish(views[table], &report.results[table]);
        unaddressed_sites_warn(&unaddressed, &report.results[HTML_SIZES].summary,
                               &collector->catalog);
        advisor_conclude(&advisor, &(struct advice_options){.still_runs = process_still_runs});
        type_tally_finish(&advisor.remarks.types);
        hot_types_resolve(&collector->catalog, &advisor.remarks.types.weights);
        html_report_write(out, &report);
        input_warn(input->path, &collector->catalog);
    }
    for (int table = 0; table < HTML_TABLE_COUNT; table++)
        view_result_deinit(&report.results[table]);
    heatmap_deinit(&report.heatmap);
    return error;
}
