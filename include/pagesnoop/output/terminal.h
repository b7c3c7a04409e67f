// The terminal under ncurses: taking it over, giving it back however the program ends or stops,
// and putting text on it. There is only one.
#pragma once

#include "pagesnoop/base/error.h"

#include <poll.h>

// Colour is never the only sign of anything.
enum look {
    LOOK_PLAIN,
    LOOK_DIM,
    LOOK_BOLD,
    LOOK_ALERT,
    LOOK_TITLES,
    LOOK_SORTED,
    LOOK_CURSOR,
    LOOK_KEY,
    LOOK_PAGE_BASE,
    LOOK_PAGE_BETWEEN, // larger than the base page, smaller than a PMD
    LOOK_PAGE_PMD,
    LOOK_PAGE_GIANT,
    LOOK_PAGE_UNKNOWN,
    LOOK_COUNT
};

// Whether standard output is a terminal that can show a screen, with a keyboard. Changes nothing.
bool terminal_is_usable(void);
MUST_CHECK struct error *terminal_open(bool color);
void terminal_close(void);
// For a program about to die: restores the terminal without allocating, from any thread.
void terminal_abandon(void);

bool terminal_has_color(void);
bool terminal_has_utf8(void);
int terminal_keyboard_fd(void);
// As poll without a timeout. It also returns after a resize and after Ctrl-Z, which take effect
// only in here.
void terminal_wait(struct pollfd *fds, size_t count);

// Puts escaped text at a position, without its middle if it is wider than `room` or than what is
// left of the line. Returns the column after it.
int terminal_put(int y, int x, int room, enum look look, const char *text);
// The same for text that is not yet escaped, with the rest of the line as its room.
int terminal_print(int y, int x, enum look look, const char *format, ...) PRINTF_LIKE(4, 5);
void terminal_fill(int y, int x, int width, enum look look);
