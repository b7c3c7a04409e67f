#include "pagesnoop/host/debug_package.h"

#include "pagesnoop/base/alloc.h"
#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/base/file.h"

#include <dirent.h>
#include <fnmatch.h>
#include <string.h>

// A few packages have a -dbg package instead of a -dbgsym one. It is named after the first
// `words` of theirs, which hyphens split.
static char *name_debug_package(const char *package)
{
    static const struct {
        const char *pattern;
        unsigned words;
    } exceptions[] = {
        {"libc6", 1},
        {"python3.[0-9]*", 1},
        {"libpython3.[0-9]*", 1},
        {"openjdk-[0-9]*-j*", 2},
        {"libbinutils", 1},
        {"liblua5.[134]-0", 2},
        {"binutils-*-linux-gnu", 5},
    };
    for (size_t i = 0; i < ARRAY_SIZE(exceptions); i++) {
        if (fnmatch(exceptions[i].pattern, package, 0))
            continue;
        const char *end = strchrnul(package, '-');
        for (unsigned word = 1; word < exceptions[i].words && *end; word++)
            end = strchrnul(end + 1, '-');
        return xasprintf("%.*s-dbg", (int)(end - package), package);
    }
    return xasprintf("%s-dbgsym", package);
}

char *debug_package_of(const char *directory, const char *path)
{
    DIR *lists = opendir(directory);
    if (!lists)
        return NULL;
    // A package may list under /lib or /bin what the kernel finds under /usr.
    AUTO_FREE char *line = xasprintf("\n%s\n", path);
    AUTO_FREE char *unmerged = xasprintf("\n%s\n", path + (starts_with(path, "/usr/") ? 4 : 0));
    char *found = NULL;
    for (const struct dirent *entry; !found && (entry = readdir(lists));) {
        if (fnmatch("*.list", entry->d_name, 0))
            continue;
        AUTO_FREE char *files = file_read(dirfd(lists), entry->d_name, NULL);
        if (!files || !(strstr(files, line) || strstr(files, unmerged)))
            continue;
        AUTO_FREE char *package = xstrndup(entry->d_name, strlen(entry->d_name) - strlen(".list"));
        *strchrnul(package, ':') = '\0';
        found = name_debug_package(package);
    }
    closedir(lists);
    return found;
}
