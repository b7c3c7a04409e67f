#include "pagesnoop/diff/diff.h"

#include "pagesnoop/cli/command.h"
#include "pagesnoop/cli/input.h"
#include "pagesnoop/cli/output.h"
#include "pagesnoop/cli/ui.h"
#include "pagesnoop/cli/view_options.h"
#include "pagesnoop/output/report_header.h"

#include <string.h>

enum {
    TEXT_ROWS = 20
};

struct diff_options {
    const char *paths[2];
    struct view_spec spec;
    struct filter filter;
    struct output_options output;
};

static struct error *finish_options(struct diff_options *options)
{
    if (!options->paths[1])
        return error_hint(error_usage("diff needs two recordings"),
                          "after two runs of record: pagesnoop diff %s.old %s", DEFAULT_RECORDING,
                          DEFAULT_RECORDING);
    if (!strcmp(options->paths[0], "-") && !strcmp(options->paths[1], "-"))
        return error_usage("only one recording can come from standard input");
    for (size_t i = 0; i < 2; i++)
        TRY(input_protect(options->paths[i], options->output.path));
    struct view_spec *spec = &options->spec;
    if (!spec->keys.count) {
        key_list_add(&spec->keys, KEY_PAGE_SIZE);
        key_list_add(&spec->keys, KEY_PAGE_KIND);
    }
    if (!spec->limit && options->output.format == FORMAT_TEXT)
        spec->limit = TEXT_ROWS;
    spec->filter = &options->filter;
    return diff_check(spec);
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct diff_options *options = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &options->spec;
        state->child_inputs[1] = &options->filter;
        state->child_inputs[2] = &options->output;
        return 0;
    case ARGP_KEY_ARG:
        if (options->paths[1])
            option_check(NULL,
                         error_usage("diff takes two recordings, and '%s' is a third", argument));
        options->paths[options->paths[0] != NULL] = argument;
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp_child children[] = {
    {.argp = &view_argp, .header = "View:", .group = 1},
    {.argp = &where_argp, .header = "Filter:", .group = 2},
    {.argp = &output_argp, .header = "Output:", .group = 3},
    {0},
};

static const struct argp diff_argp = {
    .parser = parse_option,
    .args_doc = "BEFORE AFTER",
    .doc = "Compare two recordings, or perf.data files, by share.\v"
           "Rows are matched by name, so addresses and process ids may differ between the two. "
           "Without --by they are page sizes. The largest changes come first.\n\n"
           "Examples:\n"
           "  pagesnoop diff before.data after.data\n"
           "  pagesnoop diff before.data after.data --by mapping\n"
           "  pagesnoop diff before.data after.data --by function --where page-size=4K",
    .children = children,
};

static struct error *read_side(const char *path, struct diff_side *side)
{
    TRY(input_read(path, view_input_flags(&side->spec), &side->collector.sink));
    diff_side_finish(side);
    input_warn(path, &side->collector.catalog);
    return NULL;
}

static void print_side(struct printer *printer, const char *label, const struct diff_side *side)
{
    const struct catalog *catalog = &side->collector.catalog;
    AUTO_FREE char *title = report_title(catalog, &side->summary);
    AUTO_FREE char *counts = report_counts(&side->summary);
    AUTO_FREE char *emptiness = report_why_empty(catalog, &side->summary);
    print_paragraph(printer, TONE_BOLD, "%s: %s", label, title);
    print_paragraph(printer, TONE_DIM, "  %s", counts);
    if (side->spec.filter->description)
        print_paragraph(printer, TONE_ACCENT, "  Selected %s by %s.",
                        format_count(side->summary.selected).text, side->spec.filter->description);
    if (emptiness)
        print_paragraph(printer, TONE_WARN, "  %s", emptiness);
}

static void print_meaning(struct printer *printer, const struct diff_side sides[2])
{
    AUTO_FREE char *before = report_meaning(&sides[0].collector.catalog);
    AUTO_FREE char *after = report_meaning(&sides[1].collector.catalog);
    if (!strcmp(before, after))
        print_paragraph(printer, TONE_PLAIN, "In both, %s.", before);
    else
        print_paragraph(printer, TONE_WARN, "Before, %s. After, %s.", before, after);
}

static void print_huge_shares(struct printer *printer, const struct diff *diff,
                              const struct diff_side sides[2])
{
    struct cell all[2], large[2], unknown[2];
    for (size_t i = 0; i < 2; i++) {
        const struct huge_share *share = &sides[i].summary.all;
        all[i] = huge_share_percent(share);
        large[i] = huge_share_percent(&sides[i].summary.large);
        unknown[i] = cell_percent(share->unknown, share->huge + share->base + share->unknown);
        if (!all[i].known)
            return;
    }
    AUTO_BUFFER struct buffer text = {0};
    buffer_printf(&text, "The share ");
    if (table_find_column(&diff->table, "event") >= 0)
        buffer_printf(&text, "of %s ", diff->huge_event->name);
    buffer_printf(&text, "on huge pages went from %s to %s", format_percent(all[0].real).text,
                  format_percent(all[1].real).text);
    if (large[0].known && large[1].known)
        buffer_printf(&text, "; from %s to %s within mappings large enough to use them",
                      format_percent(large[0].real).text, format_percent(large[1].real).text);
    if (unknown[0].real >= 1 || unknown[1].real >= 1)
        buffer_printf(&text, ". That leaves out the %s before and %s after of unknown page size",
                      format_percent(unknown[0].real).text, format_percent(unknown[1].real).text);
    print_paragraph(printer, TONE_BOLD, "%s.", buffer_text(&text));
}

static void print_text(struct printer *printer, const struct diff *diff,
                       const struct diff_side sides[2])
{
    print_side(printer, "Before", &sides[0]);
    print_side(printer, "After", &sides[1]);
    if (!diff->table.row_count)
        return;
    print_meaning(printer, sides);
    print_blank_line(printer);
    print_table(printer, &diff->table);
    print_blank_line(printer);
    if (diff->huge_event)
        print_huge_shares(printer, diff, sides);
    if (diff->significant)
        print_paragraph(printer, TONE_PLAIN, "The share of %zu of %zu rows changed significantly.",
                        diff->significant, diff->judged);
    else if (diff->judged)
        print_paragraph(printer, TONE_PLAIN, "No row's share changed significantly.");
}

static char *explain_doubt(const struct diff *diff)
{
    const char *rows = diff->judged ? "some rows" : "the changes";
    switch (diff->doubt) {
    case DOUBT_UNLIKE_EVENTS:
        return xasprintf("cannot judge %s: the recordings sampled unlike events; record both with "
                         "the same --source and its options",
                         rows);
    case DOUBT_TOO_FEW_SAMPLES:
        return xasprintf("cannot judge %s: each recording needs at least %d samples, spread over "
                         "time; record for longer",
                         rows, FEWEST_SAMPLES);
    case DOUBT_ROWS_ARE_TIMES:
        return xstrdup("cannot judge changes by the key time");
    default:
        return NULL;
    }
}

static struct error *print_diff(const struct diff_options *options, const struct diff_side sides[2])
{
    AUTO(diff_deinit) struct diff diff = {0};
    diff_init(&diff, &options->spec, &sides[0], &sides[1]);
    AUTO_FREE char *doubt = explain_doubt(&diff);
    if (doubt) {
        ui_warn("%s", doubt);
        VECTOR_PUSH(&diff.table.warnings, doubt);
    }
    struct output output;
    TRY(output_open(&output, &options->output));
    if (options->output.format == FORMAT_TEXT)
        print_text(&output.printer, &diff, sides);
    else
        print_table(&output.printer, &diff.table);
    return output_close(&output, NULL);
}

static int run(const struct command *command, int argc, char **argv)
{
    struct diff_options options = {0};
    command_parse(command, argc, argv, &options);
    option_check(NULL, finish_options(&options));
    struct diff_side sides[2];
    struct error *error = NULL;
    for (size_t i = 0; i < 2; i++) {
        diff_side_init(&sides[i], &options.spec);
        if (!error)
            error = read_side(options.paths[i], &sides[i]);
    }
    if (!error)
        error = print_diff(&options, sides);
    for (size_t i = 0; i < 2; i++)
        diff_side_deinit(&sides[i]);
    filter_deinit(&options.filter);
    return ui_status(error);
}

const struct command command_diff = {
    .name = "diff",
    .summary = "Compare two recordings by share",
    .argp = &diff_argp,
    .run = run,
};
