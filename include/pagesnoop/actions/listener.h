// How an action tells the user what it is doing, without printing.
#pragma once

#include "pagesnoop/base/error.h"
#include "pagesnoop/model/catalog.h"

enum notice {
    NOTICE_DETAIL,
    NOTICE_NOTE,
    NOTICE_WARNING,
    NOTICE_PROGRESS, // the next notice replaces it
};

// It is called from the action's own thread.
struct listener {
    // Progress without a text takes the last away.
    void (*notice)(enum notice kind, const char *text);
    // A capture has ended, with these losses and warnings.
    void (*sampled)(const struct catalog *catalog);
    // The user will not wait for a capture that does not end. It takes the error.
    void (*abandon)(struct error *error);
};

void notify(const struct listener *listener, enum notice kind, const char *format, ...)
    PRINTF_LIKE(3, 4);
void notify_progress_end(const struct listener *listener);
