#include "cli/advisor.h"
#include "cli/command.h"
#include "cli/options/capture.h"
#include "cli/promoter.h"
#include "cli/ui.h"
#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/units.h"
#include "pagesnoop/host/tasks.h"
#include "pagesnoop/output/promotion_text.h"

#include "cli/options/code.h"
#include <string.h>

#define DEFAULT_DURATION (5 * SECOND)

enum {
    OPTION_NO_CHILDREN = KEYS_COMMAND,
    OPTION_DRY_RUN
};

struct promote_options {
    struct budget_options budget;
    struct capture_options capture;
    struct output_options output;
    bool dry_run;
};

static const struct argp_option promote_option_list[] = {
    {"pid", 'p', "PID,...", 0, "These processes and their descendants", 0},
    {"no-children", OPTION_NO_CHILDREN, NULL, 0, "Leave out the descendants", 0},
    {"dry-run", OPTION_DRY_RUN, NULL, 0, "Sample and choose, but change nothing", 0},
    {0},
};

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct promote_options *options = state->input;
    struct target *target = &options->capture.target;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &options->budget;
        state->child_inputs[1] = &options->output;
        state->child_inputs[2] = state->child_inputs[3] = &options->capture;
        break;
    case ARGP_KEY_ARG: // what an unquoted $(pidof NAME) leaves after the first
        if (!target->pids.count)
            option_check(NULL, error_hint(error_usage("unexpected argument '%s'", text),
                                          "name a running process with -p PID"));
        __attribute__((fallthrough));
    case 'p':
        option_check("--pid", target_add_pids(target, text));
        break;
    case OPTION_NO_CHILDREN:
        target->no_children = true;
        break;
    case OPTION_DRY_RUN:
        options->dry_run = true;
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static const struct argp_child promote_children[] = {
    {&budget_argp, 0, NULL, 0},   {&output_argp, 0, NULL, 0}, {&duration_argp, 0, NULL, 0},
    {&sampling_argp, 0, NULL, 0}, {&code_argp, 0, NULL, 0},   {0},
};

static const struct argp promote_argp = {
    .options = promote_option_list,
    .parser = parse_option,
    .args_doc = "-p PID --budget SIZE",
    .doc = "Put the hottest ranges of a running process on huge pages, with no restart. It samples "
           "before and after, for 5 s each unless --duration says otherwise. The change "
           "stays. It needs CAP_SYS_NICE.",
    .children = promote_children,
};

static void print_result(struct printer *printer, const struct promotion *promotion,
                         const struct advice *later, size_t limit)
{
    if (printer->format == FORMAT_TEXT) {
        print_promotion(printer, promotion, later, limit);
        return;
    }
    AUTO_TABLE struct table table = {0};
    summary_describe(promotion->before, promotion->advice->catalog, &table);
    promotion_tabulate(promotion, &table);
    table_limit(&table, limit);
    print_table(printer, &table);
}

static bool changed_anything(const struct promotion *promotion)
{
    return promotion_bytes(promotion, OUTCOME_PROMOTED) ||
           promotion_bytes(promotion, OUTCOME_UNVERIFIED);
}

static struct error *judge(const struct promotion *promotion)
{
    for (enum outcome outcome = OUTCOME_NO_HUGE_PAGE; outcome < OUTCOME_COUNT; outcome++)
        if (promotion_bytes(promotion, outcome) && !changed_anything(promotion))
            return error_new("no block could be collapsed: %s", outcome_infos[outcome].meaning);
    return NULL;
}

// `failure` is for a run that has a result to show and yet failed.
static int promote(const struct promote_options *options, struct printer *printer,
                   struct error **failure)
{
    struct advice_options plan = {.budget = options->budget.budget, .to_collapse = true};
    AUTO_ADVISOR struct advisor before;
    advisor_init(&before);
    int status = advisor_sample(&before, &options->capture);
    if (status != STATUS_OK)
        return status;
    if (before.interrupted && !options->dry_run)
        return ui_status(error_new("interrupted: nothing was changed"));
    advisor_conclude(&before, &plan);
    if (before.advice.verdict == VERDICT_FIRST_TOUCHES)
        return ui_status(error_hint(
            error_new("only page faults can be sampled here, and they say nothing of heat"),
            "pagesnoop advise and pagesnoop maps still give reasons; nothing was changed"));

    AUTO(promotion_deinit)
    struct promotion promotion = {&before.advice, options->dry_run,
                                  .before = &before.overview.summary};
    bool interrupted = promote_ranges(&promotion, &options->capture.target);

    AUTO_ADVISOR struct advisor after;
    advisor_init(&after);
    after.repeats = true;
    if (changed_anything(&promotion) && !interrupted &&
        advisor_sample(&after, &options->capture) == STATUS_OK) {
        advisor_conclude(&after, &plan);
        promotion.after = &after.overview.summary;
    }
    print_result(printer, &promotion, promotion.after ? &after.advice : NULL,
                 options->budget.limit);
    if (printer->format == FORMAT_CSV)
        advisor_note_verdict(&before);
    *failure = judge(&promotion);
    return STATUS_OK;
}

static int run_promote(const struct command *command, int argc, char **argv)
{
    struct promote_options options = {0};
    command_parse(command, argc, argv, &options);
    options.capture.counts_dtlb_misses = true;
    option_check(NULL, check_collapse_options("promote", &options.capture, options.budget.budget));
    if (!options.capture.duration)
        options.capture.duration = DEFAULT_DURATION;

    struct output output;
    struct error *failure = check_collapse_rights(&options.capture.target, options.dry_run);
    if (!failure)
        failure = output_open(&output, &options.output);
    int status = STATUS_OK;
    if (!failure)
        status = advisor_close_output(&output, promote(&options, &output.printer, &failure));
    target_deinit(&options.capture.target);
    return failure ? ui_status(failure) : status;
}

const struct command command_promote = {
    .name = "promote",
    .summary = "Put the hottest ranges of a running process on huge pages",
    .argp = &promote_argp,
    .run = run_promote,
};
