// The ways to start a command with other page sizes, without changing it or the machine.
#pragma once

#include "pagesnoop/advice/snapshot_index.h"
#include "pagesnoop/runtime/runtime.h"

struct launch_variant {
    const char *name;
    char *environment[MOST_ASSIGNMENTS + 1]; // NAME=VALUE, ended by NULL
    bool disables_thp;
};

typedef VECTOR(struct launch_variant) launch_variants;

// Appends `as-is`, and the setting that advise prints for each runtime in the snapshots, where that
// is only a matter of the environment. Values that the environment holds already are kept.
void launch_variants_find(const struct snapshot_index *snapshots, bool uses_thp,
                          launch_variants *variants);
void launch_variants_deinit(launch_variants *variants);
// A line for a shell, or a sentence where there is none. Free it.
char *launch_variant_line(const struct launch_variant *variant, char *const *command);
