// Messages on standard error. Names inside them are made harmless to the terminal.
#pragma once

#include "pagesnoop/base/error.h"

enum verbosity {
    VERBOSITY_QUIET,
    VERBOSITY_NORMAL,
    VERBOSITY_VERBOSE
};
enum color_choice {
    COLOR_AUTO,
    COLOR_ALWAYS,
    COLOR_NEVER
};

void ui_set_verbosity(enum verbosity level);
enum verbosity ui_verbosity(void);
void ui_set_color(enum color_choice choice);
// By --color, NO_COLOR, TERM and whether `fd` is a terminal.
bool ui_wants_color(int fd);
// The width of the terminal at `fd`, or 0 if it is none.
unsigned ui_width(int fd);

void ui_detail(const char *format, ...) PRINTF_LIKE(1, 2); // with -v only
void ui_note(const char *format, ...) PRINTF_LIKE(1, 2);   // not with -q
void ui_warn(const char *format, ...) PRINTF_LIKE(1, 2);   // always
// A line that the next message replaces; only on a terminal, and not with -q.
void ui_progress(const char *format, ...) PRINTF_LIKE(1, 2);
void ui_progress_clear(void);

// Prints and destroys the error, and returns the exit status for it. NULL gives STATUS_OK.
int ui_status(struct error *error);
