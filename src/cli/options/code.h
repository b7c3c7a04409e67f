#pragma once

#include <argp.h>
#include <stdbool.h>

// --code. Its input is a bool.
extern const struct argp code_argp;

// Exits with a usage error if both are set.
void check_code_or_stalls(bool of_code, bool of_stalls);
