#include "pagesnoop/diff/diff.h"

#include "cli/command.h"
#include "cli/input.h"
#include "cli/options/code.h"
#include "cli/options/view.h"
#include "cli/output.h"
#include "cli/ui.h"
#include "pagesnoop/output/diff_text.h"
#include "pagesnoop/output/html.h"
#include "pagesnoop/output/html_report.h"

#include <string.h>

enum {
    TEXT_ROWS = 20
};

struct diff_options {
    const char *paths[2];
    bool of_code;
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
    enum format format = options->output.format;
    if (!spec->limit)
        spec->limit = format == FORMAT_TEXT ? TEXT_ROWS : format == FORMAT_HTML ? HTML_ROWS : 0;
    spec->by_label = format == FORMAT_TEXT || format == FORMAT_HTML;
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
        state->child_inputs[3] = &options->of_code;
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
    {.argp = &html_output_argp, .header = "Output:", .group = 3},
    {.argp = &code_argp},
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

static struct error *read_side(const char *path, bool of_code, struct diff_side *side)
{
    TRY(input_read(&(struct input_options){path, of_code}, view_input_flags(&side->spec),
                   &side->collector.sink));
    diff_side_finish(side);
    input_warn(path, &side->collector.catalog);
    return NULL;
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

static void write_page(const struct diff_options *options, const struct diff *diff,
                       const struct diff_side sides[2], const char *doubt, FILE *file)
{
    AUTO_FREE char *title =
        xasprintf("From %s to %s", input_name(options->paths[0]), input_name(options->paths[1]));
    AUTO_HTML_PAGE struct html_page page;
    html_page_init(&page, title, sides[1].collector.catalog.header);
    print_diff_text(&page.printer, diff, sides);
    if (doubt)
        print_item(&page.printer, TONE_WARN, "Warning: ", "%s.", doubt);
    html_page_write(&page, file);
}

static struct error *print_diff(const struct diff_options *options, struct diff_side sides[2])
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
        print_diff_text(&output.printer, &diff, sides);
    else if (options->output.format == FORMAT_HTML)
        write_page(options, &diff, sides, doubt, output.printer.file);
    else
        print_table(&output.printer, &diff.table);
    return output_close(&output, NULL);
}

static int run(const struct command *command, int argc, char **argv)
{
    struct diff_options options = {0};
    command_parse(command, argc, argv, &options);
    check_code_or_stalls(options.of_code, options.spec.of_stalls);
    option_check(NULL, finish_options(&options));
    struct diff_side sides[2];
    struct error *error = NULL;
    for (size_t i = 0; i < 2; i++) {
        diff_side_init(&sides[i], &options.spec);
        if (!error)
            error = read_side(options.paths[i], options.of_code, &sides[i]);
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
