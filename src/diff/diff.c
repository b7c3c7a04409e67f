#include "pagesnoop/diff/diff.h"

#include "pagesnoop/base/latency.h"

#include <math.h>
#include <string.h>

enum side {
    BEFORE,
    AFTER,
    SIDE_COUNT
};

enum figure {
    PERCENT_BEFORE,
    PERCENT_AFTER,
    PERCENT_CHANGE,
    HUGE_BEFORE,
    HUGE_AFTER,
    SIGNIFICANT,
    TIME_BEFORE, // these two are columns only for stalls
    TIME_AFTER,
    FIGURE_COUNT
};

static const struct column figure_columns[FIGURE_COUNT] = {
    {.name = "percent_before", .title = "BEFORE", .type = CELL_PERCENT},
    {.name = "percent_after", .title = "AFTER", .type = CELL_PERCENT},
    {.name = "percent_change", .title = "CHANGE", .type = CELL_POINTS},
    {"huge_percent_before", "WAS HUGE", CELL_PERCENT, .flags = COLUMN_HIDE_EMPTY},
    {"huge_percent_after", "IS HUGE", CELL_PERCENT, .flags = COLUMN_HIDE_EMPTY},
    {.name = "significant", .type = CELL_BOOLEAN, .flags = COLUMN_HIDE_EMPTY},
    {"stall_time_before", "TOOK", .type = CELL_TIME},
    {"stall_time_after", "TAKES", .type = CELL_TIME},
};

static size_t figure_count(const struct view_spec *spec)
{
    return spec->of_stalls ? FIGURE_COUNT : TIME_BEFORE;
}

// A row of either recording or of both.
struct pair {
    const struct cell *keys;
    const struct side_row *rows[SIDE_COUNT];
    struct cell figures[FIGURE_COUNT];
};

struct comparison {
    const struct diff_side *sides[SIDE_COUNT];
    const struct column *key_columns;
    size_t key_count;
    bool by_event; // otherwise each side has one event, and the two are compared whatever they are
    VECTOR(struct pair) pairs;
};

// Among the key columns and then the figures.
struct order {
    const struct comparison *comparison;
    bool chosen; // or else by the size of the change
    struct sort_order by;
};

const char *diff_figure_name(size_t index)
{
    return index < TIME_BEFORE ? figure_columns[index].name : NULL;
}

static struct error *parse_order(const struct view_spec *spec, struct order *order)
{
    if (!spec->sort)
        return NULL;
    const char *names[MOST_KEYS + FIGURE_COUNT];
    size_t count = 0;
    for (size_t i = 0; i < spec->keys.count; i++)
        names[count++] = key_infos[spec->keys.items[i]].column.name;
    for (size_t i = 0; i < figure_count(spec); i++)
        names[count++] = figure_columns[i].name;
    order->chosen = true;
    return sort_order_parse(spec->sort, names, count, spec->keys.count, "percent_after",
                            &order->by);
}

struct error *diff_check(const struct view_spec *spec)
{
    for (size_t i = 0; i < spec->keys.count; i++) {
        const struct key_info *key = &key_infos[spec->keys.items[i]];
        if (key->to_compare)
            return error_hint(error_usage("cannot compare by %s: %s differ from run to run",
                                          key->name, key->span ? "addresses" : "ids"),
                              "use --by %s", key->to_compare);
    }
    struct order order = {0};
    return error_context(parse_order(spec, &order), "--sort");
}

static int compare_keys(const void *left, const void *right, void *context)
{
    const struct comparison *comparison = context;
    const struct pair *a = left, *b = right;
    int order = 0;
    for (size_t i = 0; !order && i < comparison->key_count; i++)
        order = cell_compare(comparison->key_columns[i].type, &a->keys[i], &b->keys[i]);
    return order;
}

static void pair_rows(struct comparison *comparison)
{
    for (size_t s = 0; s < SIDE_COUNT; s++) {
        const struct diff_side *side = comparison->sides[s];
        for (size_t i = 0; i < side->rows.count; i++) {
            struct pair pair = {.keys = table_row(&side->keys, i)};
            pair.rows[s] = &side->rows.items[i];
            VECTOR_PUSH(&comparison->pairs, pair);
        }
    }
    if (!comparison->pairs.count)
        return;
    struct pair *pairs = comparison->pairs.items;
    qsort_r(pairs, comparison->pairs.count, sizeof(*pairs), compare_keys, comparison);
    size_t kept = 1;
    for (size_t i = 1; i < comparison->pairs.count; i++) {
        struct pair *last = &pairs[kept - 1];
        if (compare_keys(last, &pairs[i], comparison)) {
            pairs[kept++] = pairs[i];
        } else if (pairs[i].rows[AFTER]) {
            last->rows[AFTER] = pairs[i].rows[AFTER];
            last->keys = pairs[i].keys; // for the later labels
        } else {
            last->rows[BEFORE] = pairs[i].rows[BEFORE];
        }
    }
    comparison->pairs.count = kept;
}

// The event that the pair's share is of on one side; NULL if that side has no samples of it.
static const struct side_event *event_of(const struct comparison *comparison,
                                         const struct pair *pair, enum side s)
{
    const struct diff_side *side = comparison->sides[s];
    if (pair->rows[s])
        return &side->events.items[pair->rows[s]->event];
    enum side other = s == BEFORE ? AFTER : BEFORE;
    const char *name = comparison->sides[other]->events.items[pair->rows[other]->event].name;
    for (size_t i = 0; i < side->events.count; i++)
        if (!comparison->by_event || !strcmp(side->events.items[i].name, name))
            return &side->events.items[i];
    return NULL;
}

// Rates may differ, but not what is sampled.
static bool events_are_alike(const struct event *a, const struct event *b)
{
    return a && b && !strcmp(a->name, b->name) && a->meaning == b->meaning &&
           a->min_latency == b->min_latency && a->op == b->op &&
           a->tlb_misses_only == b->tlb_misses_only && a->kernel == b->kernel;
}

static enum diff_doubt doubt_about(const struct comparison *comparison,
                                   const struct side_event *const events[SIDE_COUNT])
{
    const struct diff_side *const *sides = comparison->sides;
    if (!sides[BEFORE]->events.count || !sides[AFTER]->events.count)
        return DOUBT_TOO_FEW_SAMPLES;
    if (!events[BEFORE] || !events[AFTER] ||
        !events_are_alike(catalog_event(&sides[BEFORE]->collector.catalog, events[BEFORE]->id),
                          catalog_event(&sides[AFTER]->collector.catalog, events[AFTER]->id)))
        return DOUBT_UNLIKE_EVENTS;
    if (!sides[BEFORE]->sliced)
        return DOUBT_ROWS_ARE_TIMES;
    for (size_t s = 0; s < SIDE_COUNT; s++)
        if (!slices_suffice(&events[s]->slices, events[s]->samples))
            return DOUBT_TOO_FEW_SAMPLES;
    return DOUBT_NONE;
}

static void measure(const struct comparison *comparison, struct pair *pair, struct diff *diff)
{
    static const struct side_row absent;
    const struct side_event *events[SIDE_COUNT];
    struct sliced_share shares[SIDE_COUNT] = {0};
    struct cell *figures = pair->figures;
    for (size_t s = 0; s < SIDE_COUNT; s++) {
        const struct side_row *row = pair->rows[s] ? pair->rows[s] : &absent;
        events[s] = event_of(comparison, pair, s);
        figures[TIME_BEFORE + s] = cell_number(saturate_u64(slices_total(&row->slices)));
        if (!events[s])
            continue;
        shares[s] = (struct sliced_share){&row->slices, &events[s]->slices, events[s]->samples};
        figures[PERCENT_BEFORE + s] =
            cell_percent(slices_total(shares[s].part), slices_total(shares[s].whole));
        figures[HUGE_BEFORE + s] = cell_percent(row->huge_weight, row->sized_weight);
    }
    if (figures[PERCENT_BEFORE].known && figures[PERCENT_AFTER].known)
        figures[PERCENT_CHANGE] =
            cell_real(figures[PERCENT_AFTER].real - figures[PERCENT_BEFORE].real);
    enum diff_doubt doubt = doubt_about(comparison, events);
    if (doubt != DOUBT_NONE) {
        diff->doubt = doubt;
        return;
    }
    bool significant =
        change_is_significant(&shares[BEFORE], &shares[AFTER], comparison->pairs.count);
    figures[SIGNIFICANT] = cell_number(significant);
    figures[SIGNIFICANT].tone = figures[PERCENT_CHANGE].tone = significant ? TONE_BOLD : TONE_DIM;
    diff->judged++;
    diff->significant += significant;
}

// Changes that print alike count as equal, so that rounding noise does not order them.
static double size_of_change(const struct comparison *comparison, const struct pair *pair)
{
    const struct cell *change = &pair->figures[PERCENT_CHANGE],
                      *times = &pair->figures[TIME_BEFORE];
    if (comparison->sides[AFTER]->spec.of_stalls)
        return fabs((double)times[AFTER].number - (double)times[BEFORE].number);
    return change->known ? round(fabs(change->real) * 1e6) : -1;
}

static int compare_pairs(const void *left, const void *right, void *context)
{
    const struct order *order = context;
    const struct comparison *comparison = order->comparison;
    const struct pair *a = left, *b = right;
    int result;
    if (!order->chosen) {
        result = COMPARE(size_of_change(comparison, b), size_of_change(comparison, a));
    } else {
        bool is_key = order->by.column < comparison->key_count;
        size_t i = is_key ? order->by.column : order->by.column - comparison->key_count;
        const struct cell *x = is_key ? &a->keys[i] : &a->figures[i];
        const struct cell *y = is_key ? &b->keys[i] : &b->figures[i];
        result = cell_compare((is_key ? comparison->key_columns : figure_columns)[i].type, x, y);
        if (order->by.descending && x->known && y->known)
            result = -result;
    }
    return result ? result : compare_keys(a, b, (void *)comparison);
}

static void sort_pairs(struct comparison *comparison, const struct view_spec *spec)
{
    struct order order = {.comparison = comparison};
    error_destroy(parse_order(spec, &order)); // diff_check has passed it
    if (order.by.column >= spec->keys.count)
        order.by.column += comparison->key_count - spec->keys.count;
    if (comparison->pairs.count)
        qsort_r(comparison->pairs.items, comparison->pairs.count, sizeof(struct pair),
                compare_pairs, &order);
}

static void summarize_side(struct table *table, const char *group, const struct diff_side *side)
{
    AUTO_TABLE struct table own = {0};
    summary_describe(&side->summary, &side->collector.catalog, &own);
    table_summarize(&own, "resident", CELL_SIZE, diff_side_resident(side));
    VECTOR_FOR_EACH(field, &own.summary) {
        struct summary_field copy = {group, field->name, field->type, field->cell};
        if (field->group)
            copy.group = table_printf(table, "%s.%s", group, field->group);
        if (copy.cell.known && cell_type_is_text(copy.type))
            copy.cell.text = table_keep(table, copy.cell.text);
        copy.cell.label = NULL;
        VECTOR_PUSH(&table->summary, copy);
    }
    VECTOR_FOR_EACH(warning, &own.warnings) {
        const char *text = table_printf(table, "%s: %s", group, *warning);
        VECTOR_PUSH(&table->warnings, text);
    }
}

static const struct event *huge_event_of(const struct diff_side *side)
{
    return catalog_event(&side->collector.catalog, side->summary.huge_event);
}

static bool has_several_events(const struct diff_side *side)
{
    return side->collector.catalog.last_id[FACT_EVENT] > 1;
}

static bool measures_time(const struct diff_side *side)
{
    const struct event *event = huge_event_of(side);
    return event && event->meaning == MEANING_CPU_TIME && !has_several_events(side);
}

void diff_init(struct diff *diff, const struct view_spec *spec, struct diff_side *before,
               struct diff_side *after)
{
    *diff = (struct diff){0};
    diff_sides_name_rows(before, after);
    struct comparison comparison = {
        .sides = {before, after},
        .key_columns = after->keys.columns.items,
        .by_event = key_list_has(&spec->keys, KEY_EVENT) || has_several_events(before) ||
                    has_several_events(after),
    };
    comparison.key_count = after->keys.columns.count - !comparison.by_event;
    pair_rows(&comparison);
    VECTOR_FOR_EACH(pair, &comparison.pairs)
        measure(&comparison, pair, diff);
    sort_pairs(&comparison, spec);

    struct table *table = &diff->table;
    table_add_columns(table, comparison.key_columns, comparison.key_count);
    table_add_columns(table, figure_columns, figure_count(spec));
    if (key_list_has(&spec->keys, KEY_PAGE_SIZE)) // the key says it already
        for (size_t figure = HUGE_BEFORE; figure <= HUGE_AFTER; figure++)
            table->columns.items[comparison.key_count + figure].flags |= COLUMN_HIDDEN;
    VECTOR_FOR_EACH(pair, &comparison.pairs) {
        struct cell *cells = table_add_row(table);
        memcpy(cells, pair->keys, comparison.key_count * sizeof(*cells));
        memcpy(cells + comparison.key_count, pair->figures, figure_count(spec) * sizeof(*cells));
        for (size_t i = comparison.key_count + TIME_BEFORE; i < table->columns.count; i++)
            cells[i].label = table_keep(table, format_latency(cells[i].number).text);
        for (size_t s = 0; s < SIDE_COUNT && measures_time(before) && measures_time(after); s++)
            VECTOR_PUSH(&diff->times, pair->figures[TIME_BEFORE + s]);
    }
    table_limit(table, spec->limit);
    if (events_are_alike(huge_event_of(before), huge_event_of(after)))
        diff->huge_event = huge_event_of(after);
    summarize_side(table, "before", before);
    summarize_side(table, "after", after);
    VECTOR_FREE(&comparison.pairs);
}

void diff_deinit(struct diff *diff)
{
    table_deinit(&diff->table);
    VECTOR_FREE(&diff->times);
}
