#include "output/layout_text.h"

#include "pagesnoop/tally/member_shares.h"

#include <inttypes.h>

enum {
    MOST_ROWS = 40,       // beyond that, runs of members without samples make one row
    FEWEST_PAGES = 64,    // the first-level TLB covers fewer
    LARGEST_HOT_PART = 4, // one byte in so many
};

enum {
    AT_OFFSET,
    AT_SIZE,
    AT_MEMBER,
    AT_TYPE,
    AT_SHARE
};

static const struct column columns[] = {
    [AT_OFFSET] = {.name = "offset", .type = CELL_ID},
    [AT_SIZE] = {.name = "size", .type = CELL_ID},
    [AT_MEMBER] = {.name = "member", .type = CELL_NAME},
    [AT_TYPE] = {.name = "type", .type = CELL_NAME},
    [AT_SHARE] = {"percent", "SHARE", CELL_PERCENT, COLUMN_BAR, 0},
};

struct drawing {
    struct table table;
    uint64_t line_size, line; // of the cache: the last line that was marked
    uint64_t end;             // of the members so far
    uint64_t holes;           // bytes
};

// A row that is no member.
static struct cell *add_note(struct drawing *drawing, uint64_t offset, const char *text)
{
    struct cell *row = table_add_row(&drawing->table);
    for (size_t i = 0; i < ARRAY_SIZE(columns); i++)
        row[i] = (struct cell){.label = "", .tone = TONE_DIM};
    row[AT_OFFSET] = (struct cell){.number = offset, .known = true, .tone = TONE_DIM};
    row[AT_MEMBER] = (struct cell){.text = text, .known = true, .tone = TONE_DIM};
    return row;
}

static void add_gap(struct drawing *drawing, uint64_t start, uint64_t size, const char *text)
{
    add_note(drawing, start, text)[AT_SIZE] =
        (struct cell){.number = size, .known = true, .tone = TONE_DIM};
}

static void add_hole(struct drawing *drawing, uint64_t end, const char *text)
{
    if (end <= drawing->end)
        return;
    if (text)
        add_gap(drawing, drawing->end, end - drawing->end, text);
    drawing->holes += end - drawing->end;
}

static void begin_row(struct drawing *drawing, uint64_t offset)
{
    add_hole(drawing, offset, "(hole)");
    drawing->end = max_u64(drawing->end, offset);
    if (!drawing->line_size || offset / drawing->line_size == drawing->line)
        return;
    drawing->line = offset / drawing->line_size;
    add_note(drawing, drawing->line * drawing->line_size,
             table_printf(&drawing->table, "--- cache line %" PRIu64 " ---", drawing->line));
}

static void add_member(struct drawing *drawing, const struct member_shares *shares, size_t index)
{
    const struct laid_out_member *member = &shares->members.items[index];
    struct cell *row = table_add_row(&drawing->table);
    row[AT_OFFSET] = cell_number(member->offset);
    row[AT_SIZE] = cell_number(member->size);
    row[AT_MEMBER] = cell_text(member->name);
    row[AT_TYPE] = cell_text(member->type);
    if (shares->weights[index] > 0)
        row[AT_SHARE] = cell_percent(shares->weights[index], shares->total);
    if (member->bits) {
        row[AT_OFFSET].label =
            table_printf(&drawing->table, "%" PRIu64 ":%u", member->offset, member->first_bit);
        row[AT_SIZE].label =
            table_printf(&drawing->table, "%u bit%s", member->bits, plural(member->bits));
    }
}

static void draw(struct drawing *drawing, const struct member_shares *shares, uint64_t size)
{
    const struct laid_out_member *members = shares->members.items;
    size_t count = shares->members.count;
    table_add_columns(&drawing->table, columns, ARRAY_SIZE(columns));
    for (size_t first = 0, next; first < count; first = next) {
        begin_row(drawing, members[first].offset);
        next = first;
        do {
            add_hole(drawing, members[next].offset, NULL);
            drawing->end = max_u64(drawing->end, members[next].offset + members[next].size);
        } while (++next < count && count > MOST_ROWS &&
                 shares->weights[first] + shares->weights[next] <= 0);
        if (next == first + 1)
            add_member(drawing, shares, first);
        else
            add_gap(drawing, members[first].offset, drawing->end - members[first].offset,
                    table_printf(&drawing->table, "(%zu members)", next - first));
    }
    add_hole(drawing, size, "(padding)");
}

void print_layout(struct printer *printer, const struct type_tally *tally,
                  const struct data_type *type, uint64_t pages)
{
    AUTO(member_shares_deinit) struct member_shares shares;
    member_shares_init(&shares, tally, type);
    if (!shares.members.count)
        return;
    struct drawing drawing = {.line_size = tally->catalog->header->cacheline_size};
    draw(&drawing, &shares, type->size);
    print_blank_line(printer);
    AUTO_FREE char *holes =
        xasprintf("; holes and padding waste %s", format_count(drawing.holes).text);
    print_paragraph(printer, TONE_BOLD, "%s: %s bytes%s, of which %s took samples%s.", type->name,
                    format_count(type->size).text,
                    shares.has_open_end ? " and an open-ended array" : "",
                    format_count(shares.sampled_bytes).text, drawing.holes ? holes : "");
    print_table(printer, &drawing.table);
    table_deinit(&drawing.table);
    if (shares.namesakes > 0)
        print_paragraph(
            printer, TONE_WARN,
            "%s of this name's samples are on another layout, which is not drawn.",
            format_percent(100 * shares.namesakes / (shares.namesakes + shares.total)).text);
    // A field with few samples may be touched at every visit: a store does not wait for memory.
    if (pages >= FEWEST_PAGES && !shares.has_open_end && shares.sampled_bytes &&
        shares.sampled_bytes <= type->size / LARGEST_HOT_PART)
        print_paragraph(printer, TONE_ACCENT,
                        "In a table of their own, those %s bytes would need 1/%" PRIu64
                        " of the space: fewer pages, not only larger ones. Take along any field "
                        "that is written with them, since stores get few samples.",
                        format_count(shares.sampled_bytes).text, type->size / shares.sampled_bytes);
}
