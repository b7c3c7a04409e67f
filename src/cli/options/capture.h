// The TARGET and SAMPLING option groups, as argp children.
#pragma once

#include "pagesnoop/capture/capture.h"

#include <argp.h>

// Each takes a struct capture_options as its input, zeroed beforehand.
extern const struct argp target_argp;     // every target, and COMMAND
extern const struct argp top_target_argp; // the same, with a --cgroup that may go without a name
extern const struct argp sampling_argp;
extern const struct argp duration_argp;

// For parsers that take only some of the targets. Accepts commas and white space.
MUST_CHECK struct error *target_add_pids(struct target *target, const char *text);
// Whether any target, a command included, was given.
bool target_is_set(const struct target *target);

// A usage error if the first word of a COMMAND, given without "--", was meant for -p.
MUST_CHECK struct error *target_check_command(const char *word);
// For a shell: its options as promote and trial take them, or NULL where they have none; and its
// command, or NULL unless that is the target. Free them.
char *target_words(const struct target *target);
char *command_words(const struct target *target);
void target_deinit(struct target *target);
