#include "cli/command.h"
#include "cli/input.h"
#include "cli/options/budget.h"
#include "cli/options/capture.h"
#include "cli/options/code.h"
#include "cli/output.h"
#include "cli/ui.h"
#include "pagesnoop/actions/advisor.h"
#include "pagesnoop/base/clock.h"
#include "pagesnoop/output/advice_text.h"
#include "pagesnoop/output/answer_text.h"
#include "pagesnoop/output/report_header.h"

#define DEFAULT_DURATION (10 * SECOND)

enum {
    OPTION_TIME = KEYS_COMMAND
};

struct advise_options {
    struct filter filter;
    struct budget_options budget;
    const char *input;
    struct session_options session;
    struct output_options output;
    bool may_take_longer; // the user chose no time
};

static bool asks_for_sampling(const struct capture_options *capture)
{
    const struct sampling_options *sampling = &capture->sampling;
    return capture->duration || sampling->source || sampling->no_probes || sampling->frequency ||
           sampling->period || sampling->mmap_pages || sampling->kernel || sampling->ops ||
           sampling->min_latency || sampling->tlb_misses;
}

static struct error *check_options(const struct advise_options *options)
{
    bool live = target_is_set(&options->session.capture.target);
    if (live && options->input)
        return error_usage("-i reads a recording, so it cannot be combined with a target");
    if (!live && asks_for_sampling(&options->session.capture))
        return error_hint(error_usage("sampling options and --duration need a target"),
                          "add -p PID, --cgroup NAME or -- COMMAND");
    return live ? NULL : input_protect(options->input, options->output.path);
}

// A bare word is a recording if it cannot be a command.
static bool is_data_file(const char *word)
{
    return !access(word, F_OK) && access(word, X_OK);
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct advise_options *options = state->input;
    if (key == ARGP_KEY_ARG && !state->quoted && !target_is_set(&options->session.capture.target) &&
        is_data_file(text)) {
        input_take_argument(&options->input, text, state);
        return 0;
    }
    if (key == OPTION_TIME) {
        option_check("--time", filter_add_time(&options->filter, text));
        return 0;
    }
    if (key != ARGP_KEY_INIT)
        return ARGP_ERR_UNKNOWN;
    void *inputs[] = {&options->budget,          &options->input,
                      &options->output,          &options->session.capture,
                      &options->session.capture, &options->session.capture,
                      &options->session.of_code};
    for (size_t i = 0; i < ARRAY_SIZE(inputs); i++)
        state->child_inputs[i] = inputs[i];
    return 0;
}

static const struct argp_child advise_children[] = {
    {&budget_argp, 0, NULL, 0}, {&input_argp, 0, NULL, 0},
    {&output_argp, 0, NULL, 0}, {&duration_argp, 0, NULL, 0},
    {&target_argp, 0, NULL, 0}, {&sampling_argp, 0, NULL, 0},
    {&code_argp, 0, NULL, 0},   {0},
};

static const struct argp_option own_options[] = {
    {"time", OPTION_TIME, "FROM-TO", 0, "Advise on this part only: 10s- skips a warm-up", 0},
    {0},
};

static const struct argp advise_argp = {
    .options = own_options,
    .parser = parse_option,
    .args_doc = "[-i FILE]\n-p PID\n-- COMMAND...",
    .doc = "Say which memory is hot, why it is not on huge pages, the fix and its cost; -v adds "
           "the evidence. It reads a recording, or samples a target: for 10 s or more, unless "
           "there is a "
           "COMMAND or --duration.",
    .children = advise_children,
};

static void print_text(struct printer *printer, const struct advisor *advisor,
                       const struct advise_options *options)
{
    const struct advice *advice = &advisor->advice;
    const struct summary *summary = &advisor->overview.summary;
    const char *selection = options->filter.description;
    AUTO_FREE char *title = report_title(advice->catalog, summary);
    print_item(printer, TONE_BOLD, "", "%s%s%s", title, selection ? "; only " : "",
               selection ?: "");
    print_answer(printer, advice, &advisor->remarks);
    if (ui_verbosity() != VERBOSITY_VERBOSE)
        return;
    print_blank_line(printer);
    print_advice_counts(printer, advice, summary, selection, &advisor->remarks);
    print_advice_findings(printer, advice, options->budget.limit);
}

static void print_result(struct printer *printer, const struct advisor *advisor,
                         const struct advise_options *options)
{
    const struct advice *advice = &advisor->advice;
    if (printer->format == FORMAT_TEXT) {
        print_text(printer, advisor, options);
        return;
    }
    AUTO_TABLE struct table table = {0};
    summary_describe(&advisor->overview.summary, &advisor->collector.catalog, &table);
    advice_tabulate(advice, &table);
    table_limit(&table, options->budget.limit);
    print_table(printer, &table);
    if (printer->format == FORMAT_CSV)
        ui_note_verdict(advice);
}

static struct error *read_recording(const struct advise_options *options, struct advisor *advisor)
{
    advisor->collector.sink.retirements = true;
    TRY(input_read(&(struct input_options){options->input, options->session.of_code},
                   INPUT_LATE_SYMBOLS | INPUT_ORIGIN_LINES, &advisor->collector.sink));
    input_warn(options->input, &advisor->collector.catalog);
    return NULL;
}

static struct error *consult(const struct advise_options *options, struct advisor *advisor,
                             struct printer *printer)
{
    bool live = target_is_set(&options->session.capture.target);
    TRY(!live                      ? read_recording(options, advisor)
        : options->may_take_longer ? advisor_survey(advisor, &options->session)
                                   : advisor_sample(advisor, &options->session));
    uint64_t duration = advisor->collector.catalog.duration;
    if (advisor->window.first > duration)
        return error_hint(error_usage("--time starts after the samples end, at %s",
                                      format_duration(duration).text),
                          "times count from the start of sampling");
    AUTO_FREE char *target = target_words(&options->session.capture.target);
    AUTO_FREE char *command = command_words(&options->session.capture.target);
    advisor_conclude(advisor, &(struct advice_options){.budget = options->budget.budget,
                                                       .target = target,
                                                       .command = command,
                                                       .still_runs = process_still_runs});
    if (live)
        advisor_find_waste(advisor, &options->session.capture.target);
    AUTO_FREE char *caveat = live ? NULL : advice_caveat(&advisor->advice);
    if (caveat)
        ui_warn("%s", caveat);
    print_result(printer, advisor, options);
    return NULL;
}

// What is skipped does not count against it.
static uint64_t default_duration(const struct filter *filter)
{
    struct time_window window;
    time_window_init(&window, filter);
    return window.last < UINT64_MAX
               ? window.last + 1
               : min_u64(window.first, UINT64_MAX - DEFAULT_DURATION) + DEFAULT_DURATION;
}

static int run_advise(const struct command *command, int argc, char **argv)
{
    struct advise_options options = {.session.listener = &ui_listener};
    command_parse(command, argc, argv, &options);
    options.session.capture.counts_dtlb_misses = true;
    option_check(NULL, check_options(&options));
    struct target *target = &options.session.capture.target;
    if (!options.session.capture.duration && !target->command) {
        options.session.capture.duration = default_duration(&options.filter);
        options.may_take_longer = !options.filter.description;
    }
    target->command_output_to_stderr = true;

    struct output output;
    struct advisor advisor;
    advisor_init_within(&advisor, &options.filter);
    struct error *error =
        output_open(&output, &options.output)
            ?: output_close(&output, consult(&options, &advisor, &output.printer));
    int status = ui_launch_status(error, advisor.command_errno);
    advisor_deinit(&advisor);
    target_deinit(target);
    filter_deinit(&options.filter);
    return status;
}

const struct command command_advise = {
    .name = "advise",
    .summary = "Say which memory deserves huge pages, and how to get them",
    .argp = &advise_argp,
    .run = run_advise,
};
