// Allocation that does not return on failure, so callers carry no out-of-memory paths.
// Sizes read from a file must be checked against a limit before they reach these.
#pragma once

#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/base/util.h"

#include <stdarg.h>
#include <stdlib.h>

#define NEVER_NULL __attribute__((returns_nonnull, warn_unused_result))

// The handler must not return. Without one, running out of memory aborts.
void alloc_set_failure_handler(void (*handler)(void));
_Noreturn void alloc_fail(void);
// Gives freed memory back to the kernel, as only glibc must be told to. Call the first early.
void alloc_allow_trimming(void);
void alloc_trim(void);

NEVER_NULL void *xmalloc(size_t size);
NEVER_NULL void *xcalloc(size_t count, size_t size);
NEVER_NULL void *xreallocarray(void *memory, size_t count, size_t size);
NEVER_NULL void *xmemdup(const void *memory, size_t size);
NEVER_NULL char *xstrdup(const char *text);
NEVER_NULL char *xstrndup(const char *text, size_t length);
NEVER_NULL char *xasprintf(const char *format, ...) PRINTF_LIKE(1, 2);
NEVER_NULL char *xvasprintf(const char *format, va_list arguments) PRINTF_LIKE(1, 0);

// Inside a printf-like function: its text, newly allocated.
#define FORMAT_ARGUMENTS(format)                      \
    ({                                                \
        va_list arguments_;                           \
        va_start(arguments_, format);                 \
        char *text_ = xvasprintf(format, arguments_); \
        va_end(arguments_);                           \
        text_;                                        \
    })
