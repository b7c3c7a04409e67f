// pagesnoop doctor: what this machine lets us do, and what to change where it does not.
#include "cli/doctor/checks.h"

#include "cli/command.h"
#include "cli/output.h"
#include "cli/ui.h"

enum {
    KEY_SELFTEST = KEYS_COMMAND
};

struct doctor_options {
    struct output_options output;
    bool selftest;
};

static bool run_selftests(struct table *table, unsigned usable)
{
    bool passed = usable;
    if (!usable)
        doctor_add(table, "selftest", FINDING_FAILED, "no source is usable", NULL);
    for (size_t i = 0; sources[i]; i++) {
        if (!(usable >> i & 1))
            continue;
        notify(&ui_listener, NOTICE_PROGRESS, "testing the %s source", sources[i]->name);
        passed &= doctor_selftest(table, sources[i]);
    }
    notify_progress_end(&ui_listener);
    return passed;
}

static void summarize(struct table *table, const struct source *chosen, const bool *passed)
{
    const char *first = chosen ? chosen->name : NULL;
    table_summarize(table, "version", CELL_TEXT, cell_text(PAGESNOOP_VERSION));
    table_summarize(table, "source", CELL_TEXT, cell_text(first));
    table_summarize(table, "selftest_passed", CELL_BOOLEAN,
                    passed ? cell_number(*passed) : CELL_EMPTY);
}

static void print_verdict(struct printer *printer, const struct source *source, const bool *passed)
{
    print_blank_line(printer);
    if (source) {
        print_paragraph(printer, TONE_BOLD, "By default pagesnoop samples with %s here: %s.",
                        source->name, source->summary);
    } else {
        print_paragraph(printer, TONE_BAD,
                        "pagesnoop cannot sample here; `pagesnoop maps` works all the same.");
    }
    if (passed && *passed)
        print_paragraph(printer, TONE_GOOD, "The self-test passed.");
    else if (passed && source)
        print_paragraph(printer, TONE_BAD,
                        "The self-test failed. Please paste all of this into a bug report.");
}

static int run_doctor(const struct command *command, int argc, char **argv)
{
    struct doctor_options options = {0};
    command_parse(command, argc, argv, &options);
    struct output output;
    int status = ui_status(output_open(&output, &options.output));
    if (status)
        return status;

    AUTO_TABLE struct table table = {0};
    doctor_add_columns(&table);
    doctor_check_machine(&table);
    const struct source *chosen;
    unsigned usable = doctor_check_sources(&table, &chosen);
    doctor_check_access(&table);
    doctor_check_memory(&table);
    doctor_check_text(&table);
    doctor_check_cgroups(&table);
    doctor_check_pmus(&table);
    bool passed = !options.selftest || run_selftests(&table, usable);

    summarize(&table, chosen, options.selftest ? &passed : NULL);
    print_table(&output.printer, &table);
    print_verdict(&output.printer, chosen, options.selftest ? &passed : NULL);
    status = ui_status(output_close(&output, NULL));
    return passed ? status : STATUS_FAILURE;
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct doctor_options *options = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &options->output;
        return 0;
    case KEY_SELFTEST:
        options->selftest = true;
        return 0;
    case ARGP_KEY_ARG:
        option_check(NULL, error_usage("doctor takes no argument, but got '%s'", argument));
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp_option option_table[] = {
    {"selftest", KEY_SELFTEST, NULL, 0,
     "Also sample a known workload with every usable source, and check the results", 0},
    {0},
};

static const struct argp_child children[] = {{&output_argp, 0, NULL, 0}, {0}};

static const struct argp doctor_argp = {
    .options = option_table,
    .parser = parse_option,
    .doc = "Show which sources work on this machine, what stands in the way of the others, and "
           "how its huge pages and cgroups are set up.",
    .children = children,
};

const struct command command_doctor = {
    .name = "doctor",
    .summary = "Check what this machine allows, and how to get more",
    .argp = &doctor_argp,
    .run = run_doctor,
};
