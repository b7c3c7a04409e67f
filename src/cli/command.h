// A subcommand is a row of the table in commands.c, with its own file and argp parser.
#pragma once

#include "pagesnoop/base/error.h"

#include <argp.h>

enum {
    STATUS_OK = 0,
    STATUS_FAILURE = 1,
    STATUS_USAGE = 2,
    STATUS_NOT_HUGE = 3,
    STATUS_NOT_EXECUTABLE = 126,
    STATUS_NOT_FOUND = 127,
};

struct command {
    const char *name;
    const char *summary; // NULL hides it from --help
    const struct argp *argp;
    // Gets the words from the command's name on, and returns the exit status.
    int (*run)(const struct command *command, int argc, char **argv);
};

// What --help lists together: the commands from this one to the next group's first.
struct command_group {
    const struct command *first;
    const char *title;
};

// Each is ended by NULL.
extern const struct command_group command_groups[];
extern const struct command *const commands[];

// The options that every command takes: -q, -v and --color. command_parse adds them.
extern const struct argp common_argp;

// Parses in order into `options`. Prints and exits for --help, --version and wrong usage.
void command_parse(const struct command *command, int argc, char **argv, void *options);

// For argp parsers: unless `error` is NULL, prints it under the option's name, which may be NULL,
// and exits with STATUS_USAGE.
void option_check(const char *option, struct error *error);

// Long options without a letter take their keys from their own range.
enum {
    KEYS_COMMON = 0x100,
    KEYS_TARGET = 0x200,
    KEYS_SAMPLING = 0x300,
    KEYS_VIEW = 0x400,
    KEYS_FILTER = 0x500,
    KEYS_OUTPUT = 0x600,
    KEYS_COMMAND = 0x700,
};
