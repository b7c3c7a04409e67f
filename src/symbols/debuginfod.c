#include "pagesnoop/symbols/debuginfod.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

// Loaded on demand, so that a recorder which runs as root holds no network code.
static void *library_function(const char *name)
{
    static void *library;
    if (!library && !PAGESNOOP_STATIC)
        library = dlopen("libdebuginfod.so.1", RTLD_NOW);
    return library ? dlsym(library, name) : NULL;
}

bool debuginfod_is_set(void)
{
    const char *urls = getenv("DEBUGINFOD_URLS");
    return urls && urls[strspn(urls, " ")];
}

const char *debuginfod_why_unusable(void)
{
    if (!debuginfod_is_set() || library_function("debuginfod_begin"))
        return NULL;
    return PAGESNOOP_STATIC ? "DEBUGINFOD_URLS needs libdebuginfod, which is missing from the "
                              "static build; report with the usual build"
                            : "DEBUGINFOD_URLS needs libdebuginfod; install libdebuginfod1";
}

int debuginfod_fetch(const char *build_id, enum fetch_kind kind)
{
    static void *client;
    if (!debuginfod_is_set() || debuginfod_why_unusable() ||
        build_id[strspn(build_id, "0123456789abcdef")])
        return -1;
    void *(*begin)(void) = library_function("debuginfod_begin");
    int (*find)(void *, const char *, int, char **) = library_function(
        kind == FETCH_PROGRAM ? "debuginfod_find_executable" : "debuginfod_find_debuginfo");
    if (!client)
        client = begin();
    int fd = client ? find(client, build_id, 0, NULL) : -1;
    return fd < 0 ? -1 : fd;
}
