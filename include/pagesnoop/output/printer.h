// Prints tables as text, CSV, JSON or parts of a page. Write errors stay in the stream, for its
// owner to check.
#pragma once

#include "pagesnoop/base/buffer.h"
#include "pagesnoop/base/units.h"
#include "pagesnoop/output/json.h"
#include "pagesnoop/query/table.h"

enum format {
    FORMAT_TEXT,
    FORMAT_CSV,
    FORMAT_JSON,
    FORMAT_HTML,       // into a page: see output/html.h
    FORMAT_PROMETHEUS, // these have writers of their own
    FORMAT_FOLDED,
    FORMAT_PPROF,
    FORMAT_COUNT
};

struct style {
    unsigned width; // 0 for no limit: nothing is shortened or left out
    bool color, utf8;
};

// Set the first four; the rest start as zeros.
struct printer {
    FILE *file;
    enum format format;
    struct style style;
    bool one_line; // JSON: each table on a single line

    struct json *blocks; // HTML: the open array that takes what is printed
    bool printed_header; // CSV has one, however many tables follow
    size_t printed_rows;
    bool in_parts;
    struct json json;
    size_t widths[32]; // of the columns of earlier parts
    int failure;       // errno of the first write that failed
};

// Text prints the columns and rows alone; the command adds its own sentences around them.
void print_table(struct printer *printer, const struct table *table);

// For more rows than are worth keeping: print some, call table_clear, add more. The last part goes
// to print_table, with the summary. Text then fits no width: its columns only ever grow.
void print_part(struct printer *printer, const struct table *table);

// Prose is for text and HTML. In other formats these print nothing.

// A paragraph, escaped, wrapped to the width and ended by a line feed. Leading spaces indent all
// its lines.
void print_paragraph(struct printer *printer, enum tone tone, const char *format, ...)
    PRINTF_LIKE(3, 4);
void print_blank_line(struct printer *printer);

// A paragraph whose later lines are indented to the end of `lead`. It is wrapped even where the
// printer has no width.
void print_item(struct printer *printer, enum tone tone, const char *lead, const char *format, ...)
    PRINTF_LIKE(4, 5);

// A line of an answer, as in "Hot    Python objects, 358M". A label has at most six letters; an
// empty one goes on under the last. The text is wrapped beside it.
void print_labelled(struct printer *printer, enum tone tone, const char *label, const char *format,
                    ...) PRINTF_LIKE(4, 5);
// The same, with something to copy after `lead`, as in "Worth  not measured yet: pagesnoop trial".
// That is never broken: it moves to the next line if the lead leaves it no room.
void print_labelled_command(struct printer *printer, const char *label, const char *lead,
                            const char *format, ...) PRINTF_LIKE(4, 5);

// Both, with a second column of labels, as in "Fix    now       pagesnoop promote".
struct labelled {
    const char *label;
    const char *sublabel; // or NULL; an empty one goes on under the last
    const char *text;
    const char *command; // or NULL
    enum tone tone;
};
void print_labelled_line(struct printer *printer, const struct labelled *parts);

// Something to copy: indented, and never wrapped.
void print_literal(struct printer *printer, const char *literal);

// Starts a card of a page, or returns to the one of this title; text has no such titles. Summaries
// stand side by side at the top, and details below them. A card with nothing in it is left out.
enum section_kind {
    SECTION_SUMMARY,
    SECTION_DETAIL
};
void print_section(struct printer *printer, enum section_kind kind, const char *title);

struct short_text format_percent(double percent); // 72.8%, <0.1%
// Appends a cell, escaped, as text shows it: 2M, 9,874, 72.8%.
void cell_append_text(struct buffer *out, const struct column *column, const struct cell *cell,
                      bool utf8);
