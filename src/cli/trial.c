#include "pagesnoop/actions/trial.h"
#include "cli/command.h"
#include "cli/options/budget.h"
#include "cli/options/capture.h"
#include "cli/options/code.h"
#include "cli/output.h"
#include "cli/ui.h"
#include "pagesnoop/actions/promoter.h"
#include "pagesnoop/advice/fix.h"
#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/units.h"
#include "pagesnoop/output/html.h"
#include "pagesnoop/output/trial_text.h"
#include "pagesnoop/trial/figures.h"

#define PROCESS_DURATION (60 * SECOND)
#define RESTART_DURATION (300 * SECOND)

enum {
    OPTION_NO_CHILDREN = KEYS_COMMAND,
    OPTION_PROGRESS,
    OPTION_COUNT,
    OPTION_KEEP,
    OPTION_SPLIT,
    OPTION_RUNS,
    OPTION_VARIANT,
    OPTION_LOAD,
    OPTION_READY,
    OPTION_RATE,
    OPTION_LATENCY,
    OPTION_RESERVE,
};

struct trial_arguments {
    struct trial_options trial;
    struct output_options output;
};

static const struct argp_option trial_option_list[] = {
    {"pid", 'p', "PID,...", 0, "These processes and their descendants", 0},
    {"cgroup", 'G', "CGROUP", 0, "The processes of a cgroup, systemd unit or container", 0},
    {"no-children", OPTION_NO_CHILDREN, NULL, 0, "Leave out the descendants", 0},
    {"progress", OPTION_PROGRESS, "COMMAND", 0,
     "A shell command that prints a growing count of work done", 0},
    {"count", OPTION_COUNT, "FUNCTION", 0, "Take the calls of this function as the work done", 0},
    {"keep", OPTION_KEEP, NULL, 0, "Leave the ranges huge if that is faster", 0},
    {"split", OPTION_SPLIT, NULL, 0, "Try ranges that are huge already, to learn their worth", 0},
    {"runs", OPTION_RUNS, "N", 0, "Time each variant this often, not until the answer is known", 0},
    {"variant", OPTION_VARIANT, "NAME:WORDS", 0, "Also try these variables and arguments", 0},
    {"load", OPTION_LOAD, "COMMAND", 0, "A shell command that benchmarks the server and ends", 0},
    {"ready", OPTION_READY, "COMMAND", 0, "A shell command that succeeds once the server is up", 0},
    {"rate", OPTION_RATE, "REGEX", 0, "Finds the throughput in the load's output", 0},
    {"latency", OPTION_LATENCY, "REGEX", 0, "Finds the latency in the load's output", 0},
    {"reserve", OPTION_RESERVE, NULL, 0, "Lend hugetlb pages to the variants that need them", 0},
    {0},
};

static struct error *check_placement(const struct trial_options *options)
{
    const struct target *target = &options->session.capture.target;
    const char *of_process = options->limits.budget            ? "--budget"
                             : options->limits.max_extra.known ? "--max-extra"
                             : options->progress               ? "--progress"
                             : options->count                  ? "--count"
                             : options->keep                   ? "--keep"
                             : options->split                  ? "--split"
                             : options->session.of_code        ? "--code"
                             : target->no_children             ? "--no-children"
                                                               : NULL;
    const char *of_server = options->load      ? "--load"
                            : options->ready   ? "--ready"
                            : options->rate    ? "--rate"
                            : options->latency ? "--latency"
                                               : NULL;
    const char *of_command = options->runs             ? "--runs"
                             : options->variants.count ? "--variant"
                             : options->reserve        ? "--reserve"
                                                       : of_server;
    if (target->command && of_process)
        return error_hint(error_usage("%s is for a running process, not for a COMMAND", of_process),
                          "leave it out, or name the process with -p PID");
    if (!target->command && of_command)
        return error_hint(error_usage("%s is for a COMMAND, not for a running process", of_command),
                          "leave it out, or give the command that starts the program after --");
    return of_server && !options->load ? error_usage("%s needs --load", of_server) : NULL;
}

static struct error *check_options(const struct trial_options *options)
{
    const struct target *target = &options->session.capture.target;
    if (!!target->command + !!target->pids.count + !!target->cgroups.count != 1)
        return error_hint(error_usage("trial needs one of a process, a cgroup and a command"),
                          "try: pagesnoop trial -p PID\nor:  pagesnoop trial -- COMMAND...");
    TRY(check_placement(options));
    const char *rivals = options->keep && options->split          ? "--keep and --split"
                         : options->progress && options->count    ? "--progress and --count"
                         : options->runs && options->has_duration ? "--runs and --duration"
                         : target->cgroups.count && target->no_children
                             ? "--cgroup and --no-children"
                             : NULL;
    if (rivals)
        return error_hint(error_usage("%s cannot be combined", rivals), "give only one of them");
    return target->command
               ? NULL
               : check_collapse_options("trial", &options->session.capture, options->limits.budget);
}

static const char *checked_text(const char *option, const char *text, bool is_pattern)
{
    option_check(option, !text[strspn(text, " \t\n")] ? error_usage("it is empty")
                         : is_pattern                 ? pattern_check(text)
                                                      : NULL);
    return text;
}

static struct error *parse_runs(const char *text, uint64_t *runs)
{
    TRY(parse_count(text, runs));
    if (*runs < FEWEST_PAIRS || *runs > MOST_RUNS)
        return error_usage("an interval takes from %d to %s runs", FEWEST_PAIRS,
                           format_count(MOST_RUNS).text);
    return NULL;
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct trial_arguments *arguments = state->input;
    struct trial_options *options = &arguments->trial;
    struct target *target = &options->session.capture.target;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &arguments->output;
        state->child_inputs[1] = state->child_inputs[2] = &options->session.capture;
        state->child_inputs[3] = &options->session.of_code;
        state->child_inputs[4] = &options->limits;
        break;
    case ARGP_KEY_ARG:
        if (state->quoted || !target->pids.count) {
            if (!state->quoted)
                option_check(NULL, target_check_command(text));
            target->command = state->argv + state->next - 1;
            state->next = state->argc;
            break;
        }
        __attribute__((fallthrough)); // what an unquoted $(pidof NAME) leaves after the first
    case 'p':
        option_check("--pid", target_add_pids(target, text));
        break;
    case OPTION_NO_CHILDREN:
        target->no_children = true;
        break;
    case OPTION_PROGRESS:
        options->progress = checked_text("--progress", text, false);
        break;
    case OPTION_COUNT:
        options->count = checked_text("--count", text, false);
        break;
    case OPTION_LOAD:
        options->load = checked_text("--load", text, false);
        break;
    case OPTION_READY:
        options->ready = checked_text("--ready", text, false);
        break;
    case OPTION_RATE:
        options->rate = checked_text("--rate", text, true);
        break;
    case OPTION_LATENCY:
        options->latency = checked_text("--latency", text, true);
        break;
    case OPTION_VARIANT:
        option_check("--variant", launch_variants_parse(text, &options->variants));
        break;
    case OPTION_RESERVE:
        options->reserve = true;
        break;
    case 'G':
        VECTOR_PUSH(&target->cgroups, text);
        break;
    case OPTION_KEEP:
        options->keep = true;
        break;
    case OPTION_SPLIT:
        options->split = true;
        break;
    case OPTION_RUNS:
        option_check("--runs", parse_runs(text, &options->runs));
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static const struct argp_child trial_children[] = {
    {&html_output_argp, 0, NULL, 0},   {&duration_argp, 0, NULL, 0},
    {&sampling_argp, 0, NULL, 0},      {&code_argp, 0, NULL, 0},
    {&change_limits_argp, 0, NULL, 0}, {0},
};

static const struct argp trial_argp = {
    .options = trial_option_list,
    .parser = parse_option,
    .args_doc = "-p PID\n-- COMMAND...\n--load COMMAND -- SERVER...",
    .doc =
        "Measure how much faster a program runs on huge pages. A running process has its "
        "hottest ranges switched back and forth for a minute, and is then left as it was; that "
        "needs CAP_SYS_NICE. A COMMAND or a SERVER is started many times, with each setting that "
        "gives it other page sizes, until the answer is known or five minutes have passed.",
    .children = trial_children,
};

static void write_page(FILE *file, const struct trial_options *options,
                       const struct trial_result *result, const struct advice *advice)
{
    char **command = options->session.capture.target.command;
    const struct header *header = command ? NULL : advice->catalog->header;
    AUTO_BUFFER struct buffer title = {0};
    buffer_printf(&title, "Trial of%s%s", header ? " " : "", header ? header->target : "");
    for (; command && *command; command++) {
        AUTO_FREE char *word = shell_word(*command);
        buffer_printf(&title, " %s", word);
    }
    AUTO_HTML_PAGE struct html_page page;
    html_page_init(&page, buffer_text(&title), header);
    print_trial(&page.printer, result, advice, true);
    html_page_write(&page, file);
}

static struct error *run_and_print(const struct trial_options *options, char **typed,
                                   struct advisor *advisor, struct printer *printer)
{
    AUTO_TRIAL_RESULT struct trial_result result = {
        typed, .command = options->session.capture.target.command};
    struct error *error = result.command
                              ? trial_by_restart(options, &result, &advisor->command_errno)
                              : trial_of_process(options, advisor, &result);
    if (error && advisor->advice.verdict > VERDICT_TOO_FEW) // the error has the cure for that one
        ui_note_verdict(&advisor->advice);
    TRY(error);
    // Text says it anyway.
    if (printer->format != FORMAT_TEXT && !aftermath_is_clean(&result.aftermath)) {
        AUTO_FREE char *end = aftermath_describe(&result.aftermath, result.started_huge);
        ui_warn("%s", end);
    }
    if (printer->format == FORMAT_TEXT) {
        print_trial(printer, &result, &advisor->advice, ui_verbosity() == VERBOSITY_VERBOSE);
    } else if (printer->format == FORMAT_HTML) {
        write_page(printer->file, options, &result, &advisor->advice);
    } else {
        AUTO_TABLE struct table table = {0};
        trial_tabulate(&result, &table);
        print_table(printer, &table);
        if (!result.variants.count)
            ui_note_verdict(&advisor->advice);
        VECTOR_FOR_EACH(caution, &result.cautions)
            ui_warn("%s", *caution);
        VECTOR_FOR_EACH(next, &result.suggestions)
            ui_note("%s %s", next->lead, next->command);
    }
    return NULL;
}

static int run_trial(const struct command *command, int argc, char **argv)
{
    struct trial_arguments arguments = {.trial.session.listener = &ui_listener};
    struct trial_options *options = &arguments.trial;
    struct capture_options *capture = &options->session.capture;
    command_parse(command, argc, argv, &arguments);
    options->has_duration = capture->duration;
    option_check(NULL, check_options(options));
    if (!options->has_duration)
        capture->duration = capture->target.command ? RESTART_DURATION : PROCESS_DURATION;

    struct output output;
    AUTO_ADVISOR struct advisor advisor;
    advisor_init(&advisor);
    struct error *error = check_collapse_rights(&capture->target, false, &ui_listener)
        ?: output_open(&output, &arguments.output)
        ?: output_close(&output, run_and_print(options, argv + 1, &advisor, &output.printer));
    launch_variants_deinit(&options->variants);
    target_deinit(&capture->target);
    return ui_launch_status(error, advisor.command_errno);
}

const struct command command_trial = {
    .name = "trial",
    .summary = "Measure how much faster a program runs on huge pages",
    .argp = &trial_argp,
    .run = run_trial,
};
