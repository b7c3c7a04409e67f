// Some processes and their descendants, followed by searches of /proc. A member stays one when its
// parent exits. A process whose parent both forks it and exits between two searches is missed.
#pragma once

#include "pagesnoop/base/map.h"
#include "pagesnoop/host/tasks.h"

// All zeros is empty, and gains no descendants.
struct family {
    bool adopts_children;
    pid_vector members;
    struct map alive_at; // by pid: a member's is a time since boot, and a stranger's 0
    uint64_t searched_at, newest_id;
    size_t searched_count;
};

void family_deinit(struct family *family);
void family_add(struct family *family, pid_t pid);
// Drops the members that are gone, and appends the descendants, but never this process. Returns
// whether it found any. Only the processes that are new to it cost a read.
bool family_search(struct family *family);
// False if no thread or process has been started anywhere since a recent search.
bool family_may_have_grown(struct family *family);
