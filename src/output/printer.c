#include "output/formats.h"
#include "output/html/blocks.h"
#include "pagesnoop/output/escape.h"

// Escaping has left no line break, so only commas and quotes call for quoting.
static void csv_append_cell(struct buffer *line, enum cell_type type, const struct cell *cell)
{
    if (!cell->known)
        return;
    if (!cell_type_is_text(type) || !strpbrk(cell->text, ",\"")) {
        cell_append_plain(line, type, cell);
        return;
    }
    AUTO_BUFFER struct buffer text = {0};
    cell_append_plain(&text, type, cell);
    append_text(line, "\"");
    for (size_t i = 0; i < text.size; i++) {
        if (text.bytes[i] == '"')
            append_text(line, "\"");
        buffer_append(line, &text.bytes[i], 1);
    }
    append_text(line, "\"");
}

// The text of each column in the latest row.
struct pieces {
    struct buffer *items;
    size_t count;
};

static struct pieces pieces_of(const struct table *table)
{
    return (struct pieces){xcalloc(table->columns.count + 1, sizeof(struct buffer)),
                           table->columns.count};
}

static void pieces_deinit(struct pieces *pieces)
{
    for (size_t i = 0; i < pieces->count; i++)
        buffer_deinit(&pieces->items[i]);
    free(pieces->items);
}

static void csv_print_rows(struct printer *printer, const struct table *table)
{
    AUTO_BUFFER struct buffer line = {0};
    AUTO(pieces_deinit) struct pieces pieces = pieces_of(table);
    size_t count = table->columns.count;
    for (size_t i = 0; !printer->printed_header && i < count; i++)
        buffer_printf(&line, "%s%c", table->columns.items[i].name, i + 1 < count ? ',' : '\n');
    printer->printed_header = true;
    printer_emit(printer, &line);
    for (size_t row = 0; row < table->row_count; row++) {
        for (size_t i = 0; i < count; i++) {
            struct buffer *piece = &pieces.items[i];
            if (!repeats_above(table, row, i)) {
                piece->size = 0;
                csv_append_cell(piece, table->columns.items[i].type, &table_row(table, row)[i]);
                append_text(piece, i + 1 < count ? "," : "\n");
            }
            buffer_append(&line, piece->bytes, piece->size);
        }
        printer_emit(printer, &line);
    }
}

// Whether `outer`, a path of groups, is `group` or encloses it.
static bool encloses(const char *outer, const char *group)
{
    size_t length = strlen(outer);
    return !length || (!strncmp(outer, group, length) && (!group[length] || group[length] == '.'));
}

// Closes and opens objects until `open` names the group.
static void json_enter_group(struct json *json, struct buffer *open, const char *group)
{
    while (!encloses(buffer_text(open), group)) {
        json_close(json, '}');
        const char *dot = strrchr(buffer_text(open), '.');
        open->size = dot ? (size_t)(dot - buffer_text(open)) : 0;
    }
    while (group[open->size]) {
        const char *rest = group + open->size + (open->size > 0);
        AUTO_FREE char *name = xstrndup(rest, strcspn(rest, "."));
        json_open(json, name, '{');
        buffer_printf(open, "%s%s", open->size ? "." : "", name);
    }
}

static void json_summary(struct json *json, const struct table *table)
{
    json_open(json, "summary", '{');
    AUTO_BUFFER struct buffer open = {0};
    VECTOR_FOR_EACH(field, &table->summary) {
        json_enter_group(json, &open, field->group ? field->group : "");
        json_cell(json, field->name, field->type, field->cell);
    }
    json_enter_group(json, &open, "");
    json_open(json, "warnings", '[');
    VECTOR_FOR_EACH(warning, &table->warnings)
        json_cell(json, NULL, CELL_TEXT, cell_text(*warning));
    json_close(json, ']');
    json_close(json, '}');
}

// A table in parts has its summary last, since it is not known before.
static void json_print(struct printer *printer, const struct table *table, bool starts, bool ends)
{
    AUTO_BUFFER struct buffer out = {0};
    AUTO(pieces_deinit) struct pieces pieces = pieces_of(table);
    struct json *json = &printer->json;
    json->out = &out;
    json->line_depth = printer->one_line ? 0 : 2;
    if (starts) {
        json_open(json, NULL, '{');
        if (ends)
            json_summary(json, table);
        json_open(json, "rows", '[');
    }
    for (size_t row = 0; row < table->row_count; row++) {
        json_open(json, NULL, '{');
        for (size_t i = 0; i < table->columns.count; i++) {
            const struct column *column = &table->columns.items[i];
            struct buffer *piece = &pieces.items[i];
            if (!repeats_above(table, row, i)) {
                piece->size = 0;
                json->out = piece;
                json_cell(json, column->name, column->type, table_row(table, row)[i]);
                json->out = &out;
            }
            json->has_members = true;
            buffer_append(&out, piece->bytes, piece->size);
        }
        json_close(json, '}');
        printer_emit(printer, &out);
    }
    if (ends) {
        json_close(json, ']');
        if (!starts)
            json_summary(json, table);
        json_close(json, '}');
        append_text(&out, "\n");
    }
    printer_emit(printer, &out);
    json->out = NULL;
}

static void print(struct printer *printer, const struct table *table, bool ends)
{
    bool starts = !printer->in_parts;
    printer->in_parts |= !ends;
    if (printer->format == FORMAT_CSV)
        csv_print_rows(printer, table);
    else if (printer->format == FORMAT_JSON)
        json_print(printer, table, starts, ends);
    else if (printer->format == FORMAT_HTML)
        html_put_table(printer->blocks, table);
    else if (table->row_count || (ends && !printer->printed_rows))
        text_print_table(printer, table);
    printer->printed_rows = ends ? 0 : printer->printed_rows + table->row_count;
    printer->in_parts = !ends;
}

void print_table(struct printer *printer, const struct table *table)
{
    print(printer, table, true);
}

void print_part(struct printer *printer, const struct table *table)
{
    print(printer, table, false);
}
