#pragma once

#include <argp.h>

// --code. Its input is a bool.
extern const struct argp code_argp;
