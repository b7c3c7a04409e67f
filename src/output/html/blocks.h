#pragma once

// What a printer makes of prose and tables for a page: JSON objects, which html/blocks.js draws.

#include "pagesnoop/output/printer.h"
#include "pagesnoop/query/view.h"

// Text that is very long loses its middle. NULL is null.
void html_put_text(struct json *out, const char *key, const char *text);

static inline void html_put_number(struct json *out, const char *key, uint64_t number)
{
    json_cell(out, key, CELL_COUNT, cell_number(number));
}

// For each page size, its percentage of the whole.
void html_put_split(struct json *out, const struct size_share *sizes, size_t count, double whole);

// Each of these adds one block to the open array.
void html_put_section(struct json *out, enum section_kind kind, const char *title);
void html_put_paragraph(struct json *out, enum tone tone, const char *lead, const char *text);
void html_put_literal(struct json *out, const char *literal);
void html_put_labelled(struct json *out, const struct labelled *parts);
void html_put_table(struct json *out, const struct table *table);

// A chart of the speed of each round, on huge pages and on base pages.
void html_put_rounds(struct json *out, const double *huge, const double *base, size_t count);
