#include "output/text_layout.h"

#include "output/formats.h"
#include "pagesnoop/output/escape.h"

#include <ctype.h>
#include <string.h>

enum {
    WIDEST_BAR = 20,
    NARROWEST_BAR = 8,
    ROOMY_NAME = 32,
    READABLE_NAME = 20,
    NARROWEST_NAME = 8,
    WIDEST_NAME = 100,
};

void column_append_title(struct buffer *out, const struct column *column)
{
    const char *title = column->title ? column->title : column->name;
    for (; *title; title++) {
        char letter = column->title ? *title : *title == '_' ? ' ' : (char)toupper(*title);
        buffer_append(out, &letter, 1);
    }
}

static struct text_column measure(const struct table *table, size_t index, bool utf8)
{
    const struct column *column = &table->columns.items[index];
    if (column->flags & COLUMN_HIDDEN)
        return (struct text_column){0};
    AUTO_BUFFER struct buffer text = {0};
    column_append_title(&text, column);
    struct text_column result = {.shown = !(column->flags & COLUMN_HIDE_EMPTY),
                                 .width = max_u64(text.size, column->width),
                                 .bar = column->flags & COLUMN_BAR ? WIDEST_BAR : 0};
    for (size_t row = 0; row < table->row_count; row++) {
        if (repeats_above(table, row, index))
            continue;
        const struct cell *cell = &table_row(table, row)[index];
        text.size = 0;
        cell_append_text(&text, column, cell, utf8);
        result.width = max_u64(result.width, text_width(buffer_text(&text)));
        result.shown |= cell->known || cell->label;
    }
    return result;
}

static size_t capped(const struct column *column, size_t width, size_t name_width)
{
    bool flexible = column->type == CELL_NAME || (column->flags & COLUMN_WRAP);
    return flexible ? min_u64(width, name_width) : width;
}

static size_t total_width(const struct table *table, const struct text_column *layout,
                          size_t name_width, size_t bar)
{
    size_t total = 0;
    for (size_t i = 0; i < table->columns.count; i++) {
        if (!layout[i].shown)
            continue;
        total += (total ? COLUMN_GAP : 0) +
                 capped(&table->columns.items[i], layout[i].width, name_width);
        total += layout[i].bar && bar ? COLUMN_GAP + bar : 0;
    }
    return total;
}

// From the left, each minor column stays if there is room for it.
static void choose_minor_columns(const struct table *table, struct text_column *layout,
                                 size_t width)
{
    AUTO_FREE bool *waiting = xcalloc(table->columns.count + 1, sizeof(*waiting));
    for (size_t i = 0; i < table->columns.count; i++) {
        waiting[i] = layout[i].shown && (table->columns.items[i].flags & COLUMN_MINOR);
        layout[i].shown &= !waiting[i];
    }
    for (size_t i = 0; i < table->columns.count; i++) {
        if (waiting[i]) {
            layout[i].shown = true;
            layout[i].shown = total_width(table, layout, ROOMY_NAME, NARROWEST_BAR) <= width;
        }
    }
}

// Gives up, in this order: long bars, long names, minor columns, bars, readable names.
static void fit(const struct table *table, struct text_column *layout, size_t width)
{
    choose_minor_columns(table, layout, width);
    size_t bar =
        total_width(table, layout, READABLE_NAME, NARROWEST_BAR) > width ? 0 : NARROWEST_BAR;
    size_t name_width = NARROWEST_NAME;
    while (name_width < max_u64(WIDEST_NAME, width / 2) &&
           total_width(table, layout, name_width + 1, bar) <= width)
        name_width++;
    while (bar && bar < WIDEST_BAR && total_width(table, layout, name_width, bar + 1) <= width)
        bar++;
    for (size_t i = 0; i < table->columns.count; i++) {
        layout[i].width = capped(&table->columns.items[i], layout[i].width, name_width);
        layout[i].bar = min_u64(layout[i].bar, bar);
    }
}

struct text_column *text_layout(const struct table *table, size_t width, bool utf8)
{
    struct text_column *layout = xcalloc(table->columns.count + 1, sizeof(*layout));
    for (size_t i = 0; i < table->columns.count; i++)
        layout[i] = measure(table, i, utf8);
    if (width)
        fit(table, layout, width);
    return layout;
}

static bool has_only_code_beyond(const struct table *table, size_t column, size_t length)
{
    for (size_t row = 0; row < table->row_count; row++) {
        const struct cell *cell = &table_row(table, row)[column];
        const char *text = cell->label ?: cell->known ? cell->text : "";
        if (strlen(text) > length && !strpbrk(text, "<;"))
            return false;
    }
    return true;
}

void text_layout_shorten(struct text_column *layout, const struct table *table, size_t width,
                         bool utf8)
{
    for (size_t i = 0; i < table->columns.count; i++) {
        const struct column *column = &table->columns.items[i];
        if (!layout[i].shown || column->type != CELL_NAME || column->flags & COLUMN_WRAP)
            continue;
        if (!width && layout[i].width > WIDEST_NAME && has_only_code_beyond(table, i, WIDEST_NAME))
            layout[i].width = WIDEST_NAME;
        short_names_init(&layout[i].names, table, i, layout[i].width, utf8);
    }
}
