// What to do about a mapping's reasons, for the runtime that manages it.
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
    struct buffer undo, risk; // whole sentences; may be empty
};

// For reasons from subject_reasons, for REASON_UNALIGNED alone or for REASON_COLD alone.
// `trial_budget` is what to give `promote`, where that is the fix.
void fix_init(struct fix *fix, const struct subject *subject, unsigned reasons,
              uint64_t trial_budget);
void fix_deinit(struct fix *fix);
// The whole fix on one line, with each literal between backquotes. Free it.
char *fix_line(struct fix *fix);

// "pagesnoop promote -p 77 --budget 128M". Free it.
char *promote_command(uint64_t pid, uint64_t budget);

// The word as a shell would read it back. People paste our commands into a root shell, and the
// target or a recording supplies some of their words. Free it.
char *shell_word(const char *word);

// For the runtimes of runtime_fixes.c. `literal` may be NULL.
void fix_add_step(struct fix *fix, const char *literal, const char *format, ...) PRINTF_LIKE(3, 4);
void fix_add_undo(struct fix *fix, const char *format, ...) PRINTF_LIKE(2, 3);
void fix_add_risk(struct fix *fix, const char *format, ...) PRINTF_LIKE(2, 3);
// A step that writes a file below /sys/kernel/mm, and its undoing; nothing if it has that value.
void fix_set_knob(struct fix *fix, const struct subject *subject, const char *knob,
                  const char *value, const char *purpose);
// A step that restarts the program with NAME=VALUE words in its environment, and its undoing.
void fix_set_environment(struct fix *fix, const struct subject *subject, const char *assignments);

// How one kind of program comes by huge pages.
struct runtime {
    const char *name;
    bool (*manages)(const struct subject *subject);
    // Adds the steps that make it ask for them with MADV_HUGEPAGE, or do without asking.
    void (*ask)(struct fix *fix, const struct subject *subject);
    // Optional: adds the steps that keep it off huge pages.
    void (*refuse)(struct fix *fix, const struct subject *subject);
    const char *caution; // a sentence on why it may be better off without, or NULL
    bool has_own_way;    // `ask` is the whole fix, whatever the reasons
    bool never_asks;     // `ask` changes the machine's policy instead
    bool asks_for_shmem; // `ask` covers its shared memory too
};

// Never NULL: the last resort is a program's own mmap.
const struct runtime *runtime_of(const struct subject *subject);
