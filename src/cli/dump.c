#include "pagesnoop/base/clock.h"
#include "pagesnoop/cli/command.h"
#include "pagesnoop/cli/input.h"
#include "pagesnoop/cli/output.h"
#include "pagesnoop/cli/ui.h"
#include "pagesnoop/cli/view_options.h"
#include "pagesnoop/output/report_header.h"
#include "pagesnoop/query/collector.h"
#include "pagesnoop/query/selection.h"

#include <string.h>

struct dump_options {
    const char *input;
    struct filter filter;
    struct output_options output;
};

struct dump {
    struct sink sink;
    const struct catalog *catalog;
    struct selector *selector;
    struct table table;
    struct output *output;
    struct error *write_error; // kept apart, since it is not the input's fault
};

// In the order of add_row's cells.
static const struct column columns[] = {
    {"time", NULL, CELL_TIME, COLUMN_PRECISE, 10},
    {"event", NULL, CELL_NAME, 0, 0},
    {"pid", NULL, CELL_ID, 0, 0},
    {"tid", NULL, CELL_ID, 0, 0},
    {"comm", NULL, CELL_NAME, 0, 0},
    {"cgroup", NULL, CELL_NAME, 0, 0},
    {"cpu", NULL, CELL_ID, 0, 0},
    {"ip", NULL, CELL_ADDRESS, 0, 14},
    {"address", NULL, CELL_ADDRESS, 0, 14},
    {"mapping", NULL, CELL_NAME, 0, 12},
    {"page_size", "PAGE", CELL_SIZE, 0, 0},
    {"page_kind", "KIND", CELL_TEXT, 0, 7},
    {"op", NULL, CELL_TEXT, 0, 5},
    {"level", NULL, CELL_TEXT, 0, 0},
    {"tlb", NULL, CELL_TEXT, 0, 4},
    {"latency", NULL, CELL_COUNT, 0, 0},
    {"tlb_latency", NULL, CELL_COUNT, 0, 0},
    {"accuracy", NULL, CELL_TEXT, 0, 0},
    {"period", NULL, CELL_COUNT, 0, 0},
};

#define UNPRINTED_COLUMNS                                                              \
    (SAMPLE_BIT(SAMPLE_MODE) | SAMPLE_BIT(SAMPLE_SITE) | SAMPLE_BIT(SAMPLE_VARIABLE) | \
     SAMPLE_BIT(SAMPLE_FOLIO_SHIFT) | SAMPLE_BIT(SAMPLE_NODE))

static void add_row(struct table *table, const struct catalog *catalog, const struct sample *sample)
{
    const struct event *event = catalog_event(catalog, sample->event);
    const struct thread *thread = catalog_thread(catalog, sample->thread);
    const struct process *process = thread ? catalog_process(catalog, thread->process) : NULL;
    const struct cgroup *cgroup = catalog_cgroup(catalog, sample->cgroup);
    const struct mapping *mapping = catalog_mapping(catalog, sample->mapping);
    struct cell page_size = cell_nonzero(shift_size(sample->page_shift));
    page_size.tone = page_tone(catalog->header, page_size.number);
    struct cell mapping_name = cell_text(mapping ? mapping->name : NULL);
    if (mapping && strstr(mapping->name, ".so"))
        mapping_name.label = path_basename(mapping->name);

    const struct cell cells[ARRAY_SIZE(columns)] = {
        cell_number(sample->time * MICROSECOND),
        cell_text(event->name),
        process ? cell_number(process->pid) : CELL_EMPTY,
        thread ? cell_number(thread->tid) : CELL_EMPTY,
        cell_text(thread ? thread->comm : NULL),
        cell_text(cgroup ? cgroup->path : NULL),
        sample->cpu ? cell_number(sample->cpu - 1) : CELL_EMPTY,
        cell_nonzero(sample->ip),
        cell_number(sample->address),
        mapping_name,
        page_size,
        cell_text(page_kind_names[sample->page_kind]),
        cell_text(op_names[sample->op]),
        cell_text(level_names[sample->level]),
        cell_text(tlb_names[sample->tlb]),
        cell_nonzero(sample->latency),
        cell_nonzero(sample->tlb_latency),
        cell_text(accuracy_names[sample->accuracy]),
        cell_nonzero(sample->period),
    };
    memcpy(table_add_row(table), cells, sizeof(cells));
}

// Text leaves out the columns that the source never fills.
static struct error *take_fact(struct sink *sink, enum fact_kind kind, const void *fact)
{
    static const char *const from_hardware[] = {"level", "tlb", "latency", "tlb_latency"};
    struct table *table = &CONTAINER_OF(sink, struct dump, sink)->table;
    const char *source = kind == FACT_HEADER ? ((const struct header *)fact)->source : "";
    if (source && (!strcmp(source, "timer") || !strcmp(source, "faults")))
        for (size_t i = 0; i < ARRAY_SIZE(from_hardware); i++)
            table->columns.items[table_find_column(table, from_hardware[i])].flags |= COLUMN_HIDDEN;
    return NULL;
}

static struct error *print_samples(struct sink *sink, const struct batch *batch)
{
    struct dump *dump = CONTAINER_OF(sink, struct dump, sink);
    size_t count = 0;
    const uint32_t *indexes = selector_run(dump->selector, batch, &count);
    for (size_t i = 0; i < count; i++) {
        struct sample sample = batch_sample(batch, indexes[i]);
        if (sample.cause == CAUSE_NONE)
            add_row(&dump->table, dump->catalog, &sample);
    }
    print_part(&dump->output->printer, &dump->table);
    table_clear(&dump->table);
    dump->write_error = output_check(dump->output);
    return dump->write_error ? error_new("cannot write") : NULL;
}

static struct error *finish(struct dump *dump, struct view *totals, const char *input)
{
    AUTO(view_result_deinit) struct view_result result;
    view_finish(totals, &result);
    summary_describe(&result.summary, dump->catalog, &dump->table);
    print_table(&dump->output->printer, &dump->table);
    TRY(output_check(dump->output));
    AUTO_FREE char *emptiness = report_why_empty(dump->catalog, &result.summary);
    if (emptiness)
        ui_note("%s", emptiness);
    input_warn(input, dump->catalog);
    return NULL;
}

static struct error *write_rows(const struct dump_options *options, struct output *output)
{
    AUTO(collector_deinit) struct collector collector;
    collector_init(&collector);
    struct view_spec spec = {.filter = &options->filter, .skip_pages = true};
    struct view *totals = collector_add_view(&collector, &spec);
    struct dump dump = {.sink = {.columns = SAMPLE_ALL_COLUMNS & ~UNPRINTED_COLUMNS,
                                 .fact = take_fact,
                                 .samples = print_samples},
                        .catalog = &collector.catalog,
                        .selector = selector_create(&options->filter, &collector.catalog),
                        .output = output};
    table_add_columns(&dump.table, columns, ARRAY_SIZE(columns));
    collector_chain(&collector, &dump.sink);

    unsigned flags = view_input_flags(&spec) | INPUT_MAPPING_NAMES | INPUT_FOLLOW;
    struct error *error = input_read(options->input, flags, &collector.sink);
    error = error ? error_first(dump.write_error, error) : finish(&dump, totals, options->input);
    selector_destroy(dump.selector);
    table_deinit(&dump.table);
    return error;
}

static struct error *write_dump(const struct dump_options *options)
{
    TRY(input_protect(options->input, options->output.path));
    struct output output;
    TRY(output_open(&output, &options->output));
    return output_close(&output, write_rows(options, &output));
}

static error_t parse_dump(int key, char *argument, struct argp_state *state)
{
    struct dump_options *options = state->input;
    if (key == ARGP_KEY_INIT) {
        state->child_inputs[0] = (void *)&options->input;
        state->child_inputs[1] = &options->filter;
        state->child_inputs[2] = &options->output;
    } else if (key == ARGP_KEY_ARG) {
        input_take_argument(&options->input, argument, state);
    } else {
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static const struct argp_child children[] = {
    {.argp = &input_argp},
    {.argp = &filter_argp, .header = "Filters:", .group = 1},
    {.argp = &output_argp, .header = "Output:", .group = 2},
    {0},
};

static const struct argp dump_argp = {
    .parser = parse_dump,
    .args_doc = "[FILE]",
    .doc = "Print one row for each sample that has a data address.\v"
           "Examples:\n"
           "  pagesnoop dump --time 2-2.5 | less -S\n"
           "  pagesnoop dump --where mapping='[heap]' --format csv -o heap.csv",
    .children = children,
};

static int run_dump(const struct command *command, int argc, char **argv)
{
    struct dump_options options = {0};
    command_parse(command, argc, argv, &options);
    int status = ui_status(write_dump(&options));
    filter_deinit(&options.filter);
    return status;
}

const struct command command_dump = {
    .name = "dump",
    .summary = "Print a recording's samples, one a row",
    .argp = &dump_argp,
    .run = run_dump,
};
