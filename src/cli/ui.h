// Messages on standard error. Names inside them are made harmless to the terminal.
#pragma once

#include "pagesnoop/actions/listener.h"

struct advice;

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

// Prints what actions say. Progress shows only on a terminal, and not with -q.
extern const struct listener ui_listener;

// Prints and destroys the error, and returns the exit status for it. NULL gives STATUS_OK.
int ui_status(struct error *error);
// The same where a COMMAND may have failed to run, with this errno.
int ui_launch_status(struct error *error, int command_errno);
// CSV has no place for a verdict that leaves it without a ranking, so this says it on the side.
void ui_note_verdict(const struct advice *advice);
