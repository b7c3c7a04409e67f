#include "output/screen/parts.h"
#include "output/short_names.h"
#include "output/text_layout.h"
#include "pagesnoop/output/escape.h"
#include "pagesnoop/output/printer.h"

#include <curses.h>
#include <math.h>
#include <string.h>

enum {
    MARGIN = 2, // holds the cursor's mark
    GAP = 2,
    BAR_PADDING = 2,
    LEAST_BAR = 10,
    MOST_BAR = 50,
    LEAST_NAME = 8,
    GOOD_NAME = 38, // minor columns give way before a name gets less than this
    LEAST_FIGURE = 6,
};

struct field {
    size_t column;
    char *title;
    int width;
    bool is_name, is_sorted, has_bar;
    bool is_minor;
    struct short_names names;
};

struct layout {
    VECTOR(struct field) fields;
    int bar_width;
};

static char *cell_string(const struct browser *browser, size_t row, size_t column)
{
    const struct table *table = &browser->result.table;
    AUTO_BUFFER struct buffer text = {0};
    cell_append_text(&text, &table->columns.items[column], &table_row(table, row)[column],
                     browser->utf8);
    return xstrdup(buffer_text(&text));
}

static char *title_string(const struct browser *browser, const struct field *field)
{
    const struct column *column = &browser->result.table.columns.items[field->column];
    const char *down = browser->utf8 ? "▾" : "v", *up = browser->utf8 ? "▴" : "^";
    const char *mark = browser_descends(browser) ? down : up;
    AUTO_BUFFER struct buffer text = {0};
    column_append_title(&text, column);
    const char *title = buffer_text(&text);
    if (!field->is_sorted)
        return xstrdup(title);
    return field->is_name ? xasprintf("%s %s", title, mark) : xasprintf("%s %s", mark, title);
}

static struct field measure_field(const struct browser *browser, size_t index, size_t first,
                                  size_t end)
{
    const struct table *table = &browser->result.table;
    const struct column *column = &table->columns.items[index];
    bool is_key = index < browser->result.key_columns;
    struct field field = {
        .column = index,
        .is_name = column->type == CELL_NAME || column->type == CELL_TEXT,
        .is_sorted = table_find_column(table, browser_level(browser)->sort) == (int)index,
        .has_bar = !strcmp(column->name, "percent"),
    };
    field.is_minor = !field.is_sorted &&
                     (is_key ? column->flags & COLUMN_MINOR
                             : column->type != CELL_PERCENT &&
                                   (column->type != CELL_TIME || column->flags & COLUMN_MINOR));
    field.title = title_string(browser, &field);
    size_t width = max_u64(text_width(field.title), is_key ? 0 : LEAST_FIGURE);
    for (size_t i = first; i < end; i++) {
        AUTO_FREE char *text = cell_string(browser, browser->listed.items[i], index);
        width = max_u64(width, text_width(text));
    }
    field.width = (int)width;
    return field;
}

// With every name cut to at most `name_width`.
static int width_needed(const struct layout *layout, int name_width)
{
    int width = MARGIN + BAR_PADDING + LEAST_BAR - GAP;
    for (size_t i = 0; i < layout->fields.count; i++) {
        const struct field *field = &layout->fields.items[i];
        width += GAP + (field->is_name && field->width > name_width ? name_width : field->width);
    }
    return width;
}

static void fit_layout(struct layout *layout)
{
    for (size_t i = layout->fields.count; i-- && width_needed(layout, GOOD_NAME) > COLS;) {
        struct field *field = &layout->fields.items[i];
        if (!field->is_minor)
            continue;
        free(field->title);
        memmove(field, field + 1, (--layout->fields.count - i) * sizeof(*field));
    }
    int name_width = COLS;
    while (name_width > LEAST_NAME && width_needed(layout, name_width) > COLS)
        name_width--;
    int spare = COLS - width_needed(layout, name_width);
    layout->bar_width = spare + LEAST_BAR > MOST_BAR ? MOST_BAR : spare + LEAST_BAR;
    layout->bar_width = layout->bar_width < 0 ? 0 : layout->bar_width;
    VECTOR_FOR_EACH(field, &layout->fields)
        if (field->is_name && field->width > name_width)
            field->width = name_width;
}

// A figure that does not fit whole is left out rather than shortened.
static void put_field(int y, int x, const struct field *field, enum look look, const char *text)
{
    if (field->is_name)
        terminal_put(y, x, field->width, look, text);
    else if (x + field->width <= COLS)
        terminal_put(y, x + field->width - (int)text_width(text), field->width, look, text);
}

static int after_field(const struct layout *layout, const struct field *field, int x)
{
    return x + field->width + GAP + (field->has_bar ? BAR_PADDING + layout->bar_width : 0);
}

static void draw_titles(const struct layout *layout, int y)
{
    terminal_fill(y, 0, COLS, LOOK_TITLES);
    int x = MARGIN;
    for (size_t i = 0; i < layout->fields.count; i++) {
        const struct field *field = &layout->fields.items[i];
        put_field(y, x, field, field->is_sorted ? LOOK_SORTED : LOOK_TITLES, field->title);
        x = after_field(layout, field, x);
    }
}

// Bars are drawn to the scale of the largest share, so that small ones still show their split.
static void draw_row(const struct browser *browser, const struct layout *layout, size_t listed,
                     int y, double largest_share)
{
    size_t row = browser->listed.items[listed];
    const struct view_row *figures = &browser->result.rows[row];
    enum look look = listed == browser->cursor ? LOOK_CURSOR : LOOK_PLAIN;
    terminal_fill(y, 0, COLS, look);
    if (listed == browser->cursor)
        terminal_put(y, 0, 1, look, browser->utf8 ? "▸" : ">");
    int x = MARGIN;
    for (size_t i = 0; i < layout->fields.count; i++) {
        const struct field *field = &layout->fields.items[i];
        AUTO_FREE char *text = cell_string(browser, row, field->column);
        const struct cell *cell = &table_row(&browser->result.table, row)[field->column];
        put_field(y, x, field, look, short_name_of(&field->names, cell) ?: text);
        if (field->has_bar) {
            int left = x + field->width + 1;
            terminal_fill(y, left, layout->bar_width + BAR_PADDING, LOOK_PLAIN);
            draw_size_bar(y, left + 1, layout->bar_width, browser->interval->catalog.header,
                          figures->sizes, figures->size_count,
                          figures->event_weight * largest_share);
        }
        x = after_field(layout, field, x);
    }
}

static void draw_emptiness(const struct browser *browser, int y)
{
    const char *reason = "Nothing here was sampled in this interval.";
    if (browser->result.table.row_count)
        reason = "No row matches the filter.";
    else if (browser->of_stalls)
        reason = "No page fault here in this interval.";
    else if (!browser->interval->result.summary.samples)
        reason = "No samples in this interval: the target was idle.";
    else if (!browser->interval->result.summary.addressed)
        reason = "No sample of this interval has an address.";
    terminal_print(y, MARGIN, LOOK_DIM, "%s", reason);
}

static void scroll_to_cursor(struct screen *screen, size_t room)
{
    size_t cursor = screen->browser.cursor, count = screen->browser.listed.count;
    screen->first_row = min_u64(screen->first_row, min_u64(cursor, count - min_u64(count, room)));
    if (cursor >= screen->first_row + room)
        screen->first_row = cursor + 1 - room;
}

void draw_rows(struct screen *screen, int top, int bottom)
{
    const struct browser *browser = &screen->browser;
    if (bottom - top < 2)
        return;
    size_t room = bottom - top - 1;
    scroll_to_cursor(screen, room);
    size_t first = screen->first_row, end = min_u64(first + room, browser->listed.count);

    struct layout layout = {0};
    for (size_t column = 0; column < browser->result.table.columns.count; column++)
        if (browser_shows(browser, column))
            VECTOR_PUSH(&layout.fields, measure_field(browser, column, first, end));
    fit_layout(&layout);
    VECTOR_FOR_EACH(field, &layout.fields)
        if (field->is_name)
            short_names_init(&field->names, &browser->result.table, field->column, field->width,
                             browser->utf8);
    draw_titles(&layout, top);

    double largest_share = 0;
    for (size_t i = 0; i < browser->listed.count; i++) {
        const struct view_row *row = &browser->result.rows[browser->listed.items[i]];
        largest_share = fmax(largest_share, row->weight / row->event_weight);
    }
    for (size_t i = first; i < end; i++)
        draw_row(browser, &layout, i, top + 1 + (int)(i - first), largest_share);
    if (first == end)
        draw_emptiness(browser, top + 1);

    VECTOR_FOR_EACH(field, &layout.fields) {
        free(field->title);
        short_names_deinit(&field->names);
    }
    VECTOR_FREE(&layout.fields);
}
