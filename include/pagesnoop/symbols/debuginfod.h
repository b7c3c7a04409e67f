// Files from the servers that DEBUGINFOD_URLS lists. Without that variable nothing is asked.
#pragma once

#include <stdbool.h>

enum fetch_kind {
    FETCH_DEBUG_FILE,
    FETCH_PROGRAM
};

bool debuginfod_is_set(void);
// If it is set, but the library for the servers cannot be loaded: the cause and the cure.
const char *debuginfod_why_unusable(void);
// A descriptor of the file with this build id, which is in hex, or -1.
int debuginfod_fetch(const char *build_id, enum fetch_kind kind);
