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

#define DEFAULT_DURATION (60 * SECOND)

enum {
    DEFAULT_RUNS = 10,
    MOST_RUNS = 10000
};

enum {
    OPTION_NO_CHILDREN = KEYS_COMMAND,
    OPTION_PROGRESS,
    OPTION_KEEP,
    OPTION_SPLIT,
    OPTION_RUNS
};

struct trial_arguments {
    struct trial_options trial;
    struct output_options output;
};

static const struct argp_option trial_option_list[] = {
    {"pid", 'p', "PID,...", 0, "These processes and their descendants", 0},
    {"no-children", OPTION_NO_CHILDREN, NULL, 0, "Leave out the descendants", 0},
    {"progress", OPTION_PROGRESS, "COMMAND", 0,
     "A shell command that prints a growing count of work done", 0},
    {"keep", OPTION_KEEP, NULL, 0, "Leave the ranges huge if that is faster", 0},
    {"split", OPTION_SPLIT, NULL, 0, "Try ranges that are huge already, to learn their worth", 0},
    {"runs", OPTION_RUNS, "N", 0, "Time COMMAND this often in each variant (10)", 0},
    {0},
};

static struct error *check_command_options(const struct trial_options *options)
{
    const char *misplaced = options->limits.budget                        ? "--budget"
                            : options->limits.max_extra.known             ? "--max-extra"
                            : options->progress                           ? "--progress"
                            : options->keep                               ? "--keep"
                            : options->split                              ? "--split"
                            : options->session.of_code                    ? "--code"
                            : options->session.capture.duration           ? "--duration"
                            : options->session.capture.target.no_children ? "--no-children"
                                                                          : NULL;
    if (misplaced)
        return error_hint(error_usage("%s is for a running process, not for a COMMAND", misplaced),
                          "leave it out, or name the process with -p PID");
    return NULL;
}

static struct error *check_options(const struct trial_options *options)
{
    const struct target *target = &options->session.capture.target;
    if (!target->command == !target->pids.count)
        return error_hint(error_usage("trial needs either a process or a command"),
                          "try: pagesnoop trial -p PID\nor:  pagesnoop trial -- COMMAND...");
    if (target->command)
        return check_command_options(options);
    if (options->runs)
        return error_hint(error_usage("--runs is for a COMMAND"),
                          "--duration sets how long the trial of a process takes");
    if (options->keep && options->split)
        return error_usage(
            "--keep cannot be combined with --split, which always puts the huge pages back");
    if (options->progress && !options->progress[strspn(options->progress, " \t\n")])
        return error_usage("--progress needs a command");
    return check_collapse_options("trial", &options->session.capture, options->limits.budget);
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
        options->progress = text;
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
    .args_doc = "-p PID\n-- COMMAND...",
    .doc = "Measure how much faster a program runs on huge pages. A running process has its "
           "hottest ranges switched back and forth for a minute, and is then left as it was; that "
           "needs CAP_SYS_NICE. A COMMAND is run many times, with each setting that gives it other "
           "page sizes.",
    .children = trial_children,
};

static void print_trial(struct printer *printer, const struct trial_options *options,
                        const struct trial_result *result, const struct advice *advice)
{
    if (options->session.capture.target.command)
        print_command_trial(printer, result);
    else
        print_process_trial(printer, result, advice);
}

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
    print_trial(&page.printer, options, result, advice);
    html_page_write(&page, file);
}

static struct error *run_and_print(const struct trial_options *options, struct advisor *advisor,
                                   struct printer *printer)
{
    AUTO_TRIAL_RESULT struct trial_result result = {0};
    struct error *error = options->session.capture.target.command
                              ? trial_of_command(options, advisor, &result)
                              : trial_of_process(options, advisor, &result);
    if (error && !verdict_is_ranked(advisor->advice.verdict))
        ui_note_verdict(&advisor->advice);
    TRY(error);
    // Text says it anyway.
    if (printer->format != FORMAT_TEXT && !aftermath_is_clean(&result.aftermath)) {
        AUTO_FREE char *end = aftermath_describe(&result.aftermath, result.started_huge);
        ui_warn("%s", end);
    }
    if (printer->format == FORMAT_TEXT) {
        print_trial(printer, options, &result, &advisor->advice);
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
    }
    return NULL;
}

static int run_trial(const struct command *command, int argc, char **argv)
{
    struct trial_arguments arguments = {.trial.session.listener = &ui_listener};
    struct trial_options *options = &arguments.trial;
    struct capture_options *capture = &options->session.capture;
    command_parse(command, argc, argv, &arguments);
    option_check(NULL, check_options(options));
    capture->duration = capture->duration ?: DEFAULT_DURATION;
    options->runs = options->runs ?: DEFAULT_RUNS;

    struct output output;
    AUTO_ADVISOR struct advisor advisor;
    advisor_init(&advisor);
    struct error *error = check_collapse_rights(&capture->target, false, &ui_listener)
        ?: output_open(&output, &arguments.output)
        ?: output_close(&output, run_and_print(options, &advisor, &output.printer));
    target_deinit(&capture->target);
    return ui_launch_status(error, advisor.command_errno);
}

const struct command command_trial = {
    .name = "trial",
    .summary = "Measure how much faster a program runs on huge pages",
    .argp = &trial_argp,
    .run = run_trial,
};
