// Other programs that a unit test runs, such as compilers and disassemblers.
#pragma once

#include <stdint.h>
#include <stdio.h>

// Skips the test unless the program is installed.
void require_program(const char *name);
// A shell command's standard output. Both fail the test if the command does.
FILE *command_start(const char *command);
void command_finish(FILE *output);

// The path of a new file that any command of this process can read. Free it.
char *shared_file(const void *bytes, size_t size);

// Seeded, so the same in every run.
uint64_t next_random(void);
