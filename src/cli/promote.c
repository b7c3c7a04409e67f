#include "cli/command.h"
#include "cli/options/budget.h"
#include "cli/options/capture.h"
#include "cli/options/code.h"
#include "cli/output.h"
#include "cli/ui.h"
#include "pagesnoop/actions/promoter.h"
#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/units.h"
#include "pagesnoop/output/promotion_text.h"

#define DEFAULT_DURATION (5 * SECOND)

enum {
    OPTION_NO_CHILDREN = KEYS_COMMAND,
    OPTION_DRY_RUN,
    OPTION_LIMIT
};

struct promote_options {
    struct change_limits limits;
    uint64_t rows;
    struct session_options session;
    struct output_options output;
    bool dry_run;
};

static const struct argp_option promote_option_list[] = {
    {"pid", 'p', "PID,...", 0, "These processes and their descendants", 0},
    {"no-children", OPTION_NO_CHILDREN, NULL, 0, "Leave out the descendants", 0},
    {"dry-run", OPTION_DRY_RUN, NULL, 0, "Sample and choose, but change nothing", 0},
    {"limit", OPTION_LIMIT, "N", 0, "Print the first N rows", 0},
    {0},
};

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
    .args_doc = "-p PID",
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

static struct error *promote_and_print(struct promote_options *options)
{
    TRY(check_collapse_rights(&options->session.capture.target, options->dry_run, &ui_listener));
    struct output output;
    TRY(output_open(&output, &options->output));
    AUTO(promote_run_deinit) struct promote_run run;
    promote_run_init(&run, options->dry_run);
    struct error *error = promote(&options->session, options->limits, &run);
    if (!error)
        print_result(&output.printer, &run.promotion,
                     run.promotion.after ? &run.after.advice : NULL, options->rows);
    if (!error && output.printer.format == FORMAT_CSV)
        ui_note_verdict(&run.before.advice);
    return output_close(&output, error) ?: promotion_judge(&run.promotion);
}

static int run_promote(const struct command *command, int argc, char **argv)
{
    struct promote_options options = {.session.listener = &ui_listener};
    struct capture_options *capture = &options.session.capture;
    command_parse(command, argc, argv, &options);
    option_check(NULL, check_collapse_options("promote", capture, options.limits.budget));
    capture->counts_dtlb_misses = true;
    capture->duration = capture->duration ?: DEFAULT_DURATION;
    int status = ui_status(promote_and_print(&options));
    target_deinit(&capture->target);
    return status;
}

const struct command command_promote = {
    .name = "promote",
    .summary = "Put the hottest ranges of a running process on huge pages",
    .argp = &promote_argp,
    .run = run_promote,
};
