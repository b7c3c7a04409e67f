// A row whose memory has ended can gain nothing. If enough such rows of its event come before it,
// it can never be shown, and only its weight is kept.
#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/query/view_layout.h"

static bool row_has_ended(const struct view *view, const struct sweep *sweep, size_t row)
{
    const uint64_t *words = row_table_record(&view->rows, row);
    for (size_t i = 0; i < view->spec.keys.count; i++) {
        enum key key = view->spec.keys.items[i];
        if (view_key_is_memory(&view->spec, key) && !key_is_address(key) &&
            sweep_has_ended(sweep, FACT_MAPPING, words[view->first_key_word + i]))
            return true;
    }
    return sweep_space_has_ended(sweep, words[WORD_SPACE]);
}

static void note_dropped(struct view *view, size_t row)
{
    struct event_rows *dropped = map_record(
        &view->dropped, row_table_record(&view->rows, row)[WORD_EVENT], 0, sizeof(*dropped));
    dropped->count++;
    dropped->weight += view_counts(view, row)->weight;
}

// Returns each row's new number or DROPPED_ROW, or NULL if all stay.
static uint32_t *choose_survivors(struct view *view, const struct sweep *sweep)
{
    size_t needed = view->spec.limit ? view->spec.limit : view->spec.rows_needed, count = 0;
    if (!view->tells_memory_apart || !needed)
        return NULL;
    AUTO_FREE uint32_t *ended = xcalloc(view->rows.count, sizeof(*ended));
    for (uint32_t row = 0; row < view->rows.count; row++)
        if (row_has_ended(view, sweep, row))
            ended[count++] = row;
    if (count / 2 <= needed)
        return NULL;

    // A name is still told from a namesake whose row is dropped.
    lookup_find_collisions(&view->lookup, &view->rows, &view->spec.keys, view->first_key_word);
    AUTO(view_layout_deinit) struct layout layout;
    view_layout_init(&layout, view);
    qsort_r(ended, count, sizeof(*ended), layout_compare_rows, &layout);
    AUTO(map_deinit) struct map seen = {0}; // by event
    uint32_t *new_rows = xcalloc(view->rows.count, sizeof(*new_rows));
    for (const uint32_t *row = ended; row < ended + count; row++) {
        if (map_slot(&seen, row_table_record(&view->rows, *row)[WORD_EVENT], 0)->number++ < needed)
            continue;
        note_dropped(view, *row);
        new_rows[*row] = DROPPED_ROW;
    }
    for (uint32_t row = 0, next = 0; row < view->rows.count; row++)
        if (new_rows[row] != DROPPED_ROW)
            new_rows[row] = next++;
    return new_rows;
}

// For the vectors that go by row.
#define DROP_ROWS(vector, new_rows, deinit)                       \
    do {                                                          \
        size_t kept_ = 0;                                         \
        for (size_t row_ = 0; row_ < (vector)->count; row_++)     \
            if ((new_rows)[row_] == DROPPED_ROW)                  \
                deinit(&(vector)->items[row_]);                   \
            else                                                  \
                (vector)->items[kept_++] = (vector)->items[row_]; \
        (vector)->count = kept_;                                  \
    } while (0)

static void renumber_rows(struct view *view, const uint32_t *new_rows)
{
    struct row_table kept = {.key_words = view->rows.key_words,
                             .record_words = view->rows.record_words};
    for (size_t row = 0; row < view->rows.count; row++) {
        if (new_rows[row] == DROPPED_ROW)
            continue;
        const uint64_t *record = row_table_record(&view->rows, row);
        uint32_t number = row_table_find_one(&kept, record);
        memcpy(row_table_record(&kept, number), record, kept.record_words * sizeof(*record));
    }
    DROP_ROWS(&view->hardware, new_rows, (void));
    DROP_ROWS(&view->stalls, new_rows, latencies_deinit);
    DROP_ROWS(&view->sharers, new_rows, sharers_deinit);
    row_table_deinit(&view->rows);
    view->rows = kept;
}

static void renumber_sizes(struct view *view, const uint32_t *new_rows)
{
    struct map sizes = {0};
    __typeof__(view->shares) shares = {0};
    map_reserve(&sizes, view->sizes.count);
    MAP_FOR_EACH(entry, &view->sizes) {
        if (new_rows[entry->key] == DROPPED_ROW)
            continue;
        VECTOR_PUSH(&shares, view->shares.items[entry->value.number - 1]);
        map_slot(&sizes, new_rows[entry->key], entry->subkey)->number = shares.count;
    }
    map_deinit(&view->sizes);
    VECTOR_FREE(&view->shares);
    view->sizes = sizes;
    view->shares = shares;
}

void view_sweep(struct view *view, struct sweep *sweep)
{
    const struct catalog *catalog = view->catalog;
    shares_sweep(&view->summary.shares, sweep);
    selector_sweep(view->selector);
    lookup_sweep(&view->lookup);

    AUTO_FREE uint32_t *new_rows = choose_survivors(view, sweep);
    if (new_rows) {
        renumber_rows(view, new_rows);
        renumber_sizes(view, new_rows);
    }
    page_set_sweep(&view->pages, sweep, new_rows);
    if (!view->tells_memory_apart)
        return;

    for (size_t row = 0; row < view->rows.count; row++) {
        const struct mapping *shown = view_row_mapping(view, row);
        sweep_keep(sweep, FACT_MAPPING, shown ? shown->id : 0);
    }
    sweep->work += view->rows.count;
    // These follow the catalog, a sweep behind.
    MAP_KEEP_IF(entry, &view->phases, catalog_shared(catalog, entry->key & ~SPACE_SHARED));
    MAP_KEEP_IF(entry, &view->shown_by_space, catalog_shared(catalog, entry->key & ~SPACE_SHARED));
    MAP_KEEP_IF(entry, &view->variables, catalog_mapping(catalog, entry->key));
}
