#pragma once

// The keys as --help lists them, grouped by the question that they answer. Free it.
char *key_help(void);
