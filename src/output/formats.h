// What the writers behind output/printer.h share.
#pragma once

#include "pagesnoop/output/printer.h"

#include <errno.h>
#include <string.h>

static inline void append_text(struct buffer *out, const char *text)
{
    buffer_append(out, text, strlen(text));
}

// In a long table most cells are like the one above, and are written out only once.
static inline bool repeats_above(const struct table *table, size_t row, size_t column)
{
    if (!row)
        return false;
    const struct cell *cell = &table_row(table, row)[column], *above = cell - table->columns.count;
    return cell->number == above->number && cell->label == above->label &&
           cell->known == above->known && cell->tone == above->tone;
}

// A known cell as CSV has it, before quoting.
void cell_append_plain(struct buffer *out, enum cell_type type, const struct cell *cell);
// Writes the line and empties it.
static inline void printer_emit(struct printer *printer, struct buffer *line)
{
    if (line->size && fwrite(line->bytes, line->size, 1, printer->file) != 1 && !printer->failure)
        printer->failure = errno;
    line->size = 0;
}
void text_print_table(struct printer *printer, const struct table *table);
