#include "cli/command.h"
#include "cli/options/budget.h"
#include "cli/options/capture.h"
#include "cli/options/code.h"
#include "cli/output.h"
#include "cli/ui.h"
#include "pagesnoop/actions/watcher.h"
#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/units.h"
#include "pagesnoop/output/promotion_text.h"
#include "pagesnoop/output/watch_text.h"

#include <sys/wait.h>

#define DEFAULT_DURATION (5 * SECOND)

enum {
    OPTION_NO_CHILDREN = KEYS_COMMAND,
    OPTION_DRY_RUN,
    OPTION_WATCH,
    OPTION_LIMIT
};

struct promote_options {
    struct change_limits limits;
    uint64_t rows;
    struct session_options session;
    struct output_options output;
    bool dry_run, watches;
};

static const struct argp_option promote_option_list[] = {
    {"pid", 'p', "PID,...", 0, "These processes and their descendants", 0},
    {"no-children", OPTION_NO_CHILDREN, NULL, 0, "Leave out the descendants", 0},
    {"cgroup", 'G', "CGROUP", 0,
     "A cgroup, by path, systemd unit, container id, pod UID or a pid inside it; repeatable", 0},
    {"watch", OPTION_WATCH, NULL, 0, "Go on, and keep the hot memory on huge pages", 0},
    {"dry-run", OPTION_DRY_RUN, NULL, 0, "Sample and choose, but change nothing", 0},
    {"limit", OPTION_LIMIT, "N", 0, "Print the first N rows", 0},
    {0},
};

// Those of every other command's targets that are processes.
static error_t parse_target(int key, char *text, struct argp_state *state)
{
    struct promote_options *options = state->input;
    state->input = &options->session.capture;
    error_t result = target_argp.parser(key, text, state);
    state->input = options;
    return result;
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct promote_options *options = state->input;
    struct target *target = &options->session.capture.target;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &options->limits;
        state->child_inputs[1] = &options->output;
        state->child_inputs[2] = state->child_inputs[3] = &options->session.capture;
        state->child_inputs[4] = &options->session.of_code;
        break;
    case ARGP_KEY_ARG:
    case ARGP_KEY_END:
    case 'p':
    case 'G':
        return parse_target(key, text, state);
    case OPTION_WATCH:
        options->watches = true;
        break;
    case OPTION_NO_CHILDREN:
        target->no_children = true;
        break;
    case OPTION_DRY_RUN:
        options->dry_run = true;
        break;
    case OPTION_LIMIT:
        option_check("--limit", parse_count(text, &options->rows));
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static const struct argp_child promote_children[] = {
    {&change_limits_argp, 0, NULL, 0}, {&output_argp, 0, NULL, 0}, {&duration_argp, 0, NULL, 0},
    {&sampling_argp, 0, NULL, 0},      {&code_argp, 0, NULL, 0},   {0},
};

static const struct argp promote_argp = {
    .options = promote_option_list,
    .parser = parse_option,
    .args_doc = "-p PID\n--cgroup CGROUP\n--watch -- COMMAND...",
    .doc = "Put the hottest ranges of a running process on huge pages, with no restart. It samples "
           "before and after, for 5 s each unless --duration says otherwise. The change "
           "stays. With --watch it follows the hot memory until the target ends. It needs "
           "CAP_SYS_NICE.",
    .children = promote_children,
};

static void print_result(struct printer *printer, struct promote_run *run,
                         const struct promote_options *options)
{
    const struct promotion *promotion = &run->promotion;
    const struct advice *later = promotion->after ? &run->after.advice : NULL;
    size_t limit = options->rows;
    if (printer->format == FORMAT_TEXT) {
        AUTO_FREE char *target = target_words(&options->session.capture.target);
        run->before.advice.options.target = target;
        print_promotion(printer, promotion, later);
        if (limit || ui_verbosity() == VERBOSITY_VERBOSE)
            print_promotion_evidence(printer, promotion, later, limit);
        run->before.advice.options.target = NULL;
        return;
    }
    AUTO_TABLE struct table table = {0};
    summary_describe(promotion->before, promotion->advice->catalog, &table);
    promotion_tabulate(promotion, &table);
    table_limit(&table, limit);
    print_table(printer, &table);
}

static struct error *promote_and_print(struct promote_options *options)
{
    TRY(check_collapse_rights(&options->session.capture.target, options->dry_run, &ui_listener));
    struct output output;
    TRY(output_open(&output, &options->output));
    AUTO(promote_run_deinit) struct promote_run run;
    promote_run_init(&run, options->dry_run);
    struct error *error = promote(&options->session, options->limits, &run);
    if (!error)
        print_result(&output.printer, &run, options);
    if (!error && output.printer.format == FORMAT_CSV)
        ui_note_verdict(&run.before.advice);
    return output_close(&output, error) ?: promotion_judge(&run.promotion);
}

static struct error *print_report(void *context, const struct watch_report *report)
{
    struct output *output = context;
    if (output->printer.format == FORMAT_TEXT) {
        if (ui_verbosity() != VERBOSITY_QUIET || output->printer.file != stderr)
            print_watch_report(&output->printer, report, ui_verbosity() == VERBOSITY_VERBOSE);
    } else {
        AUTO_TABLE struct table table = {0};
        watch_report_tabulate(report, &table);
        print_table(&output->printer, &table);
    }
    return output->printer.file == stderr ? NULL : output_flush(output);
}

static int watch_and_print(struct promote_options *options)
{
    enum {
        SIGNAL_BASE = 128
    };
    struct target *target = &options->session.capture.target;
    // A command keeps its standard output, unless a script is to read ours there.
    bool is_shared = target->command && !strcmp(options->output.path ?: "-", "-");
    bool steps_aside = is_shared && options->output.format == FORMAT_TEXT;
    target->command_output_to_stderr = is_shared && !steps_aside;
    struct output output = {.printer.file = stderr};
    struct error *error = steps_aside ? NULL : output_open(&output, &options->output);
    if (error)
        return ui_status(error);
    output.printer.one_line = true;
    output.outlives_reader = target->command;
    struct watch_result result;
    error = watch(&(struct watch_options){options->session, options->limits, options->dry_run,
                                          print_report, &output},
                  &result);
    int status =
        ui_launch_status(steps_aside ? error : output_close(&output, error), result.command_errno);
    if (!result.command_exited)
        return status;
    return WIFSIGNALED(result.command_status) ? SIGNAL_BASE + WTERMSIG(result.command_status)
                                              : WEXITSTATUS(result.command_status);
}

static struct error *check_options(const struct promote_options *options)
{
    const struct capture_options *capture = &options->session.capture;
    const struct target *target = &capture->target;
    if (target->command && (!options->watches || target->pids.count || target->cgroups.count))
        return error_hint(
            error_usage("unexpected argument '%s'", target->command[0]),
            "name a running process with -p PID, or start one with --watch -- COMMAND");
    if (options->watches && (options->rows || options->session.of_code))
        return error_hint(
            error_usage("--watch and %s cannot be combined", options->rows ? "--limit" : "--code"),
            "leave one of them out");
    return check_collapse_options("promote", capture, options->limits.budget);
}

static int run_promote(const struct command *command, int argc, char **argv)
{
    struct promote_options options = {.session.listener = &ui_listener};
    struct capture_options *capture = &options.session.capture;
    command_parse(command, argc, argv, &options);
    option_check(NULL, check_options(&options));
    capture->counts_dtlb_misses = true;
    capture->duration = capture->duration ?: options.watches ? 0 : DEFAULT_DURATION;
    int status =
        options.watches ? watch_and_print(&options) : ui_status(promote_and_print(&options));
    target_deinit(&capture->target);
    return status;
}

const struct command command_promote = {
    .name = "promote",
    .summary = "Put the hottest ranges of a running process on huge pages",
    .argp = &promote_argp,
    .run = run_promote,
};
