#include "cli/command.h"
#include "cli/options/capture.h"
#include "cli/options/processes.h"
#include "cli/output.h"
#include "cli/ui.h"
#include "pagesnoop/actions/machine_survey.h"
#include "pagesnoop/actions/survey.h"
#include "pagesnoop/base/units.h"
#include "pagesnoop/output/machine_text.h"
#include "pagesnoop/output/memory_usage_text.h"

enum {
    OPTION_PER_PROCESS = KEYS_COMMAND,
    OPTION_LIMIT
};

struct maps_options {
    struct target target;
    struct output_options output;
    bool is_of_machine, per_process;
    uint64_t limit;
};

static const struct argp_option maps_option_list[] = {
    {"all", 'a', NULL, 0, "The whole machine: each service or container, and the hugetlb pools", 0},
    {"per-process", OPTION_PER_PROCESS, NULL, 0,
     "Show a shared object once for each mapping of it, as smaps does", 0},
    {"limit", OPTION_LIMIT, "N", 0, "Show the N largest mappings, or with -a services", 0},
    {0},
};

static struct error *check_options(const struct maps_options *options)
{
    const struct target *target = &options->target;
    const char *other = target->pids.count      ? "-p"
                        : target->cgroups.count ? "--cgroup"
                        : target->no_children   ? "--no-children"
                        : target->no_recursive  ? "--no-recursive"
                        : options->per_process  ? "--per-process"
                                                : NULL;
    if (options->is_of_machine)
        return other ? error_usage("-a and %s cannot be combined", other) : NULL;
    if (options->output.format == FORMAT_PROMETHEUS)
        return error_usage("--format prometheus needs -a");
    if (!other)
        return error_hint(error_usage("maps needs a process or a cgroup, or -a"),
                          "try: pagesnoop maps -a, or pagesnoop maps -p PID");
    return check_processes("maps", target);
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct maps_options *options = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &options->target;
        state->child_inputs[1] = &options->output;
        break;
    case 'a':
        options->is_of_machine = true;
        break;
    case OPTION_PER_PROCESS:
        options->per_process = true;
        break;
    case OPTION_LIMIT:
        option_check("--limit", parse_count(text, &options->limit));
        break;
    case ARGP_KEY_END:
        option_check(NULL, check_options(options));
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static const struct argp_child maps_children[] = {
    {&processes_argp, 0, NULL, 0}, {&prometheus_output_argp, 0, NULL, 0}, {0}};

static const struct argp maps_argp = {
    .options = maps_option_list,
    .parser = parse_option,
    .args_doc = "-p PID\n--cgroup CGROUP\n-a",
    .doc = "Show resident memory by mapping and page size, and why large mappings are not on huge "
           "pages. It reads /proc only: nothing is sampled.",
    .children = maps_children,
};

static struct error *show_machine(const struct maps_options *options, struct printer *printer)
{
    AUTO(machine_usage_deinit) struct machine_usage usage = {0};
    survey_machine(&usage);
    print_machine_usage(printer, &usage, options->limit);
    if (usage.unreadable && printer->format == FORMAT_CSV)
        ui_note("%s processes are left out; root sees all", format_count(usage.unreadable).text);
    return NULL;
}

static struct error *show(const struct maps_options *options, struct printer *printer)
{
    AUTO(process_selection_deinit) struct process_selection selection;
    TRY(process_selection_init(&selection, &options->target));
    AUTO(survey_deinit) struct survey survey;
    survey_init(&survey);
    TRY(survey_add(&survey, &selection.pids, selection.named, &ui_listener));
    AUTO_MEMORY_USAGE struct memory_usage usage;
    survey_usage(&survey, !options->per_process, &usage);
    if (printer->format != FORMAT_TEXT) {
        AUTO_TABLE struct table table = {0};
        memory_usage_tabulate(&usage, &table);
        table_summarize(&table, "unreadable", CELL_COUNT, cell_number(survey.unreadable));
        table_limit(&table, options->limit);
        print_table(printer, &table);
        return NULL;
    }
    AUTO_FREE char *title = process_selection_title(&selection, usage.processes);
    print_memory_usage(
        printer, &usage,
        &(struct memory_usage_text){title, buffer_text(&selection.options), options->limit});
    return NULL;
}

static int run_maps(const struct command *command, int argc, char **argv)
{
    struct maps_options options = {0};
    command_parse(command, argc, argv, &options);
    struct output output;
    struct error *error = output_open(&output, &options.output);
    if (!error)
        error = output_close(
            &output, (options.is_of_machine ? show_machine : show)(&options, &output.printer));
    target_deinit(&options.target);
    return ui_status(error);
}

const struct command command_maps = {
    .name = "maps",
    .summary = "Show resident memory by page size, and why it is not huge",
    .argp = &maps_argp,
    .run = run_maps,
};
