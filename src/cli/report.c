#include "cli/command.h"
#include "cli/input.h"
#include "cli/options/view.h"
#include "cli/output.h"
#include "cli/report_html.h"
#include "cli/ui.h"
#include "pagesnoop/base/clock.h"
#include "pagesnoop/output/report_header.h"
#include "pagesnoop/output/report_text.h"
#include "pagesnoop/output/stall_text.h"
#include "pagesnoop/query/collector.h"
#include "pagesnoop/tally/unaddressed_sites.h"

#include "cli/options/code.h"
#include "cli/report_stacks.h"
#include "pagesnoop/code/hot_types.h"
#include <math.h>
#include <string.h>

enum {
    OPTION_INTERVAL = KEYS_COMMAND,
    OPTION_REQUIRE_HUGE,
};

enum {
    TEXT_ROWS = 20,
    TIMELINE_ROWS = 120,
    MOST_VIEWS = OVERVIEW_VIEWS,
    EXTRA_ROWS = 5,
    BURSTS_AN_INTERVAL = 4,
};

struct report_options {
    struct input_options input;
    struct view_spec view;
    struct filter filter;
    struct output_options output;
    bool requires_huge;
    double required_percent;
};

static const struct argp_option own_options[] = {
    {"interval", OPTION_INTERVAL, "TIME", 0,
     "Split the rows by time, in steps of this length (default for the key time: 1s)", 0},
    {"require-huge", OPTION_REQUIRE_HUGE, "PERCENT", 0,
     "Exit with status 3 unless at least this share of the samples in large mappings is on huge "
     "pages",
     0},
    {0},
};

static struct error *parse_interval(const char *text, uint64_t *interval)
{
    TRY(parse_duration(text, interval));
    return *interval < MICROSECOND ? error_usage("'%s' is too short: the least is 1us", text)
                                   : NULL;
}

static error_t parse_report(int key, char *argument, struct argp_state *state)
{
    struct report_options *options = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = (void *)&options->input.path;
        state->child_inputs[1] = &options->view;
        state->child_inputs[2] = &options->filter;
        state->child_inputs[3] = &options->output;
        state->child_inputs[4] = &options->input.of_code;
        return 0;
    case OPTION_INTERVAL:
        option_check("--interval", parse_interval(argument, &options->view.interval));
        return 0;
    case OPTION_REQUIRE_HUGE:
        option_check("--require-huge", parse_percent(argument, &options->required_percent));
        options->requires_huge = true;
        return 0;
    case ARGP_KEY_ARG:
        input_take_argument(&options->input.path, argument, state);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp_child children[] = {
    {.argp = &input_argp},
    {.argp = &view_argp, .header = "View:", .group = 1},
    {.argp = &filter_argp, .header = "Filters:", .group = 2},
    {.argp = &report_output_argp, .header = "Output:", .group = 3},
    {.argp = &code_argp},
    {0},
};

static const struct argp report_argp = {
    .options = own_options,
    .parser = parse_report,
    .args_doc = "[FILE]",
    .doc = "Show which memory a recording's samples went to, and on what size of page. Without "
           "--by, text is an overview, and CSV and JSON are by page size.\v"
           "Examples:\n"
           "  pagesnoop report --by mapping,page-size\n"
           "  pagesnoop report --by function,variable --where page-size=4K\n"
           "  pagesnoop report --by-page-size --interval 500ms --format csv\n"
           "  pagesnoop report --stalls --by function\n"
           "  pagesnoop report --require-huge 90",
    .children = children,
};

// Fills in the defaults of the format, and returns the number of views.
static size_t plan_views(const struct report_options *options, struct view_spec specs[MOST_VIEWS])
{
    bool is_text = options->output.format == FORMAT_TEXT;
    struct view_spec spec = options->view;
    bool is_overview = is_text && !spec.keys.count && !spec.interval && !spec.of_stalls;
    if (is_overview && options->filter.unaddressed) {
        spec.keys = (struct key_list){{KEY_CAUSE, KEY_IP}, 2};
        is_overview = false;
    }
    if (!spec.keys.count && options->output.format != FORMAT_HTML)
        spec.keys = (struct key_list){{KEY_PAGE_SIZE, KEY_PAGE_KIND}, 2};
    if (spec.interval && spec.keys.count && !key_list_has(&spec.keys, KEY_TIME)) {
        memmove(spec.keys.items + 1, spec.keys.items, spec.keys.count++ * sizeof(enum key));
        spec.keys.items[0] = KEY_TIME;
    }
    bool is_timeline = is_text && !spec.sort && spec.keys.items[0] == KEY_TIME;
    if (is_timeline)
        spec.sort = "time";
    if (is_text && !spec.limit)
        spec.limit = is_timeline ? TIMELINE_ROWS : TEXT_ROWS;
    specs[0] = spec;
    if (!is_overview)
        return 1;

    // A key column that --sort names may be one of the mappings' table.
    AUTO_ERROR struct error *error = view_check(&spec);
    if (error) {
        specs[0].keys = (struct key_list){{KEY_MAPPING}, 1};
        return 1;
    }
    specs[0].limit = 0;
    specs[0].skip_pages = !spec.sort;
    specs[OVERVIEW_VARIABLES] = (struct view_spec){.keys = {{KEY_VARIABLE}, 1},
                                                   .filter = spec.filter,
                                                   .limit = EXTRA_ROWS,
                                                   .skip_pages = true};
    return MOST_VIEWS;
}

static struct error *check_can_judge(const struct report_options *options,
                                     const struct summary *summary)
{
    if (!options->requires_huge || !summary->only_faults)
        return NULL;
    return error_hint(error_usage("--require-huge cannot judge a recording of faults, where one "
                                  "huge page stands for hundreds of small ones"),
                      "record with --source timer, ibs or pebs");
}

// What --require-huge comes to, in words.
struct judgement {
    bool is_met;
    char *text;
};

// As they would be if the same shares had been recorded for so many times as long.
static struct bounds bounds_after(const struct summary *summary, double times)
{
    struct summary longer = {.evidence = summary->evidence};
    longer.evidence.samples *= times;
    longer.evidence.burst_noise /= times;
    return summary_huge_bounds(&longer, &summary->large);
}

static char *time_to_settle(const struct summary *summary, double required)
{
    if (required >= 100)
        return xstrdup(", and require 99, since no number of samples proves 100");
    for (unsigned times = 2; times <= 64; times *= 2) {
        struct bounds bounds = bounds_after(summary, times);
        if (100 * bounds.low >= required || 100 * bounds.high < required)
            return xasprintf(" (--duration %.0fs)", ceil(times * (double)summary->duration / 1e9));
    }
    return xstrdup("");
}

static struct judgement judge(const struct summary *summary, const struct catalog *catalog,
                              double required)
{
    const struct huge_share *large = &summary->large;
    struct bounds bounds = summary_huge_bounds(summary, large);
    AUTO_FREE char *missing = evidence_explain(&summary->evidence, catalog);
    double total = large->huge + large->base + large->unknown;
    if (total <= 0)
        return (struct judgement){
            false, xasprintf("is not met: there is nothing to judge, since no selected sample is "
                             "in a mapping large enough for huge pages%s%s",
                             missing ? ". " : "", missing ? missing : "")};
    struct short_text share = format_percent(100 * (large->huge / total));
    if (100 * bounds.low >= required)
        return (struct judgement){
            true, xasprintf("is met: %s of large mappings' samples are on huge pages", share.text)};
    if (100 * bounds.high < required) {
        AUTO_FREE char *unknown = xasprintf(", and %s on pages of unknown size",
                                            format_percent(100 * (large->unknown / total)).text);
        return (struct judgement){false, xasprintf("is not met: %s of large mappings' samples are "
                                                   "on huge pages%s; 'pagesnoop advise' says why",
                                                   share.text, large->unknown > 0 ? unknown : "")};
    }
    // More samples help only if the share would pass without their noise.
    struct bounds without_noise = bounds_after(summary, 1e15);
    bool is_noise =
        !missing || 100 * without_noise.low >= required || 100 * without_noise.high < required;
    AUTO_FREE char *how_long = time_to_settle(summary, required);
    AUTO_FREE char *few =
        xasprintf("%s samples cannot settle it: record for longer%s.",
                  format_count((uint64_t)summary->evidence.samples).text, how_long);
    return (struct judgement){
        false, xasprintf("is not met, since it cannot be told: from %.1f%% to %.1f%% of the "
                         "accesses to large mappings are on huge pages. %s",
                         floor(1000 * bounds.low) / 10, ceil(1000 * bounds.high) / 10,
                         is_noise ? few : missing)};
}

static void print_results(const struct report_options *options, struct printer *printer,
                          const struct catalog *catalog, struct view_result *results, size_t count,
                          const struct remarks *remarks)
{
    if (printer->format == FORMAT_TEXT) {
        print_report(printer, catalog, &options->filter, results, count, remarks,
                     options->view.limit);
        if (count == MOST_VIEWS)
            print_next_command(printer, options->input.path, catalog->header->is_of_code, results);
        else if (options->view.of_stalls && !options->view.keys.count && !options->view.interval)
            print_stalls(printer, &remarks->stalls);
        return;
    }
    AUTO_FREE char *emptiness = report_why_empty(catalog, &results->summary);
    if (emptiness)
        ui_note("%s", emptiness);
    summary_describe(&results->summary, catalog, &results->table);
    if (remarks->types.catalog)
        type_tally_summarize(&remarks->types, &results->table);
    if (options->view.of_stalls)
        stall_tally_summarize(&remarks->stalls, &results->table);
    print_table(printer, &results->table);
}

static struct error *write_tables(const struct report_options *options,
                                  const struct view_spec *specs, size_t count,
                                  struct output *output, struct judgement *judgement)
{
    AUTO(collector_deinit) struct collector collector;
    collector_init(&collector, &options->filter);
    collector.sink.retirements = true;
    for (size_t i = 0; i < count; i++)
        collector_add_view(&collector, &specs[i]);
    if (options->output.format == FORMAT_TEXT && key_list_has(&specs[count - 1].keys, KEY_MAPPING))
        collector.sink.columns |= SAMPLE_BIT(SAMPLE_VARIABLE);
    collector.unshown_columns = ~collector.sink.columns;
    AUTO(unaddressed_sites_deinit) struct unaddressed_sites unaddressed;
    unaddressed_sites_init(&unaddressed, &collector);
    AUTO(remarks_deinit) struct remarks remarks = {0};
    unsigned flags = view_input_flags(&specs[0]);
    if (count == MOST_VIEWS) {
        remarks_init(&remarks, &collector);
        owner_shares_init(&remarks.owners, &collector);
        flags |= INPUT_ORIGIN_LINES;
    } else if (flags & INPUT_TYPES) {
        type_tally_init(&remarks.types, &collector);
    }
    if (options->view.of_stalls) {
        stall_tally_init(&remarks.stalls, &collector);
        collector.sink.snapshots = true;
    }
    TRY(input_read(&options->input, flags, &collector.sink));
    struct catalog *catalog = &collector.catalog;
    owner_shares_finish(&remarks.owners);
    type_tally_finish(&remarks.types);
    hot_types_resolve(catalog, &remarks.types.weights);

    struct view_result results[MOST_VIEWS] = {0};
    for (size_t i = 0; i < count; i++)
        view_finish(collector.views.items[i], &results[i]);
    const struct summary *summary = &results[0].summary;
    if (options->requires_huge)
        *judgement = judge(summary, catalog, options->required_percent);
    unaddressed_sites_warn(&unaddressed, summary, catalog);
    struct error *error = check_can_judge(options, summary);
    if (!error)
        print_results(options, &output->printer, catalog, results, count, &remarks);
    for (size_t i = 0; i < count; i++)
        view_result_deinit(&results[i]);
    TRY(error);
    // Warnings come last, where a terminal leaves them in sight.
    TRY(output_check(output));
    input_warn(options->input.path, catalog);
    uint64_t slot = catalog->duty.longest_slot, interval = specs[0].interval ?: SECOND;
    if (key_list_has(&specs[0].keys, KEY_TIME) && interval < BURSTS_AN_INTERVAL * slot)
        ui_warn("bursts came up to %s apart, so intervals under %s can be empty or rough by chance",
                format_duration(slot).text, format_duration(BURSTS_AN_INTERVAL * slot).text);
    return NULL;
}

static struct error *write_report(const struct report_options *options, struct judgement *judgement)
{
    enum format format = options->output.format;
    bool is_html = format == FORMAT_HTML,
         is_stacks = format == FORMAT_FOLDED || format == FORMAT_PPROF;
    if ((is_html || is_stacks) && options->requires_huge)
        return error_hint(error_usage("--require-huge goes only with text, CSV and JSON"),
                          "run the check as a report of its own");
    if (options->view.of_stalls && (options->requires_huge || options->filter.unaddressed))
        return error_usage("--stalls does not go with %s",
                           options->requires_huge ? "--require-huge" : "--unaddressed");
    if (options->filter.unaddressed && (is_html || options->requires_huge))
        return error_hint(error_usage("--unaddressed does not go with %s, which needs addresses",
                                      is_html ? "--format html" : "--require-huge"),
                          "run it as a report of its own");
    struct view_spec specs[MOST_VIEWS];
    size_t count = plan_views(options, specs);
    for (size_t i = 0; i < count; i++)
        TRY(error_context(view_check(&specs[i]), "--sort"));
    TRY(input_protect(options->input.path, options->output.path));
    struct output output;
    TRY(output_open(&output, &options->output));
    if (is_stacks)
        return output_close(&output, report_stacks(&options->input, &options->view, &output));
    return output_close(&output, is_html ? report_html(&options->input, specs, output.printer.file)
                                         : write_tables(options, specs, count, &output, judgement));
}

static int run_report(const struct command *command, int argc, char **argv)
{
    struct report_options options = {0};
    command_parse(command, argc, argv, &options);
    check_code_or_stalls(options.input.of_code, options.view.of_stalls);
    options.view.filter = &options.filter;
    options.filter.interval = options.view.interval;
    struct judgement judgement = {0};
    int status = ui_status(write_report(&options, &judgement));
    filter_deinit(&options.filter);
    AUTO_FREE char *verdict = judgement.text;
    if (status != STATUS_OK || !verdict)
        return status;
    (judgement.is_met ? ui_note : ui_warn)("--require-huge %g %s", options.required_percent,
                                           verdict);
    return judgement.is_met ? STATUS_OK : STATUS_NOT_HUGE;
}

const struct command command_report = {
    .name = "report",
    .summary = "Show a recording by page size, mapping, function or other keys",
    .argp = &report_argp,
    .run = run_report,
};
