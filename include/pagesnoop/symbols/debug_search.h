// Finds the files that hold a stripped binary's symbols and debug information.
#pragma once

#include "pagesnoop/symbols/binary.h"

// Returns a descriptor for the file at an absolute path, or -1.
typedef int binary_opener(const char *path, void *context);

// Looks for the debug file of a stripped binary at `path`: by build id and by its debug link,
// beside it and below `debug_directory`. It must have the binary's build id, or where there is
// none, the link's checksum. Then looks for the file that dwz made it share with others, and for
// its .dwp. Call it before any search for symbols.
void binary_seek_debug_file(struct binary *binary, const char *path, const char *debug_directory,
                            binary_opener *open_path, void *context);
// Asks the servers of DEBUGINFOD_URLS for whichever of the two is still missing.
void binary_fetch_debug_file(struct binary *binary);
