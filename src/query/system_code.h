// Tells a program's own code from that of its allocator, libc and standard library.
#pragma once

#include <stdbool.h>

// `object` is the path of a program or library. `file`, the source's, may be NULL.
bool is_system_code(const char *object, const char *function, const char *file);
