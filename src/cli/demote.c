#include "cli/command.h"
#include "cli/options/capture.h"
#include "cli/options/processes.h"
#include "cli/output.h"
#include "cli/ui.h"
#include "pagesnoop/actions/demoter.h"
#include "pagesnoop/output/waste_text.h"

enum {
    OPTION_DRY_RUN = KEYS_COMMAND
};

struct demote_options {
    struct target target;
    struct output_options output;
    bool dry_run;
};

static const struct argp_option demote_option_list[] = {
    {"dry-run", OPTION_DRY_RUN, NULL, 0, "Say what would come back, but change nothing", 0},
    {0},
};

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    (void)text;
    struct demote_options *options = state->input;
    if (key == ARGP_KEY_INIT) {
        state->child_inputs[0] = &options->target;
        state->child_inputs[1] = &options->output;
    } else if (key == OPTION_DRY_RUN) {
        options->dry_run = true;
    } else if (key == ARGP_KEY_END) {
        option_check(NULL, check_processes("demote", &options->target));
    } else {
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static const struct argp_child demote_children[] = {
    {&processes_argp, 0, NULL, 0}, {&output_argp, 0, NULL, 0}, {0}};

static const struct argp demote_argp = {
    .options = demote_option_list,
    .parser = parse_option,
    .args_doc = "-p PID\n--cgroup CGROUP",
    .doc = "Split the huge pages of a running process that are mostly zeros, which gives that "
           "memory back. It needs CAP_SYS_NICE and Linux 6.12.",
    .children = demote_children,
};

static struct error *demote_and_print(struct demote_options *options, struct demote_run *run,
                                      struct printer *printer)
{
    AUTO(process_selection_deinit) struct process_selection selection;
    TRY(process_selection_init(&selection, &options->target));
    TRY(demote(&options->target, &selection.pids, selection.named, &ui_listener, run));
    AUTO_FREE char *title =
        process_selection_title(&selection, run->survey.snapshots.processes.count);
    AUTO_TABLE struct table table = {0};
    if (printer->format == FORMAT_TEXT) {
        print_demotion(printer, &run->demotion, title, buffer_text(&selection.options));
    } else {
        demotion_tabulate(&run->demotion, &table);
        print_table(printer, &table);
    }
    return NULL;
}

static int run_demote(const struct command *command, int argc, char **argv)
{
    struct demote_options options = {0};
    command_parse(command, argc, argv, &options);
    AUTO(demote_run_deinit) struct demote_run run = {.demotion.dry_run = options.dry_run};
    struct output output;
    struct error *error =
        output_open(&output, &options.output)
            ?: output_close(&output, demote_and_print(&options, &run, &output.printer));
    target_deinit(&options.target);
    return ui_status(error ?: demotion_judge(&run.demotion));
}

const struct command command_demote = {
    .name = "demote",
    .summary = "Give back the memory that huge pages fill with zeros",
    .argp = &demote_argp,
    .run = run_demote,
};
