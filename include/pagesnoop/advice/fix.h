// A fix as steps, with their undoing and risks.
#pragma once

#include "pagesnoop/advice/reasons.h"

#define AUTO_FIX AUTO(fix_deinit)

struct fix_step {
    char *text;    // a sentence, without its last punctuation
    char *literal; // what to run or set, exactly; or NULL
};

typedef VECTOR(struct fix_step) fix_steps;

// All zeros is no fix. Nothing in it is escaped.
struct fix {
    const char *runtime; // whom it is written for
    const char *caution; // the runtime's, or NULL
    fix_steps steps;
    // What makes the change last, in phrases that start in lower case. One with a literal may be
    // empty. A collapse is left out, since the answer gives it apart.
    fix_steps brief;
    char *alternative; // a sentence, or NULL
    bool restart;
    bool is_setting;          // the runtime's own, so nobody has to change code or the machine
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

// Equal for fixes whose brief forms are.
uint64_t fix_brief_hash(const struct fix *fix);

// These add a step to both forms, to the full one alone, and to the brief one alone. `literal` may
// be NULL.
void fix_add_step(struct fix *fix, const char *literal, const char *format, ...) PRINTF_LIKE(3, 4);
void fix_add_detail(struct fix *fix, const char *literal, const char *format, ...)
    PRINTF_LIKE(3, 4);
void fix_add_brief(struct fix *fix, const char *literal, const char *format, ...) PRINTF_LIKE(3, 4);
// Gives the last step of the brief form other words.
void fix_shorten(struct fix *fix, const char *format, ...) PRINTF_LIKE(2, 3);
// Keeps the first `count` steps of the brief form.
void fix_cut_brief(struct fix *fix, size_t count);
void fix_add_undo(struct fix *fix, const char *format, ...) PRINTF_LIKE(2, 3);
void fix_add_risk(struct fix *fix, const char *format, ...) PRINTF_LIKE(2, 3);
// A step that writes a file below /sys/kernel/mm, and its undoing; nothing if it has that value.
void fix_set_knob(struct fix *fix, const struct subject *subject, const char *knob,
                  const char *value, const char *purpose);
