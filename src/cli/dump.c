#include "cli/command.h"
#include "cli/input.h"
#include "cli/options/code.h"
#include "cli/options/view.h"
#include "cli/output.h"
#include "cli/ui.h"
#include "pagesnoop/base/clock.h"
#include "pagesnoop/output/report_header.h"
#include "pagesnoop/query/collector.h"
#include "pagesnoop/source/source.h"

#include <string.h>

struct dump_options {
    struct input_options input;
    struct filter filter;
    struct output_options output;
};

// A key's value, or else one of the sample's columns as it is.
struct field {
    enum key key;
    const char *title;
    unsigned width;
    struct column own;
    enum sample_column from;
    bool from_hardware; // text leaves it out for the other sources
    bool is_offset;     // of the address, within its mapping or file
};

#define OWN(column, name_, type_) .own = {.name = (name_), .type = (type_)}, .from = SAMPLE_##column

static const struct field fields[] = {
    {KEY_TIME, .width = 10},
    {.key = KEY_EVENT},
    {.key = KEY_PID},
    {.key = KEY_TID},
    {.key = KEY_COMM},
    {.key = KEY_CGROUP},
    {.key = KEY_CPU},
    {OWN(IP, "ip", CELL_ADDRESS), .width = 14},
    {KEY_ADDRESS, .width = 14},
    {KEY_MAPPING, .width = 12},
    {KEY_PAGE_SIZE, .title = "PAGE"},
    {KEY_PAGE_KIND, .width = 7},
    {KEY_OP, .width = 5},
    {KEY_LEVEL, .from_hardware = true},
    {KEY_TLB, .width = 4, .from_hardware = true},
    {OWN(LATENCY, "latency", CELL_COUNT), .from_hardware = true},
    {OWN(TLB_LATENCY, "tlb_latency", CELL_COUNT), .from_hardware = true},
    {.key = KEY_ACCURACY},
    {OWN(PERIOD, "period", CELL_COUNT)},
    {OWN(ADDRESS, "offset", CELL_ADDRESS), .width = 10, .is_offset = true},
    {KEY_FUNCTION, .width = 20},
    {.key = KEY_VARIABLE},
    {.key = KEY_CAUSE}, // only with --unaddressed
};

struct dump {
    struct tally tally;
    bool unaddressed;
    struct key_input input;
    column_set needs[ARRAY_SIZE(fields)];
    struct table table;
    struct output *output;
};

static column_set needs_of(const struct field *field)
{
    if (!field->own.name)
        return key_infos[field->key].needs;
    return SAMPLE_BIT(field->from) | (field->is_offset ? SAMPLE_BIT(SAMPLE_MAPPING) : 0);
}

static void add_columns(struct dump *dump)
{
    for (const struct field *field = fields;
         field < fields + ARRAY_SIZE(fields) - !dump->unaddressed; field++) {
        struct column column = field->own.name ? field->own : key_infos[field->key].column;
        column.title = field->title ? field->title : column.title;
        column.width = field->width;
        column.flags = column.type == CELL_TIME ? COLUMN_PRECISE : 0;
        table_add_columns(&dump->table, &column, 1);
        dump->tally.columns |= dump->needs[field - fields] = needs_of(field);
    }
}

static struct cell cell_of(struct dump *dump, const struct field *field)
{
    struct cell cell = field->own.name ? cell_nonzero(dump->input.sample.values[field->from])
                                       : key_infos[field->key].value(&dump->input);
    if (field->is_offset) {
        const struct mapping *mapping =
            catalog_mapping(dump->input.catalog, dump->input.sample.mapping);
        return cell.known && mapping && mapping->process
                   ? cell_number(cell.number + MAPPING_BIAS(mapping))
                   : CELL_EMPTY;
    }
    if (field->key == KEY_FUNCTION) // the next key may overwrite its text
        cell.text = table_keep(&dump->table, cell.text);
    if (field->key == KEY_MAPPING && cell.known && strstr(cell.text, ".so"))
        cell.label = path_basename(cell.text);
    return cell;
}

// Most cells follow from columns that are as in the sample before.
static void add_row(struct dump *dump, const struct batch *batch, size_t index)
{
    column_set changed = 0;
    for (column_set left = dump->tally.columns; left; left &= left - 1) {
        int column = __builtin_ctzll(left);
        uint64_t *value = &dump->input.sample.values[column];
        changed |= *value != batch->columns[column][index] ? SAMPLE_BIT(column) : 0;
        *value = batch->columns[column][index];
    }
    size_t count = dump->table.columns.count;
    const bool is_first = !dump->table.row_count;
    struct cell *cell = table_add_row(&dump->table);
    for (size_t i = 0; i < count; i++, cell++)
        *cell = is_first || dump->needs[i] & changed ? cell_of(dump, &fields[i]) : *(cell - count);
}

static void take_fact(struct tally *tally, enum fact_kind kind, const void *fact)
{
    struct table *table = &CONTAINER_OF(tally, struct dump, tally)->table;
    const char *name = kind == FACT_HEADER ? ((const struct header *)fact)->source : NULL;
    const struct source *source = name ? source_named(name) : NULL;
    for (size_t i = 0; source && source->meaning != MEANING_ACCESS && i < table->columns.count; i++)
        table->columns.items[i].flags |= fields[i].from_hardware ? COLUMN_HIDDEN : 0;
}

static struct error *print_samples(struct tally *tally, const struct batch *batch,
                                   const uint32_t *indexes, size_t count)
{
    struct dump *dump = CONTAINER_OF(tally, struct dump, tally);
    for (size_t i = 0; i < count; i++)
        if (dump->unaddressed || batch->columns[SAMPLE_CAUSE][indexes[i]] == CAUSE_NONE)
            add_row(dump, batch, indexes[i]);
    print_part(&dump->output->printer, &dump->table);
    table_clear(&dump->table);
    return output_check(dump->output);
}

static struct error *finish(struct dump *dump, struct view *totals, const char *input)
{
    AUTO(view_result_deinit) struct view_result result;
    view_finish(totals, &result);
    summary_describe(&result.summary, dump->input.catalog, &dump->table);
    print_table(&dump->output->printer, &dump->table);
    TRY(output_check(dump->output));
    AUTO_FREE char *emptiness = report_why_empty(dump->input.catalog, &result.summary);
    if (emptiness)
        ui_note("%s", emptiness);
    input_warn(input, dump->input.catalog);
    return NULL;
}

static struct error *write_rows(const struct dump_options *options, struct output *output)
{
    AUTO(collector_deinit) struct collector collector;
    collector_init(&collector, &options->filter);
    struct view_spec spec = {.filter = &options->filter, .skip_pages = true};
    struct view *totals = collector_add_view(&collector, &spec);
    struct dump dump = {
        .tally = {SAMPLE_BIT(SAMPLE_CAUSE), .fact = take_fact, .selected = print_samples},
        .unaddressed = options->filter.unaddressed,
        .input = {.catalog = &collector.catalog, .interval = MICROSECOND},
        .output = output};
    add_columns(&dump);
    collector_add_tally(&collector, &dump.tally);
    collector.sink.retirements = true;

    unsigned flags = view_input_flags(&spec) | INPUT_MAPPING_NAMES | INPUT_FOLLOW | INPUT_FUNCTIONS;
    struct error *error = input_read(&options->input, flags, &collector.sink);
    if (!error)
        error = finish(&dump, totals, options->input.path);
    free(dump.input.text);
    table_deinit(&dump.table);
    return error;
}

static struct error *write_dump(const struct dump_options *options)
{
    TRY(input_protect(options->input.path, options->output.path));
    struct output output;
    TRY(output_open(&output, &options->output));
    return output_close(&output, write_rows(options, &output));
}

static error_t parse_dump(int key, char *argument, struct argp_state *state)
{
    struct dump_options *options = state->input;
    if (key == ARGP_KEY_INIT) {
        state->child_inputs[0] = (void *)&options->input.path;
        state->child_inputs[1] = &options->filter;
        state->child_inputs[2] = &options->output;
        state->child_inputs[3] = &options->input.of_code;
    } else if (key == ARGP_KEY_ARG) {
        input_take_argument(&options->input.path, argument, state);
    } else {
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static const struct argp_child children[] = {
    {.argp = &input_argp},
    {.argp = &filter_argp, .header = "Filters:", .group = 1},
    {.argp = &output_argp, .header = "Output:", .group = 2},
    {.argp = &code_argp},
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
