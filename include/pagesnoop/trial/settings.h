// The ways to start a command with other page sizes, without changing it or the machine.
#pragma once

#include "pagesnoop/advice/snapshot_index.h"

enum {
    MOST_ASSIGNMENTS = 2
};

struct launch_setting {
    const char *name;
    char *environment[MOST_ASSIGNMENTS + 1]; // NAME=VALUE, ended by NULL
    bool disables_thp;
};

typedef VECTOR(struct launch_setting) launch_settings;

// Appends `as-is`, and the settings that the runtimes in the snapshots would heed. Values that the
// environment holds already are kept.
void launch_settings_find(const struct snapshot_index *snapshots, bool uses_thp,
                          launch_settings *settings);
void launch_settings_deinit(launch_settings *settings);
// A line for a shell, or a sentence where there is none. Free it.
char *launch_setting_line(const struct launch_setting *setting, char *const *command);
