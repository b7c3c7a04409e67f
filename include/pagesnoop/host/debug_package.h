// Which Debian or Ubuntu package holds a file's debug information.
#pragma once

#define DPKG_FILE_LISTS "/var/lib/dpkg/info"

// NULL if none of the directory's lists has the path. Free the result.
char *debug_package_of(const char *directory, const char *path);
