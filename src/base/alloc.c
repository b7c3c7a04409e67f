#include "pagesnoop/base/alloc.h"

#include <malloc.h>
#include <stdio.h>
#include <string.h>

static void (*failure_handler)(void);

void alloc_set_failure_handler(void (*handler)(void))
{
    failure_handler = handler;
}

void alloc_allow_trimming(void)
{
#ifdef __GLIBC__
    // A thread's own arena keeps what was freed at its top, which malloc_trim cannot give back.
    mallopt(M_ARENA_MAX, 1);
#endif
}

void alloc_trim(void)
{
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

void alloc_fail(void)
{
    if (failure_handler)
        failure_handler();
    abort();
}

static void *checked(void *memory)
{
    if (!memory)
        alloc_fail();
    return memory;
}

void *xmalloc(size_t size)
{
    return checked(malloc(size ? size : 1));
}

void *xcalloc(size_t count, size_t size)
{
    return checked(calloc(count ? count : 1, size ? size : 1));
}

void *xreallocarray(void *memory, size_t count, size_t size)
{
    return checked(reallocarray(memory, count ? count : 1, size ? size : 1));
}

void *xmemdup(const void *memory, size_t size)
{
    void *copy = xmalloc(size);
    return size ? memcpy(copy, memory, size) : copy;
}

char *xstrdup(const char *text)
{
    return checked(strdup(text));
}

char *xstrndup(const char *text, size_t length)
{
    return checked(strndup(text, length));
}

char *xvasprintf(const char *format, va_list arguments)
{
    char *text = NULL;
    if (vasprintf(&text, format, arguments) < 0)
        alloc_fail();
    return text;
}

char *xasprintf(const char *format, ...)
{
    return FORMAT_ARGUMENTS(format);
}
