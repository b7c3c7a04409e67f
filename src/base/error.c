#include "pagesnoop/base/error.h"

#include "pagesnoop/base/alloc.h"

#include <string.h>

static struct error *error_create(struct error contents)
{
    return xmemdup(&contents, sizeof(contents));
}

struct error *error_new(const char *format, ...)
{
    return error_create((struct error){.message = FORMAT_ARGUMENTS(format)});
}

struct error *error_usage(const char *format, ...)
{
    return error_create((struct error){.message = FORMAT_ARGUMENTS(format), .usage = true});
}

struct error *error_errno(int errnum, const char *format, ...)
{
    AUTO_FREE char *what = FORMAT_ARGUMENTS(format);
    char *message = xasprintf("%s: %s", what, strerror(errnum));
    return error_create((struct error){.message = message, .errnum = errnum});
}

struct error *error_hint(struct error *error, const char *format, ...)
{
    char *hint = FORMAT_ARGUMENTS(format); // the arguments may include the old hint
    free(error->hint);
    error->hint = hint;
    return error;
}

struct error *error_context(struct error *error, const char *format, ...)
{
    if (!error || error->complete)
        return error;
    AUTO_FREE char *context = FORMAT_ARGUMENTS(format);
    char *message = xasprintf("%s: %s", context, error->message);
    free(error->message);
    error->message = message;
    return error;
}

struct error *error_complete(struct error *error)
{
    if (error)
        error->complete = true;
    return error;
}

struct error *error_first(struct error *first, struct error *second)
{
    if (!first)
        return second;
    error_destroy(second);
    return first;
}

void error_destroy(struct error *error)
{
    if (!error)
        return;
    free(error->message);
    free(error->hint);
    free(error);
}
