// A process that finishes our work if we die, by whatever cause.
#pragma once

#include "pagesnoop/base/error.h"

#include <sys/types.h>

// All zeros is none.
struct guardian {
    pid_t pid;
    int line;
};

struct guardian_duties {
    void (*watch)(void *context);  // a few times a second, while we live; or NULL
    void (*rescue)(void *context); // once, if we end without dismissing it
    void *context;
};

// It is a fork, so no other thread may be running. It has our memory as it is now, and our
// descriptors except standard input and output.
MUST_CHECK struct error *guardian_start(struct guardian *guardian, struct guardian_duties duties);
void guardian_dismiss(struct guardian *guardian);
