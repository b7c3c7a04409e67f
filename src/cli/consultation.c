#include "pagesnoop/cli/consultation.h"

#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/units.h"
#include "pagesnoop/cli/command.h"
#include "pagesnoop/cli/session.h"
#include "pagesnoop/cli/ui.h"
#include "pagesnoop/host/survey.h"
#include "pagesnoop/host/tasks.h"
#include "pagesnoop/output/advice_text.h"

#include <string.h>

#define CATCH_UP_TIME (3 * SECOND)

enum {
    OPTION_BUDGET = KEYS_COMMAND + 0x80,
    OPTION_LIMIT
};

static error_t parse_budget(int key, char *text, struct argp_state *state)
{
    struct budget_options *options = state->input;
    if (key == OPTION_LIMIT) {
        option_check("--limit", parse_count(text, &options->limit));
    } else if (key == OPTION_BUDGET) {
        option_check("--budget", parse_size(text, &options->budget));
        if (options->budget < MIB)
            option_check("--budget",
                         error_hint(error_usage("'%s' is less than any huge page", text),
                                    "give a size with its unit, such as 128M"));
    } else {
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static const struct argp_option budget_option_list[] = {
    {"budget", OPTION_BUDGET, "SIZE", 0, "The most that the ranges may add up to, such as 128M", 0},
    {"limit", OPTION_LIMIT, "N", 0, "Print the first N rows", 0},
    {0},
};

const struct argp budget_argp = {.options = budget_option_list, .parser = parse_budget};

static struct error *gather_fact(struct sink *sink, enum fact_kind kind, const void *fact)
{
    evidence_add(&CONTAINER_OF(sink, struct consultation, gatherer)->evidence, kind, fact);
    return NULL;
}

static struct error *gather_samples(struct sink *sink, const struct batch *batch)
{
    struct consultation *consultation = CONTAINER_OF(sink, struct consultation, gatherer);
    heat_add(&consultation->heat, &consultation->collector.catalog, batch);
    return NULL;
}

void consultation_init(struct consultation *consultation)
{
    *consultation = (struct consultation){
        .gatherer = {.columns = BLOCK_HEAT_COLUMNS,
                     .snapshots = true,
                     .fact = gather_fact,
                     .samples = gather_samples},
    };
    struct view_spec spec = {.skip_pages = true};
    key_list_add(&spec.keys, KEY_PAGE_SIZE);
    collector_init(&consultation->collector);
    consultation->view = collector_add_view(&consultation->collector, &spec);
    collector_chain(&consultation->collector, &consultation->gatherer);
}

void consultation_deinit(struct consultation *consultation)
{
    advice_deinit(&consultation->advice);
    view_result_deinit(&consultation->overview);
    heat_deinit(&consultation->heat);
    evidence_deinit(&consultation->evidence);
    collector_deinit(&consultation->collector);
}

static void keep_fact(enum fact_kind kind, void *fact, void *evidence)
{
    evidence_add(evidence, kind, fact);
}

static bool still_runs(const struct process *process)
{
    struct task_stat stat;
    return task_stat_read((pid_t)process->pid, 0, &stat) && !strcmp(stat.comm, process->name);
}

// The capture reads as few processes as its budget allows. With sampling over, the rest cost the
// measurement nothing.
static void catch_up(struct consultation *consultation)
{
    const struct catalog *catalog = &consultation->collector.catalog;
    struct map due = {0}; // the processes with samples on base pages and no snapshot
    VECTOR_FOR_EACH(event, &consultation->heat.events) {
        VECTOR_FOR_EACH(block, &event->blocks) {
            const struct mapping *mapping = catalog_mapping(catalog, block->mapping);
            if (mapping && !block->huge &&
                !evidence_process(&consultation->evidence, mapping->process))
                map_slot(&due, mapping->process, 0);
        }
    }
    struct surveyor *surveyor = due.count ? surveyor_create() : NULL;
    uint64_t deadline = clock_now() + CATCH_UP_TIME;
    MAP_FOR_EACH(entry, &due) {
        const struct process *process = catalog_process(catalog, entry->key);
        if (!process || clock_now() > deadline || !still_runs(process))
            continue;
        AUTO_SURVEY struct survey survey = {0};
        struct survey_request request = {(pid_t)process->pid, process->id,
                                         .time = catalog->duration};
        AUTO_ERROR struct error *error = survey_take(surveyor, &request, &survey);
        if (!error)
            survey_visit(&survey, keep_fact, &consultation->evidence);
    }
    surveyor_destroy(surveyor);
    map_deinit(&due);
}

int consultation_sample(struct consultation *consultation, const struct capture_options *options)
{
    struct session session;
    enum verbosity verbosity = ui_verbosity();
    ui_set_verbosity(consultation->repeats ? VERBOSITY_QUIET : verbosity);
    int status = session_open(&session, options);
    ui_set_verbosity(verbosity);
    if (status != STATUS_OK)
        return status;
    status = session_run(&session, &consultation->collector.sink);
    consultation->interrupted = session.interrupted;
    session_close(&session);
    if (status == STATUS_OK)
        catch_up(consultation);
    return status;
}

void consultation_conclude(struct consultation *consultation, const struct advice_options *options)
{
    view_finish(consultation->view, &consultation->overview);
    advice_init(&consultation->advice, &consultation->heat, &consultation->collector.catalog,
                &consultation->evidence, options);
}

void consultation_note_verdict(const struct consultation *consultation)
{
    struct printer printer = {.file = stderr, .format = FORMAT_TEXT};
    if (ui_verbosity() != VERBOSITY_QUIET)
        print_other_verdict(&printer, &consultation->advice);
}

int consultation_close_output(struct output *output, int status)
{
    if (status == STATUS_OK)
        return ui_status(output_close(output, NULL));
    error_destroy(output_close(output, error_new("abandoned")));
    return status;
}
