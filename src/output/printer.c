#include "pagesnoop/output/escape.h"
#include "pagesnoop/output/formats.h"

#include <errno.h>

void printer_emit(struct printer *printer, struct buffer *line)
{
    if (line->size && fwrite(line->bytes, line->size, 1, printer->file) != 1 && !printer->failure)
        printer->failure = errno;
    line->size = 0;
}

// Escaping has left no line break, so only commas and quotes call for quoting.
static void csv_append_cell(struct buffer *line, enum cell_type type, const struct cell *cell)
{
    if (!cell->known)
        return;
    if ((type != CELL_NAME && type != CELL_TEXT) || !strpbrk(cell->text, ",\"")) {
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

static void csv_print_rows(struct printer *printer, const struct table *table)
{
    AUTO_BUFFER struct buffer line = {0};
    size_t count = table->columns.count;
    for (size_t i = 0; !printer->printed_header && i < count; i++)
        buffer_printf(&line, "%s%c", table->columns.items[i].name, i + 1 < count ? ',' : '\n');
    printer->printed_header = true;
    printer_emit(printer, &line);
    for (size_t row = 0; row < table->row_count; row++) {
        for (size_t i = 0; i < count; i++) {
            csv_append_cell(&line, table->columns.items[i].type, &table_row(table, row)[i]);
            append_text(&line, i + 1 < count ? "," : "\n");
        }
        printer_emit(printer, &line);
    }
}

// Starts a member or an element: on a line of its own, unless `depth` is 0.
static void json_begin(const struct printer *printer, struct buffer *out, bool first, int depth,
                       const char *name)
{
    append_text(out, first ? "" : ",");
    if (depth && !printer->one_line)
        buffer_printf(out, "\n%*s", 2 * depth, "");
    else if (!first)
        append_text(out, " ");
    if (name) {
        append_text(out, "\"");
        append_text(out, name);
        append_text(out, "\": ");
    }
}

// Whether `outer`, a path of groups, is `group` or encloses it.
static bool encloses(const char *outer, const char *group)
{
    size_t length = strlen(outer);
    return !length || (!strncmp(outer, group, length) && (!group[length] || group[length] == '.'));
}

// Closes and opens objects until `open` names the group. Returns whether it opened one.
static bool json_enter_group(const struct printer *printer, struct buffer *out, struct buffer *open,
                             const char *group, bool first)
{
    while (!encloses(buffer_text(open), group)) {
        append_text(out, "}");
        const char *dot = strrchr(buffer_text(open), '.');
        open->size = dot ? (size_t)(dot - buffer_text(open)) : 0;
    }
    bool opened = false;
    for (; group[open->size]; opened = true) {
        const char *rest = group + open->size + (open->size > 0);
        AUTO_FREE char *name = xstrndup(rest, strcspn(rest, "."));
        json_begin(printer, out, first || opened, open->size ? 0 : 2, name);
        append_text(out, "{");
        buffer_printf(open, "%s%s", open->size ? "." : "", name);
    }
    return opened;
}

static void json_append_summary(const struct printer *printer, const struct table *table,
                                bool first, struct buffer *out)
{
    json_begin(printer, out, first, 1, "summary");
    append_text(out, "{");
    AUTO_BUFFER struct buffer open = {0};
    for (size_t i = 0; i < table->summary.count; i++) {
        const struct summary_field *field = &table->summary.items[i];
        bool opened = json_enter_group(printer, out, &open, field->group ? field->group : "", !i);
        json_begin(printer, out, !i || opened, field->group ? 0 : 2, field->name);
        cell_append_json(out, field->type, &field->cell);
    }
    json_enter_group(printer, out, &open, "", false);
    json_begin(printer, out, !table->summary.count, 2, "warnings");
    append_text(out, "[");
    for (size_t i = 0; i < table->warnings.count; i++) {
        struct cell warning = cell_text(table->warnings.items[i]);
        json_begin(printer, out, !i, 0, NULL);
        cell_append_json(out, CELL_TEXT, &warning);
    }
    append_text(out, printer->one_line ? "]}" : "]\n  }");
}

static void json_print_rows(struct printer *printer, const struct table *table, struct buffer *out)
{
    for (size_t row = 0; row < table->row_count; row++) {
        json_begin(printer, out, !printer->printed_rows && !row, 2, NULL);
        append_text(out, "{");
        for (size_t i = 0; i < table->columns.count; i++) {
            json_begin(printer, out, !i, 0, table->columns.items[i].name);
            cell_append_json(out, table->columns.items[i].type, &table_row(table, row)[i]);
        }
        append_text(out, "}");
        printer_emit(printer, out);
    }
}

// A table in parts has its summary last, since it is not known before.
static void json_print(struct printer *printer, const struct table *table, bool starts, bool ends)
{
    AUTO_BUFFER struct buffer out = {0};
    if (starts) {
        append_text(&out, "{");
        if (ends)
            json_append_summary(printer, table, true, &out);
        json_begin(printer, &out, !ends, 1, "rows");
        append_text(&out, "[");
    }
    json_print_rows(printer, table, &out);
    if (ends) {
        bool has_rows = printer->printed_rows || table->row_count;
        append_text(&out, has_rows && !printer->one_line ? "\n  ]" : "]");
        if (!starts)
            json_append_summary(printer, table, false, &out);
        append_text(&out, printer->one_line ? "}\n" : "\n}\n");
    }
    printer_emit(printer, &out);
}

static void print(struct printer *printer, const struct table *table, bool ends)
{
    bool starts = !printer->in_parts;
    printer->in_parts |= !ends;
    if (printer->format == FORMAT_CSV)
        csv_print_rows(printer, table);
    else if (printer->format == FORMAT_JSON)
        json_print(printer, table, starts, ends);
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
