// Where separate debug files are kept.
#pragma once

#define SYSTEM_DEBUG_DIRECTORY "/usr/lib/debug"

// The absolute paths of the directories in PAGESNOOP_DEBUG_PATH, then the system's; ended by NULL.
const char *const *debug_directories(void);
// Opens a path in our own root, with the care of target_file_open.
int debug_file_open(const char *path);
