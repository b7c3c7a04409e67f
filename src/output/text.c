#include "output/formats.h"
#include "output/html/blocks.h"
#include "output/short_names.h"
#include "output/text_layout.h"
#include "pagesnoop/output/escape.h"

enum {
    WIDEST_PARAGRAPH = 120,
    WIDEST_ITEM = 96,
    LABEL_WIDTH = 6,
    SUBLABEL_WIDTH = 8,
    SHORT_LEAD = 12 // moving a command away from so few columns gains nothing
};

#define TITLES SIZE_MAX // as the number of a row

// Spaces are held back until something follows them, so that no line ends in one.
struct line {
    struct printer *printer;
    struct buffer text;
    size_t spaces;
};

static void line_deinit(struct line *line)
{
    buffer_deinit(&line->text);
}

static void put(struct line *line, enum tone tone, const char *text, size_t length)
{
    static const char *const codes[TONE_COUNT] = {
        [TONE_DIM] = "\033[2m",   [TONE_BOLD] = "\033[1m",   [TONE_GOOD] = "\033[32m",
        [TONE_WARN] = "\033[33m", [TONE_BAD] = "\033[1;31m", [TONE_ACCENT] = "\033[36m"};
    if (!length)
        return;
    memset(buffer_reserve(&line->text, line->spaces), ' ', line->spaces);
    line->text.size += line->spaces;
    line->spaces = 0;
    bool colored = line->printer->style.color && codes[tone];
    if (colored)
        append_text(&line->text, codes[tone]);
    buffer_append(&line->text, text, length);
    if (colored)
        append_text(&line->text, "\033[0m");
}

static void end_line(struct line *line)
{
    append_text(&line->text, "\n");
    printer_emit(line->printer, &line->text);
    line->spaces = 0;
}

// A cell's text, of which a wrapping column puts a part on each line.
struct field {
    struct buffer text;
    size_t width;
    size_t done; // bytes
};

static void put_aligned(struct line *line, const struct column *column, size_t padding,
                        enum tone tone, const char *text, size_t length)
{
    bool left =
        column->type == CELL_NAME || column->type == CELL_TEXT || column->type == CELL_BOOLEAN;
    line->spaces += left ? 0 : padding;
    put(line, tone, text, length);
    line->spaces += (left ? padding : 0) + COLUMN_GAP;
}

// Puts as much of the text as belongs on this line.
static void put_field(struct line *line, const struct column *column, size_t width, enum tone tone,
                      struct field *field)
{
    const char *text = (const char *)field->text.bytes + field->done;
    size_t length = field->text.size - field->done;
    size_t used = field->done ? text_width(text) : field->width;
    if (used <= width) {
        put_aligned(line, column, width - used, tone, text, length);
        field->done += length;
        return;
    }
    AUTO_BUFFER struct buffer part = {0};
    if (column->flags & COLUMN_WRAP)
        buffer_append(&part, text, length = text_line_length(text, width));
    else
        text_append_fitted(&part, text, width, line->printer->style.utf8);
    used = text_width(buffer_text(&part));
    put_aligned(line, column, width - min_u64(width, used), tone, buffer_text(&part), part.size);
    field->done += length + strspn(text + length, " ");
}

static void put_bar(struct line *line, size_t width, enum tone tone, double percent)
{
    static const char *const blocks[] = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█"};
    bool utf8 = line->printer->style.utf8;
    double share = percent > 100 ? 1 : percent > 0 ? percent / 100 : 0;
    size_t eighths = (size_t)(share * (double)width * 8 + 0.5);
    if (!utf8)
        eighths = (eighths + 4) / 8 * 8;
    AUTO_BUFFER struct buffer bar = {0};
    for (size_t left = eighths; left; left -= min_u64(left, 8))
        append_text(&bar, utf8 ? blocks[min_u64(left, 8)] : "#");
    put(line, tone, buffer_text(&bar), bar.size);
    line->spaces += width - (eighths + 7) / 8 + COLUMN_GAP;
}

static enum tone tone_of(const struct cell *cell)
{
    return cell->known || cell->label || cell->tone ? cell->tone : TONE_DIM;
}

// A bar takes the colour of the first coloured cell in its row.
static enum tone bar_tone(const struct table *table, const struct cell *cells)
{
    for (size_t i = 0; i < table->columns.count; i++)
        if (cells[i].tone)
            return cells[i].tone;
    return TONE_ACCENT;
}

// `fields` has one for each column, as the row above left them.
static void print_row(struct line *line, const struct table *table,
                      const struct text_column *layout, size_t row, struct field *fields)
{
    const struct column *columns = table->columns.items;
    const struct cell *cells = row == TITLES ? NULL : table_row(table, row);
    for (size_t i = 0; i < table->columns.count; i++) {
        struct buffer *text = &fields[i].text;
        fields[i].done = 0;
        if (!layout[i].shown || (cells && repeats_above(table, row, i)))
            continue;
        const char *short_name = cells ? short_name_of(&layout[i].names, &cells[i]) : NULL;
        text->size = 0;
        if (!cells)
            column_append_title(text, &columns[i]);
        else if (short_name)
            append_text(text, short_name);
        else
            cell_append_text(text, &columns[i], &cells[i], line->printer->style.utf8);
        fields[i].width = text_width(buffer_text(text));
    }
    for (bool first = true, more = true; more; first = false) {
        more = false;
        for (size_t i = 0; i < table->columns.count; i++) {
            if (!layout[i].shown)
                continue;
            put_field(line, &columns[i], layout[i].width, cells ? tone_of(&cells[i]) : TONE_BOLD,
                      &fields[i]);
            more |= fields[i].done < fields[i].text.size;
            if (layout[i].bar && cells && first && cells[i].known)
                put_bar(line, layout[i].bar, bar_tone(table, cells), cells[i].real);
            else if (layout[i].bar)
                line->spaces += layout[i].bar + COLUMN_GAP;
        }
        end_line(line);
    }
}

// Between parts a column may grow, but it neither shrinks nor goes.
static void keep_widths(struct printer *printer, const struct table *table,
                        struct text_column *layout)
{
    for (size_t i = 0; i < min_u64(table->columns.count, ARRAY_SIZE(printer->widths)); i++) {
        layout[i].shown = !(table->columns.items[i].flags & COLUMN_HIDDEN);
        layout[i].width = printer->widths[i] = max_u64(layout[i].width, printer->widths[i]);
    }
}

void text_print_table(struct printer *printer, const struct table *table)
{
    size_t count = table->columns.count;
    AUTO_FREE struct text_column *layout =
        text_layout(table, printer->in_parts ? 0 : printer->style.width, printer->style.utf8);
    if (printer->in_parts)
        keep_widths(printer, table, layout);
    else
        text_layout_shorten(layout, table, printer->style.width, printer->style.utf8);
    AUTO(line_deinit) struct line line = {.printer = printer};
    AUTO_FREE struct field *fields = xcalloc(count + 1, sizeof(*fields));
    if (!printer->printed_rows)
        print_row(&line, table, layout, TITLES, fields);
    for (size_t row = 0; row < table->row_count; row++)
        print_row(&line, table, layout, row, fields);
    for (size_t i = 0; i < count; i++) {
        buffer_deinit(&fields[i].text);
        short_names_deinit(&layout[i].names);
    }
    if (table->omitted)
        print_paragraph(printer, TONE_DIM, "%s and %s more row%s",
                        printer->style.utf8 ? "…" : "...", format_count(table->omitted).text,
                        plural(table->omitted));
}

void print_paragraph(struct printer *printer, enum tone tone, const char *format, ...)
{
    AUTO_FREE char *raw = FORMAT_ARGUMENTS(format);
    if (printer->format == FORMAT_HTML)
        html_put_paragraph(printer->blocks, tone, "", raw);
    if (printer->format != FORMAT_TEXT)
        return;
    AUTO_FREE char *text = escape(raw, printer->style.utf8 ? 0 : ESCAPE_ASCII);
    size_t indent = strspn(text, " ");
    size_t width =
        printer->style.width ? min_u64(printer->style.width, WIDEST_PARAGRAPH) : SIZE_MAX;
    width -= min_u64(indent, width - 1);

    AUTO(line_deinit) struct line line = {.printer = printer};
    const char *rest = text + indent;
    do {
        size_t length = text_line_length(rest, width);
        line.spaces = indent;
        put(&line, tone, rest, length);
        end_line(&line);
        rest += length + strspn(rest + length, " ");
    } while (*rest);
}

void print_blank_line(struct printer *printer)
{
    print_paragraph(printer, TONE_PLAIN, "%s", "");
}

// What is left of an item's line.
static size_t room_after(const struct printer *printer, size_t indent)
{
    unsigned width = printer->style.width;
    return max_u64(width && width < WIDEST_ITEM ? width : WIDEST_ITEM, indent + 20) - indent;
}

// Wraps between words, and leaves the last line open. Returns the length of the text on that line.
static size_t put_words(struct line *line, enum tone tone, size_t indent, const char *raw)
{
    AUTO_FREE char *text = escape(raw, line->printer->style.utf8 ? 0 : ESCAPE_ASCII);
    size_t room = room_after(line->printer, indent);
    for (const char *rest = text;;) {
        size_t length = strcspn(rest, " ");
        for (size_t next;
             rest[length] && (next = length + 1 + strcspn(rest + length + 1, " ")) <= room;)
            length = next;
        put(line, tone, rest, length);
        rest += length + strspn(rest + length, " ");
        if (!*rest)
            return length;
        end_line(line);
        line->spaces = indent;
    }
}

void print_item(struct printer *printer, enum tone tone, const char *lead, const char *format, ...)
{
    AUTO_FREE char *text = FORMAT_ARGUMENTS(format);
    if (printer->format == FORMAT_HTML)
        html_put_paragraph(printer->blocks, tone, lead, text);
    if (printer->format != FORMAT_TEXT || !*text)
        return;
    AUTO(line_deinit) struct line line = {.printer = printer};
    put(&line, tone, lead, strlen(lead));
    put_words(&line, tone, strlen(lead), text);
    end_line(&line);
}

void print_labelled_line(struct printer *printer, const struct labelled *parts)
{
    if (printer->format == FORMAT_HTML)
        html_put_labelled(printer->blocks, parts);
    if (printer->format != FORMAT_TEXT)
        return;
    AUTO(line_deinit) struct line line = {.printer = printer};
    size_t indent = max_u64(strlen(parts->label), LABEL_WIDTH) + 1;
    put(&line, TONE_BOLD, parts->label, strlen(parts->label));
    line.spaces = indent - strlen(parts->label);
    if (parts->sublabel) {
        size_t length = strlen(parts->sublabel), width = max_u64(length, SUBLABEL_WIDTH) + 2;
        put(&line, TONE_PLAIN, parts->sublabel, length);
        line.spaces += width - length;
        indent += width;
    }
    size_t taken = put_words(&line, parts->tone, indent, parts->text);
    if (parts->command) {
        AUTO_FREE char *whole = escape(parts->command, printer->style.utf8 ? 0 : ESCAPE_ASCII);
        if (taken > SHORT_LEAD && taken + 1 + text_width(whole) > room_after(printer, indent)) {
            end_line(&line);
            line.spaces = indent;
        } else {
            line.spaces += taken > 0;
        }
        put(&line, TONE_ACCENT, whole, strlen(whole));
    }
    end_line(&line);
}

void print_labelled(struct printer *printer, enum tone tone, const char *label, const char *format,
                    ...)
{
    AUTO_FREE char *text = FORMAT_ARGUMENTS(format);
    print_labelled_line(printer, &(struct labelled){label, .text = text, .tone = tone});
}

void print_labelled_command(struct printer *printer, const char *label, const char *lead,
                            const char *format, ...)
{
    AUTO_FREE char *command = FORMAT_ARGUMENTS(format);
    print_labelled_line(printer, &(struct labelled){label, .text = lead, .command = command});
}

void print_literal(struct printer *printer, const char *literal)
{
    if (printer->format == FORMAT_HTML) {
        html_put_literal(printer->blocks, literal);
        return;
    }
    struct printer unwrapped = *printer;
    unwrapped.style.width = 0;
    print_paragraph(&unwrapped, TONE_ACCENT, "       %s", literal);
}

void print_section(struct printer *printer, enum section_kind kind, const char *title)
{
    if (printer->format == FORMAT_HTML)
        html_put_section(printer->blocks, kind, title);
}
