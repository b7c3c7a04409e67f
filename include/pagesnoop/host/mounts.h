// The mounts that a process sees, from /proc/PID/mountinfo.
#pragma once

#include "pagesnoop/base/vector.h"

#include <sys/types.h>

#define AUTO_MOUNTS AUTO(mounts_deinit)

struct mount {
    uint64_t device;
    const char *root; // the folder of the file system that is mounted
    const char *point;
    const char *type;
    const char *options; // the file system's own, split by commas
};

// All zeros is empty.
struct mounts {
    char *text;
    VECTOR(struct mount) entries;
};

// Takes over the text. Malformed lines are skipped.
void mounts_parse(char *text, struct mounts *mounts);
// Of a thread, or with 0 our own. Empty if they cannot be read.
void mounts_read(pid_t tid, struct mounts *mounts);
void mounts_deinit(struct mounts *mounts);

// The value of an option, "" for one that has none, or NULL if it is absent. Free it.
char *mount_option(const char *options, const char *name);

bool mount_has_option(const char *options, const char *name);
