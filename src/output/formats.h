// What the writers behind output/printer.h share.
#pragma once

#include "pagesnoop/output/printer.h"

#include <errno.h>
#include <string.h>

static inline void append_text(struct buffer *out, const char *text)
{
    buffer_append(out, text, strlen(text));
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
