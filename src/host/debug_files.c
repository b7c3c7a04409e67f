#include "pagesnoop/host/debug_files.h"

#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/base/vector.h"
#include "pagesnoop/host/target_files.h"

#include <pthread.h>
#include <string.h>

static VECTOR(const char *) directories;

static void list_directories(void)
{
    const char *setting = getenv("PAGESNOOP_DEBUG_PATH");
    AUTO_FREE char *text = xstrdup(setting ? setting : "");
    for (char *rest = text; rest;) {
        const char *absolute = realpath(strsep(&rest, ":"), NULL);
        if (absolute)
            VECTOR_PUSH(&directories, absolute);
    }
    VECTOR_PUSH(&directories, SYSTEM_DEBUG_DIRECTORY);
    VECTOR_PUSH(&directories, NULL);
}

const char *const *debug_directories(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, list_directories);
    return directories.items;
}

int debug_file_open(const char *path)
{
    AUTO_CLOSE int root = target_root_open(0);
    return target_file_open(root, path);
}
