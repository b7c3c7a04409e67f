#include "cli/top/top.h"

#include "cli/command.h"
#include "cli/input.h"
#include "cli/options/capture.h"
#include "cli/options/code.h"
#include "cli/options/view.h"
#include "cli/ui.h"
#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/units.h"
#include "pagesnoop/output/terminal.h"

#define DEFAULT_DELAY SECOND
#define SHORTEST_DELAY (10 * MILLISECOND)

static const struct argp_option top_option_list[] = {
    {"delay", 'd', "TIME", 0, "Length of an interval (default: 1s)", 0},
    {"iterations", 'n', "N", 0, "Stop after N intervals", 0},
    {"batch", 'b', NULL, 0, "Print one table per interval instead of showing a screen", 0},
    {0},
};

static struct error *parse_delay(const char *text, uint64_t *delay)
{
    TRY(parse_duration(text, delay));
    return *delay < SHORTEST_DELAY ? error_usage("an interval must last at least 10ms") : NULL;
}

static struct error *parse_iterations(const char *text, uint64_t *iterations)
{
    TRY(parse_count(text, iterations));
    if (!*iterations)
        return error_hint(error_usage("there must be at least one interval"),
                          "leave the option out to run until interrupted");
    return NULL;
}

static struct error *check_options(const struct top_options *options)
{
    const struct view_spec *view = &options->view;
    if (options->output.format == FORMAT_PROMETHEUS && (view->keys.count || view->sort))
        return error_hint(error_usage("%s does not go with --format prometheus",
                                      view->keys.count ? "--by" : "--sort"),
                          "the metrics are always by cgroup, page size and page kind");
    if (view->of_stalls && options->session.capture.sampling.source)
        return error_usage("--stalls takes no samples, so it does not go with --source");
    if (key_list_has(&view->keys, KEY_TIME))
        return error_hint(error_usage("top always groups by time"),
                          "leave that key out; -d sets the length of an interval");
    if (key_list_has_trait(&view->keys, KEY_NEEDS_LINES) ||
        filter_has_trait(view->filter, KEY_NEEDS_LINES))
        return error_hint(error_usage("top cannot look up source lines"),
                          "use the key function, or record and then report --by line");
    return NULL;
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct top_options *options = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &options->session.capture;
        state->child_inputs[1] = &options->session.capture;
        state->child_inputs[2] = &options->view;
        state->child_inputs[3] = &options->filter;
        state->child_inputs[4] = &options->output;
        state->child_inputs[5] = &options->session.of_code;
        return 0;
    case 'd':
        option_check("--delay", parse_delay(text, &options->delay));
        return 0;
    case 'n':
        option_check("--iterations", parse_iterations(text, &options->iterations));
        return 0;
    case 'b':
        options->batch = true;
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp_child children[] = {
    {.argp = &top_target_argp, .header = "Target:", .group = 1},
    {.argp = &sampling_argp, .header = "Sampling:", .group = 2},
    {.argp = &view_argp, .header = "View:", .group = 3},
    {.argp = &where_argp, .header = "Filter:", .group = 4},
    {.argp = &prometheus_output_argp, .header = "Output:", .group = 5},
    {.argp = &code_argp},
    {0},
};

static const struct argp top_argp = {
    .options = top_option_list,
    .parser = parse_option,
    .args_doc = "[-- COMMAND...]",
    .doc = "Show live which cgroups or processes spend their memory accesses on which page sizes."
           "\vWithout a target it watches the whole machine. On the screen, ? lists the keys.\n\n"
           "Examples:\n"
           "  pagesnoop top --cgroup\n"
           "  pagesnoop top -p 4121 -b -n 10 --format csv\n"
           "  pagesnoop top -d 15s --format prometheus -o pagesnoop.prom",
    .children = children,
};

static bool wants_screen(const struct top_options *options)
{
    if (options->batch || options->output.path || options->output.format != FORMAT_TEXT ||
        !isatty(STDOUT_FILENO))
        return false;
    if (terminal_is_usable())
        return true;
    ui_note("this terminal cannot show a screen (see TERM), so tables are printed as with -b");
    return false;
}

// The screen names each process itself, and leaves its threads one key press away.
static void choose_default_keys(struct top_options *options, bool screen)
{
    struct key_list *keys = &options->view.keys;
    if (keys->count)
        return;
    const struct target *target = &options->session.capture.target;
    bool by_cgroup = target->rank_cgroups || target->cgroups.count;
    key_list_add(keys, by_cgroup ? KEY_CGROUP : KEY_PID);
    if (!by_cgroup && (!screen || options->view.sort))
        key_list_add(keys, KEY_COMM);
}

int top_open_feed(struct feed *feed, const struct top_options *options,
                  const struct interval_options *cutting)
{
    struct error *error = feed_open(feed, &options->session, cutting, options->iterations,
                                    view_input_flags(&cutting->spec) & INPUT_TYPES);
    return ui_launch_status(error, feed->session.command_errno);
}

static int run_top(const struct command *command, int argc, char **argv)
{
    struct top_options options = {.session.listener = &ui_listener, .delay = DEFAULT_DELAY};
    options.view.filter = &options.filter;
    command_parse(command, argc, argv, &options);
    option_check(NULL, check_options(&options));
    check_code_or_stalls(options.session.of_code, options.view.of_stalls);
    if (options.view.of_stalls) {
        options.session.of_stalls = options.session.capture.sampling.stalls = true;
        options.session.capture.sampling.source = &source_stalls;
    }
    if (!target_is_set(&options.session.capture.target))
        options.session.capture.target.all_cpus = true;
    bool screen = wants_screen(&options);
    choose_default_keys(&options, screen);
    option_check("--sort", view_check(&options.view));

    int status = screen ? top_run_screen(&options) : top_run_batch(&options);
    filter_deinit(&options.filter);
    target_deinit(&options.session.capture.target);
    return status;
}

const struct command command_top = {
    .name = "top",
    .summary = "Watch page sizes live, by cgroup or process",
    .argp = &top_argp,
    .run = run_top,
};
