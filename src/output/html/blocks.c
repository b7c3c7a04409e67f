#include "output/html/blocks.h"
#include "output/formats.h"
#include "output/text_layout.h"
#include "pagesnoop/output/escape.h"

enum {
    LONGEST_TEXT = 1200,     // characters
    LONGEST_LITERAL = 16384, // bytes
    WIDEST_NAME = 90,
};

static const char *const tone_names[TONE_COUNT] = {
    [TONE_PLAIN] = "",    [TONE_DIM] = "muted", [TONE_BOLD] = "bold",    [TONE_GOOD] = "good",
    [TONE_WARN] = "warn", [TONE_BAD] = "bad",   [TONE_ACCENT] = "accent"};

void html_put_text(struct json *out, const char *key, const char *text)
{
    if (!text) {
        json_cell(out, key, CELL_TEXT, CELL_EMPTY);
        return;
    }
    AUTO_FREE char *escaped = escape(text, 0);
    AUTO_BUFFER struct buffer fitted = {0};
    text_append_fitted(&fitted, escaped, LONGEST_TEXT, true);
    // Characters of no width could still make it long.
    fitted.size = min_u64(fitted.size, (size_t)4 * LONGEST_TEXT);
    json_cell(out, key, CELL_TEXT, (struct cell){.text = buffer_text(&fitted), .known = true});
}

void html_put_split(struct json *out, const struct size_share *sizes, size_t count, double whole)
{
    json_open(out, NULL, '[');
    for (size_t i = 0; i < count; i++) {
        json_open(out, NULL, '[');
        html_put_number(out, NULL, sizes[i].page_size);
        json_cell(out, NULL, CELL_PERCENT, cell_percent(sizes[i].weight, whole));
        json_close(out, ']');
    }
    json_close(out, ']');
}

static void open_block(struct json *out, const char *kind)
{
    json_open(out, NULL, '{');
    html_put_text(out, "kind", kind);
}

void html_put_section(struct json *out, enum section_kind kind, const char *title)
{
    open_block(out, kind == SECTION_SUMMARY ? "summary" : "detail");
    html_put_text(out, "text", title);
    json_close(out, '}');
}

void html_put_paragraph(struct json *out, enum tone tone, const char *lead, const char *text)
{
    open_block(out, *text ? "paragraph" : "gap");
    html_put_text(out, "tone", tone_names[tone]);
    html_put_text(out, "lead", lead);
    html_put_text(out, "text", text);
    json_close(out, '}');
}

// It is shown whole or not at all, since half a command is another command.
void html_put_literal(struct json *out, const char *literal)
{
    if (strlen(literal) > LONGEST_LITERAL) {
        html_put_paragraph(out, TONE_WARN, "",
                           "This is too long for the page; --format text has it.");
        return;
    }
    open_block(out, "literal");
    json_cell(out, "text", CELL_TEXT, cell_text(literal));
    json_close(out, '}');
}

void html_put_labelled(struct json *out, const struct labelled *parts)
{
    bool fits = parts->command && strlen(parts->command) <= LONGEST_LITERAL;
    open_block(out, "labelled");
    html_put_text(out, "tone", tone_names[parts->tone]);
    html_put_text(out, "lead", parts->label);
    html_put_text(out, "sublabel", parts->sublabel);
    html_put_text(out, "text", parts->text);
    json_cell(out, "command", CELL_TEXT, cell_text(fits ? parts->command : NULL));
    json_close(out, '}');
    if (parts->command && !fits)
        html_put_literal(out, parts->command);
}

static void put_column(struct json *out, const struct column *column)
{
    AUTO_BUFFER struct buffer title = {0};
    column_append_title(&title, column);
    json_open(out, NULL, '{');
    html_put_text(out, "name", column->name);
    html_put_text(out, "title", buffer_text(&title));
    html_put_text(out, "type",
                  column->type == CELL_NAME                                   ? "name"
                  : column->type == CELL_ADDRESS                              ? "address"
                  : column->type == CELL_TEXT || column->type == CELL_BOOLEAN ? "text"
                                                                              : "number");
    json_cell(out, "bar", CELL_BOOLEAN, cell_number(!!(column->flags & COLUMN_BAR)));
    json_close(out, '}');
}

// The text, the value to sort by, the tone, and a shorter text if there is one.
static void put_cell(struct json *out, const struct column *column, const struct cell *cell,
                     const char *shortened)
{
    AUTO_BUFFER struct buffer text = {0};
    cell_append_text(&text, column, cell, true);
    json_open(out, NULL, '[');
    html_put_text(out, NULL, buffer_text(&text));
    if (cell_type_is_text(column->type))
        json_cell(out, NULL, CELL_BOOLEAN, (struct cell){.number = 1, .known = cell->known});
    else
        json_cell(out, NULL, column->type, *cell);
    html_put_text(out, NULL, tone_names[cell->known || cell->label ? cell->tone : TONE_DIM]);
    if (shortened)
        html_put_text(out, NULL, shortened);
    json_close(out, ']');
}

void html_put_table(struct json *out, const struct table *table)
{
    const struct column *columns = table->columns.items;
    AUTO_FREE struct text_column *layout = text_layout(table, 0, true);
    open_block(out, "table");
    json_open(out, "columns", '[');
    for (size_t i = 0; i < table->columns.count; i++) {
        if (layout[i].shown)
            put_column(out, &columns[i]);
        if (layout[i].shown && columns[i].type == CELL_NAME)
            short_names_init(&layout[i].names, table, i, WIDEST_NAME, true);
    }
    json_close(out, ']');
    json_open(out, "rows", '[');
    for (size_t row = 0; row < table->row_count; row++) {
        const struct cell *cells = table_row(table, row);
        json_open(out, NULL, '[');
        for (size_t i = 0; i < table->columns.count; i++)
            if (layout[i].shown)
                put_cell(out, &columns[i], &cells[i], short_name_of(&layout[i].names, &cells[i]));
        json_close(out, ']');
    }
    json_close(out, ']');
    html_put_number(out, "omitted", table->omitted);
    json_close(out, '}');
    for (size_t i = 0; i < table->columns.count; i++)
        short_names_deinit(&layout[i].names);
}

void html_put_rounds(struct json *out, const double *huge, const double *base, size_t count)
{
    open_block(out, "rounds");
    json_open(out, "rounds", '[');
    for (size_t i = 0; i < count; i++) {
        json_open(out, NULL, '{');
        json_cell(out, "huge", CELL_REAL, cell_real(huge[i]));
        json_cell(out, "base", CELL_REAL, cell_real(base[i]));
        json_close(out, '}');
    }
    json_close(out, ']');
    json_close(out, '}');
}
