#include "pagesnoop/output/browser.h"

#include "pagesnoop/base/words.h"
#include "pagesnoop/output/escape.h"
#include "pagesnoop/output/printer.h"

#include <inttypes.h>
#include <string.h>

static const enum key groupings[] = {KEY_CGROUP,   KEY_PID,   KEY_TID,      KEY_MAPPING,
                                     KEY_FUNCTION, KEY_BLOCK, KEY_PAGE_SIZE};

static struct key_list keys_for(enum key grouping)
{
    struct key_list keys = {0};
    key_list_add(&keys, grouping);
    if (grouping == KEY_TID)
        key_list_add(&keys, KEY_COMM);
    if (grouping == KEY_PAGE_SIZE)
        key_list_add(&keys, KEY_PAGE_KIND);
    return keys;
}

column_set browser_columns(const struct view_spec *spec)
{
    struct view_spec widest = *spec;
    for (size_t i = 0; i < ARRAY_SIZE(groupings); i++)
        key_list_add(&widest.keys, groupings[i]);
    widest.split_sizes = true;
    widest.skip_pages = false;
    return view_columns(&widest) | SAMPLE_BIT(SAMPLE_VARIABLE); // which says whose a .bss is
}

static void set_sort(struct browser_level *level, const char *column)
{
    free(level->sort);
    AUTO_FREE char *name = xstrndup(column, strcspn(column, ":"));
    level->sort = xstrdup(words_match(name, "share") ? "percent" : name);
    level->reversed = false;
}

static bool is_figure(const char *column)
{
    for (size_t i = 0; view_figure_name(i); i++)
        if (words_match(column, view_figure_name(i)))
            return true;
    return false;
}

// Whether the column that it sorts by is there under any keys.
static bool sorts_any_rows(const struct browser_level *level)
{
    return is_figure(level->sort) && !words_match(level->sort, "threads") &&
           !words_match(level->sort, "writers");
}

bool browser_descends(const struct browser *browser)
{
    return is_figure(browser_level(browser)->sort) != browser_level(browser)->reversed;
}

void browser_init(struct browser *browser, const struct view_spec *spec, bool utf8)
{
    *browser = (struct browser){.limit = spec->limit, .utf8 = utf8, .of_stalls = spec->of_stalls};
    VECTOR_PUSH(&browser->levels, (struct browser_level){.keys = spec->keys});
    struct browser_level *level = browser_level(browser);
    filter_extend(&level->filter, spec->filter);
    const char *selection = spec->filter ? spec->filter->description : NULL;
    level->title = escape(selection ? selection : "all", utf8 ? 0 : ESCAPE_ASCII);
    set_sort(level, spec->sort ? spec->sort : "percent");
    const char *direction = spec->sort ? strchr(spec->sort, ':') : NULL;
    level->reversed = direction && words_match(direction, ":desc") != browser_descends(browser);
}

static void pop_level(struct browser *browser)
{
    struct browser_level *level = browser_level(browser);
    filter_deinit(&level->filter);
    free(level->title);
    free(level->sort);
    free(level->followed);
    buffer_deinit(&level->search);
    browser->levels.count--;
}

void browser_deinit(struct browser *browser)
{
    while (browser->levels.count)
        pop_level(browser);
    VECTOR_FREE(&browser->levels);
    VECTOR_FREE(&browser->listed);
    view_result_deinit(&browser->result);
    interval_destroy(browser->interval);
}

// The row's keys as the screen shows them.
static char *row_text(const struct browser *browser, size_t row)
{
    const struct table *table = &browser->result.table;
    AUTO_BUFFER struct buffer text = {0};
    for (size_t i = 0; i < browser->result.key_columns; i++) {
        if (!browser_shows(browser, i))
            continue;
        buffer_printf(&text, "%s", text.size ? " " : "");
        cell_append_text(&text, &table->columns.items[i], &table_row(table, row)[i], browser->utf8);
    }
    return xstrdup(buffer_text(&text));
}

// Tells a row from the others, also in later intervals. A mapping's extent may grow meanwhile.
static char *row_identity(const struct browser *browser, size_t row)
{
    const struct view_result *result = &browser->result;
    if (result->keys.count == 1 && result->keys.items[0] == KEY_MAPPING)
        return xasprintf("%" PRIu64 " %" PRIu64, result->rows[row].pin.space,
                         result->rows[row].pin.mapping);
    return row_text(browser, row);
}

static void list_rows(struct browser *browser)
{
    struct browser_level *level = browser_level(browser);
    size_t cursor = level->followed ? browser->cursor : 0;
    browser->listed.count = 0;
    for (size_t row = 0; row < browser->result.table.row_count; row++) {
        AUTO_FREE char *text = level->search.size ? row_text(browser, row) : NULL;
        if (text && !strcasestr(text, buffer_text(&level->search)))
            continue;
        AUTO_FREE char *identity = level->followed ? row_identity(browser, row) : NULL;
        if (identity && !strcmp(identity, level->followed))
            cursor = browser->listed.count;
        VECTOR_PUSH(&browser->listed, row);
        if (browser->listed.count == browser->limit)
            break;
    }
    browser->cursor = browser->listed.count ? min_u64(cursor, browser->listed.count - 1) : 0;
}

// A pid says little alone. Its name goes after the keys, out of the way of view_result_pin.
static void name_processes(struct view_result *result, const struct catalog *catalog)
{
    if (result->keys.items[0] != KEY_PID || key_list_has(&result->keys, KEY_COMM))
        return;
    AUTO(map_deinit) struct map latest = {0};
    MAP_FOR_EACH(entry, &catalog->described) {
        if (entry->key != FACT_PROCESS)
            continue;
        const struct process *process = entry->value.pointer;
        union map_value *id = map_slot(&latest, process->pid, 0);
        id->number = max_u64(id->number, process->id);
    }
    struct column column = {.name = "process", .type = CELL_NAME, .flags = COLUMN_KEY};
    table_insert_column(&result->table, result->key_columns, column, CELL_EMPTY);
    for (size_t row = 0; row < result->table.row_count; row++) {
        struct cell *cells = table_row(&result->table, row);
        const union map_value *id = map_find(&latest, cells[0].number, 0);
        if (id)
            cells[result->key_columns] = cell_text(catalog_process(catalog, id->number)->name);
    }
    result->key_columns++;
}

static void aggregate(struct browser *browser)
{
    if (!browser->interval)
        return;
    struct browser_level *level = browser_level(browser);
    AUTO_FREE char *sort =
        xasprintf("%s:%s", level->sort, browser_descends(browser) ? "desc" : "asc");
    struct view_spec spec = {.keys = level->keys,
                             .filter = &level->filter,
                             .sort = sort,
                             .split_sizes = true,
                             .of_stalls = browser->of_stalls};
    struct view *view = view_create(&spec, &browser->interval->catalog);
    if (browser->interval->samples.count)
        view_add(view, &browser->interval->samples);
    view_result_deinit(&browser->result);
    view_finish(view, &browser->result);
    view_destroy(view);
    // The catalog's totals are of the whole run, which one interval's samples cannot account for.
    summary_set_unsampled(&browser->result.summary, browser->interval->unsampled_ratio);
    name_processes(&browser->result, &browser->interval->catalog);
    list_rows(browser);
}

void browser_show(struct browser *browser, struct interval *interval)
{
    interval_destroy(browser->interval);
    browser->interval = interval;
    aggregate(browser);
}

static void follow_cursor(struct browser *browser)
{
    free(browser_level(browser)->followed);
    browser_level(browser)->followed =
        row_identity(browser, browser->listed.items[browser->cursor]);
}

static void stop_following(struct browser *browser)
{
    free(TAKE(browser_level(browser)->followed));
}

void browser_move(struct browser *browser, long rows)
{
    if (!browser->listed.count)
        return;
    long wanted = (long)browser->cursor + rows;
    browser->cursor = wanted < 0 ? 0 : min_u64(wanted, browser->listed.count - 1);
    if (wanted < 0)
        stop_following(browser);
    else
        follow_cursor(browser);
}

// MOST_KEYS at the bottom.
static enum key next_grouping(const struct browser *browser)
{
    bool has_process = false, has_mapping = false, has_function = false;
    VECTOR_FOR_EACH(level, &browser->levels) {
        for (size_t i = 0; i < level->keys.count; i++) {
            enum key key = level->keys.items[i];
            if (key_is_address(key))
                return MOST_KEYS;
            has_process |= key == KEY_PID || key == KEY_TID;
            has_mapping |= key == KEY_MAPPING;
            has_function |= key == KEY_FUNCTION;
        }
    }
    if (has_mapping)
        return has_function ? MOST_KEYS : KEY_FUNCTION;
    return has_process ? KEY_MAPPING : KEY_PID;
}

void browser_enter(struct browser *browser)
{
    enum key grouping = next_grouping(browser);
    if (!browser->listed.count || grouping == MOST_KEYS)
        return;
    follow_cursor(browser);
    size_t row = browser->listed.items[browser->cursor];
    const struct browser_level *above = browser_level(browser);
    struct browser_level level = {.keys = keys_for(grouping), .title = row_text(browser, row)};
    set_sort(&level, sorts_any_rows(above) ? above->sort : "percent");
    level.reversed = sorts_any_rows(above) && above->reversed;
    filter_extend(&level.filter, &above->filter);
    view_result_pin(&browser->result, row, &level.filter);
    VECTOR_PUSH(&browser->levels, level);
    aggregate(browser);
}

void browser_back(struct browser *browser)
{
    if (browser_level(browser)->search.size)
        browser_level(browser)->search.size = 0;
    else if (browser->levels.count > 1)
        pop_level(browser);
    aggregate(browser);
}

void browser_regroup(struct browser *browser, int step)
{
    struct browser_level *level = browser_level(browser);
    long count = ARRAY_SIZE(groupings), next = 0;
    for (long i = 0; i < count; i++)
        if (groupings[i] == level->keys.items[0])
            next = (i + count + step) % count;
    level->keys = keys_for(groupings[next]);
    level->search.size = 0;
    if (!sorts_any_rows(level))
        set_sort(level, "percent");
    stop_following(browser);
    aggregate(browser);
}

bool browser_shows(const struct browser *browser, size_t column)
{
    const struct table *table = &browser->result.table;
    const struct column *described = &table->columns.items[column];
    if (described->flags & COLUMN_HIDDEN)
        return false;
    if (described->type == CELL_TIME && browser->interval->thinning > 1)
        return false; // the longest stall may be among those left out
    if (!strcmp(described->name, "pid"))
        for (size_t depth = 0; depth + 1 < browser->levels.count; depth++)
            if (key_list_has(&browser->levels.items[depth].keys, KEY_PID) &&
                !key_list_has(&browser->result.keys, KEY_PID))
                return false; // the path names it
    if (column < browser->result.key_columns || !strcmp(described->name, "percent"))
        return true;
    for (size_t row = 0; row < table->row_count; row++)
        if (table_row(table, row)[column].known)
            return true;
    return false;
}

void browser_sort(struct browser *browser, int step)
{
    const struct table *table = &browser->result.table;
    struct browser_level *level = browser_level(browser);
    long count = table->columns.count;
    long column = count ? table_find_column(table, level->sort) : 0;
    for (long tried = 0; tried < count; tried++) {
        column = (column + count + step) % count;
        const char *name = table->columns.items[column].name;
        struct view_spec spec = {
            .keys = level->keys, .sort = name, .of_stalls = browser->of_stalls};
        AUTO_ERROR struct error *unsortable = view_check(&spec);
        // The column `end` is shown as a size, which its order would not match.
        if (!unsortable && strcmp(name, "end") != 0 && browser_shows(browser, column)) {
            set_sort(level, name);
            break;
        }
    }
    stop_following(browser);
    aggregate(browser);
}

void browser_reverse(struct browser *browser)
{
    browser_level(browser)->reversed = !browser_level(browser)->reversed;
    stop_following(browser);
    aggregate(browser);
}

void browser_search_changed(struct browser *browser)
{
    stop_following(browser);
    list_rows(browser);
}
