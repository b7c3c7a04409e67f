// Compares views with a model that groups and counts in the slowest, plainest way.
#include "pagesnoop/query/collector.h"
#include "pagesnoop/query/selection.h"
#include "pagesnoop/runtime/runtime.h"
#include "support/check.h"
#include "support/kept_stream.h"

#include <inttypes.h>

enum {
    SAMPLES = 300
};

#define FACT(type, id) catalog_##type(&stream->catalog, id)

static char *text_or_unknown(const char *text)
{
    return xstrdup(text && *text ? text : "unknown");
}

static char *number_if(bool known, uint64_t number)
{
    return known ? xasprintf("%" PRIu64, number) : xstrdup("unknown");
}

static char *function_of(const struct kept_stream *stream, const struct site *site)
{
    if (!site || (site->function && *FACT(symbol, site->function)->name))
        return text_or_unknown(site ? FACT(symbol, site->function)->name : NULL);
    return xasprintf("%s+0x%" PRIx64, site->object == 1 ? "a" : "b.so", site->offset);
}

// As a filter spells it, for any key but the address keys.
static char *value_of(const struct kept_stream *stream, const struct sample *sample, enum key key)
{
    const struct thread *thread = FACT(thread, sample->thread);
    const struct mapping *mapping = FACT(mapping, sample->mapping);
    const struct site *site = FACT(site, sample->site);
    const char *name = key_infos[key].name;
    if (!strcmp(name, "fault") || !strcmp(name, "snoop"))
        return text_or_unknown(*name == 'f' ? fault_names[sample->fault]
                                            : snoop_names[sample->snoop]);
    if (!strcmp(name, "locality"))
        return text_or_unknown(sample->locality             ? locality_names[sample->locality]
                               : sample->level == LEVEL_RAM ? "local"
                               : sample->level == LEVEL_REMOTE_RAM ? "remote"
                                                                   : NULL);
    // clang-format off
    switch (key) {
    case KEY_PAGE_SIZE: return number_if(sample->page_shift, UINT64_C(1) << sample->page_shift);
    case KEY_FOLIO_SIZE: return number_if(sample->folio_shift, UINT64_C(1) << sample->folio_shift);
    case KEY_PAGE_KIND: return text_or_unknown(page_kind_names[sample->page_kind]);
    case KEY_MAPPING: return text_or_unknown(mapping ? mapping->name : NULL);
    case KEY_OWNER: return text_or_unknown(mapping ? mapping_owner(mapping)->owner : NULL);
    case KEY_BACKING: return text_or_unknown(mapping ? backing_names[mapping->backing] : NULL);
    case KEY_VARIABLE: return text_or_unknown(sample->variable ? FACT(symbol, sample->variable)->name : NULL);
    case KEY_FUNCTION: return function_of(stream, site);
    case KEY_LINE: case KEY_OWN_LINE: return text_or_unknown(site ? site->line : NULL);
    case KEY_TYPE: case KEY_FIELD: case KEY_STACK: case KEY_CALLER: case KEY_ORIGIN: case KEY_ORIGIN_LINE: return text_or_unknown(NULL);
    case KEY_OBJECT: return text_or_unknown(site ? FACT(object, site->object)->path : NULL);
    case KEY_PID: return number_if(true, FACT(process, thread->process)->pid);
    case KEY_TID: return number_if(true, thread->tid);
    case KEY_COMM: return text_or_unknown(thread->comm);
    case KEY_CGROUP: return text_or_unknown(sample->cgroup ? FACT(cgroup, sample->cgroup)->path : NULL);
    case KEY_CPU: return number_if(sample->cpu, sample->cpu - 1);
    case KEY_NODE: return number_if(sample->node, sample->node - 1);
    case KEY_OP: return text_or_unknown(op_names[sample->op]);
    case KEY_LEVEL: return text_or_unknown(level_names[sample->level]);
    case KEY_TLB: return text_or_unknown(tlb_names[sample->tlb]);
    case KEY_EVENT: return text_or_unknown(FACT(event, sample->event)->name);
    case KEY_ACCURACY: return text_or_unknown(accuracy_names[sample->accuracy]);
    case KEY_CAUSE: return text_or_unknown(cause_names[sample->cause]);
    case KEY_IP:
        if (!site)
            return text_or_unknown(NULL);
        if (!site->function || !*FACT(symbol, site->function)->name)
            return function_of(stream, site);
        return xasprintf("%s+0x%" PRIx64, FACT(symbol, site->function)->name,
                         site->offset - FACT(symbol, site->function)->offset);
    default: return number_if(true, sample->time / 1000000);
    }
    // clang-format on
}

static bool is_kernel(const struct kept_stream *stream, const struct sample *sample)
{
    const struct mapping *mapping = FACT(mapping, sample->mapping);
    return mapping ? mapping->backing == BACKING_KERNEL : sample->address >> 63;
}

static char *memory_of(const struct kept_stream *stream, const struct sample *sample, enum key key,
                       bool merges)
{
    const struct mapping *mapping = FACT(mapping, sample->mapping);
    bool shared = merges && mapping && mapping->shared;
    char space = shared ? 's' : 'p';
    uint64_t owner = shared                      ? mapping->shared
                     : is_kernel(stream, sample) ? 0
                                                 : FACT(thread, sample->thread)->process;
    if (key == KEY_MAPPING)
        return xasprintf("%c%" PRIu64 " %" PRIu64, space, owner, shared ? 0 : sample->mapping);
    uint64_t shift = key == KEY_PAGE ? sample->page_shift : key == KEY_BLOCK ? 21 : 0;
    if (sample->cause || (key == KEY_PAGE && !shift))
        return xasprintf("%c%" PRIu64 " unknown", space, owner);
    uint64_t position = sample->address + (shared ? mapping->offset - mapping->start : 0);
    return xasprintf("%c%" PRIu64 " %" PRIx64 "/%" PRIu64, space, owner,
                     position >> (key == KEY_CACHELINE ? 6 : shift), shift);
}

static bool is_memory(const struct view_spec *spec, enum key key)
{
    return key_is_address(key) || (key == KEY_MAPPING && !spec->by_name);
}

struct model {
    const struct kept_stream *stream;
    struct view_spec spec;
    struct filter filter;
    char *rows[SAMPLES];  // what each sample is grouped by; NULL if it is not selected
    char *pages[SAMPLES]; // NULL if it has no known page
};

static void add_condition(struct model *model, uint64_t *seed)
{
    enum key key = seeded_below(seed, key_info_count);
    if (key_is_address(key))
        return;
    const struct sample *samples = model->stream->samples.items;
    AUTO_FREE char *first = value_of(model->stream, &samples[seeded_below(seed, SAMPLES)], key);
    AUTO_FREE char *second = value_of(model->stream, &samples[seeded_below(seed, SAMPLES)], key);
    bool negated = seeded_below(seed, 2);
    AUTO_FREE char *text =
        xasprintf("%s%s=%s,%s", key_infos[key].name, negated ? "!" : "", first, second);
    assert_succeeds(filter_add_where(&model->filter, text));
    for (size_t i = 0; i < SAMPLES; i++) {
        AUTO_FREE char *value = value_of(model->stream, &samples[i], key);
        if ((!strcmp(value, first) || !strcmp(value, second)) == negated)
            free(TAKE(model->rows[i]));
    }
}

static void model_init(struct model *model, const struct kept_stream *stream, uint64_t seed)
{
    *model = (struct model){.stream = stream};
    struct view_spec *spec = &model->spec;
    *spec =
        (struct view_spec){.filter = &model->filter, .split_sizes = true, .by_name = seed % 7 == 0};
    key_list_add(&spec->keys, seed % key_info_count);
    for (uint64_t more = seeded_below(&seed, 3); more; more--)
        key_list_add(&spec->keys, seeded_below(&seed, key_info_count));

    for (size_t i = 0; i < SAMPLES; i++) {
        const struct sample *sample = &stream->samples.items[i];
        if (sample->cause && !sample->mapping)
            continue;
        struct buffer row = {0};
        buffer_printf(&row, "%" PRIu64, sample->event);
        for (const enum key *key = spec->keys.items; key < spec->keys.items + spec->keys.count;
             key++) {
            AUTO_FREE char *value =
                is_memory(spec, *key)
                    ? memory_of(stream, sample, *key, !key_list_has(&spec->keys, KEY_PID))
                    : value_of(stream, sample, *key);
            buffer_printf(&row, "|%s", value);
        }
        model->rows[i] = buffer_text(&row);
        if (!sample->cause && sample->page_shift)
            model->pages[i] = memory_of(stream, sample, KEY_PAGE, true);
    }
    for (uint64_t conditions = seeded_below(&seed, 3); conditions; conditions--)
        add_condition(model, &seed);
}

static void model_deinit(struct model *model)
{
    for (size_t i = 0; i < SAMPLES; i++) {
        free(model->rows[i]);
        free(model->pages[i]);
    }
    filter_deinit(&model->filter);
}

static bool same(const char *a, const char *b)
{
    return a && b && !strcmp(a, b);
}

struct figures {
    double samples, weight, event_weight, pages, huge, sized;
    double tlb_known, tlb_misses, miss_weight, latencies, latency_sum;
};

static struct figures figures_of(const struct model *model, size_t member)
{
    const struct sample *samples = model->stream->samples.items;
    struct figures sum = {0};
    for (size_t i = 0; i < SAMPLES; i++) {
        double weight = (double)samples[i].period;
        sum.event_weight +=
            model->rows[i] && samples[i].event == samples[member].event ? weight : 0;
        if (!same(model->rows[i], model->rows[member]))
            continue;
        sum.samples++;
        sum.weight += weight;
        bool sized = samples[i].page_shift && !is_kernel(model->stream, &samples[i]) &&
                     samples[i].event != 3;
        sum.sized += sized ? weight : 0;
        sum.huge += sized && samples[i].page_shift > 12 ? weight : 0;
        sum.tlb_known += samples[i].tlb != TLB_UNKNOWN ? weight : 0;
        sum.tlb_misses += samples[i].tlb == TLB_MISS;
        sum.miss_weight += samples[i].tlb == TLB_MISS ? weight : 0;
        sum.latencies += samples[i].latency ? weight : 0;
        sum.latency_sum += (double)samples[i].latency * weight;
        bool is_new = model->pages[i];
        for (size_t j = 0; is_new && j < i; j++)
            is_new =
                !same(model->pages[j], model->pages[i]) || !same(model->rows[j], model->rows[i]);
        sum.pages += is_new;
    }
    return sum;
}

static void assert_cell(const struct table *table, size_t row, const char *name, bool known,
                        double expected)
{
    int column = table_find_column(table, name);
    const struct cell *cell = &table_row(table, row)[column];
    assert_int_equal(cell->known, known);
    double value =
        table->columns.items[column].type == CELL_COUNT ? (double)cell->number : cell->real;
    if (known && __builtin_fabs(value - expected) > 1e-9)
        fail_msg("%s is %g, not %g", name, value, expected);
}

// Pinning a row must select one whole group of the model. Returns a member of it.
static size_t find_member(const struct model *model, const struct view_result *result, size_t row,
                          const struct batch *all)
{
    AUTO(filter_deinit) struct filter pinned = {0};
    filter_extend(&pinned, &model->filter);
    view_result_pin(result, row, &pinned);
    struct selector *selector = selector_create(&pinned, &model->stream->catalog);
    size_t count = 0;
    const uint32_t *indexes = selector_run(selector, all, &count);
    if (count != result->rows[row].samples)
        fail_msg("a row of %" PRIu64 " samples, such as %s by %s, selects %zu",
                 result->rows[row].samples, count ? model->rows[indexes[0]] : "none",
                 key_infos[model->spec.keys.items[0]].name, count);
    size_t member = indexes[0];
    for (size_t i = 0; i < count; i++)
        assert_true(same(model->rows[indexes[i]], model->rows[member]));
    selector_destroy(selector);
    return member;
}

static void check_row(const struct view_result *result, size_t row, const struct figures *sum)
{
    const struct table *table = &result->table;
    assert_cell(table, row, "samples", true, sum->samples);
    assert_cell(table, row, "percent", true, 100 * sum->weight / sum->event_weight);
    assert_cell(table, row, "pages", sum->pages > 0, sum->pages);
    assert_cell(table, row, "huge_percent", sum->sized > 0, 100 * sum->huge / sum->sized);
    assert_cell(table, row, "tlb_misses", sum->tlb_known > 0, sum->tlb_misses);
    assert_cell(table, row, "tlb_miss_percent", sum->tlb_known > 0,
                100 * sum->miss_weight / sum->tlb_known);
    assert_cell(table, row, "mean_latency", sum->latencies > 0, sum->latency_sum / sum->latencies);
    double split = 0;
    for (size_t i = 0; i < result->rows[row].size_count; i++)
        split += result->rows[row].sizes[i].weight;
    assert_true(split == sum->weight);
}

static void check_order(struct view *limited, const struct view_result *result)
{
    const struct table *table = &result->table;
    size_t percent = (size_t)table_find_column(table, "percent");
    for (size_t row = 1; row < table->row_count; row++) {
        const struct cell *before = table_row(table, row - 1), *after = table_row(table, row);
        int order = cell_compare(CELL_PERCENT, &after[percent], &before[percent]);
        for (size_t i = 0; !order && i < result->key_columns; i++)
            order = cell_compare(table->columns.items[i].type, &before[i], &after[i]);
        assert_true(order <= 0);
    }
    AUTO(view_result_deinit) struct view_result top;
    view_finish(limited, &top);
    assert_int_equal(top.table.row_count + top.table.omitted, table->row_count);
    for (size_t i = 0; i < top.table.cells.count; i++)
        assert_false(cell_compare(table->columns.items[i % table->columns.count].type,
                                  &top.table.cells.items[i], &table->cells.items[i]));
}

static void views_agree_with_the_model(void **state)
{
    for (uint64_t seed = 0; seed < 400; seed++) {
        AUTO_KEPT_STREAM struct kept_stream stream;
        kept_stream_init(&stream);
        kept_stream_invent(&stream, seed, SAMPLES);
        AUTO(model_deinit) struct model model;
        model_init(&model, &stream, seed);
        AUTO(collector_deinit) struct collector collector;
        collector_init(&collector, NULL);
        struct view *view = collector_add_view(&collector, &model.spec);
        struct view_spec first_three = model.spec;
        first_three.limit = 3;
        struct view *limited = collector_add_view(&collector, &first_three);
        assert_succeeds(kept_stream_play(&stream, seed % 3 ? SAMPLES : 7, &collector.sink));
        AUTO(view_result_deinit) struct view_result result;
        view_finish(view, &result);

        AUTO(batch_deinit) struct batch all;
        batch_init(&all, SAMPLE_ALL_COLUMNS, SAMPLES);
        uint64_t selected = 0, in_rows = 0;
        for (size_t i = 0; i < SAMPLES; i++) {
            batch_append(&all, &stream.samples.items[i]);
            selected += model.rows[i] != NULL;
        }
        for (size_t row = 0; row < result.table.row_count; row++) {
            struct figures sum = figures_of(&model, find_member(&model, &result, row, &all));
            check_row(&result, row, &sum);
            in_rows += result.rows[row].samples;
        }
        assert_int_equal(in_rows, selected);
        assert_int_equal(result.summary.selected, selected);
        assert_int_equal(result.summary.samples, SAMPLES);
        check_order(limited, &result);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(views_agree_with_the_model)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
