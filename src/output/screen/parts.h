// The parts that the screen of `top` is drawn from.
#pragma once

#include "pagesnoop/output/screen.h"
#include "pagesnoop/output/terminal.h"

enum {
    HEADER_LINES = 5
};

// A bar of `width` cells for `whole` weight, split by page size.
void draw_size_bar(int y, int x, int width, const struct header *header,
                   const struct size_share *sizes, size_t count, double whole);
// One cell of such a bar. Returns the column after it.
int draw_size_mark(int y, int x, const struct header *header, uint64_t page_size);

// These need an interval.
void draw_header(const struct screen *screen);
// The titles and the rows, from line `top` to just above line `bottom`.
void draw_rows(struct screen *screen, int top, int bottom);

void draw_footer(const struct screen *screen, int y);
void draw_help(void);
