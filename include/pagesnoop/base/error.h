// Errors are values: a function that can fail returns NULL, or an error that the caller owns.
#pragma once

#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/base/util.h"

struct error {
    char *message; // the cause: lower case, no full stop
    char *hint;    // the cure, or NULL; may hold several lines
    int errnum;    // the errno behind it, or 0
    bool usage;    // the command line is at fault
    bool complete; // it is not about what its callers were doing, so error_context adds nothing
};

#define NEW_ERROR __attribute__((returns_nonnull, warn_unused_result))
#define AUTO_ERROR AUTO(error_cleanup)

// Returns early from a function that itself returns an error.
#define TRY(call)                      \
    do {                               \
        struct error *tried_ = (call); \
        if (tried_)                    \
            return tried_;             \
    } while (0)

NEW_ERROR struct error *error_new(const char *format, ...) PRINTF_LIKE(1, 2);
NEW_ERROR struct error *error_usage(const char *format, ...) PRINTF_LIKE(1, 2);
// Appends the text of errnum to the message.
NEW_ERROR struct error *error_errno(int errnum, const char *format, ...) PRINTF_LIKE(2, 3);
// Sets the hint and returns the same error.
NEW_ERROR struct error *error_hint(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);
// Puts "CONTEXT: " before the message and returns the same error. NULL stays NULL.
MUST_CHECK struct error *error_context(struct error *error, const char *format, ...)
    PRINTF_LIKE(2, 3);
// Sets `complete` and returns the same error. NULL stays NULL.
MUST_CHECK struct error *error_complete(struct error *error);
// Returns the first of the two that is set, and destroys the other.
MUST_CHECK struct error *error_first(struct error *first, struct error *second);
void error_destroy(struct error *error);

static inline void error_cleanup(struct error **error)
{
    error_destroy(*error);
}
