// The values that shell completion offers for an option.
#pragma once

#include "cli/command.h"

// The word under the cursor. Candidates replace the whole word, so each repeats its fixed part.
struct partial_word {
    const char *text;
    size_t fixed; // the length of what precedes the part being completed, such as "--by=pid,"
};

// Prints "CANDIDATE\tDESCRIPTION" if name and suffix continue the word. The description may be
// NULL.
void candidate_offer(struct partial_word word, const char *name, const char *suffix,
                     const char *description);
void candidates_offer_values(const struct command *command, const struct argp_option *option,
                             struct partial_word word);
// These leave the work to the shell.
void candidates_offer_files(void);
void candidates_offer_programs(void);
