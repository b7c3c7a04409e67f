// A fix as steps, with their undoing and risks.
#pragma once

#include "pagesnoop/advice/reasons.h"

#define AUTO_FIX AUTO(fix_deinit)

struct fix_step {
    char *text;    // a sentence, without its last punctuation
    char *literal; // what to run or set, exactly; or NULL
};

// All zeros is no fix. Nothing in it is escaped.
struct fix {
    const char *runtime; // whom it is written for
    const char *caution; // the runtime's, or NULL
    VECTOR(struct fix_step) steps;
    char *alternative; // a sentence, or NULL
    bool restart;
    bool is_whole;            // it says itself whether and when to restart
    struct buffer undo, risk; // whole sentences; may be empty
};

void fix_deinit(struct fix *fix);
// The whole fix on one line, with each literal between backquotes. Free it.
char *fix_line(struct fix *fix);

// "pagesnoop promote -p 77 --budget 128M", with PID for a process that has exited. Free it.
char *budget_command(const char *command, const struct subject *subject, uint64_t budget);

// The word as a shell would read it back. People paste our commands into a root shell, and the
// target or a recording supplies some of their words. Free it.
char *shell_word(const char *word);

// `literal` may be NULL.
void fix_add_step(struct fix *fix, const char *literal, const char *format, ...) PRINTF_LIKE(3, 4);
void fix_add_undo(struct fix *fix, const char *format, ...) PRINTF_LIKE(2, 3);
void fix_add_risk(struct fix *fix, const char *format, ...) PRINTF_LIKE(2, 3);
// A step that writes a file below /sys/kernel/mm, and its undoing; nothing if it has that value.
void fix_set_knob(struct fix *fix, const struct subject *subject, const char *knob,
                  const char *value, const char *purpose);
