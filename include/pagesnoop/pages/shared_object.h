// The shared memory behind a mapping. One process's page tables show only what it has touched.
#pragma once

#include "pagesnoop/model/address_space.h"

#include <sys/types.h>

// All zeros is closed.
struct shared_object {
    uint64_t start, end;   // of the process's mapping
    char *view;            // ours, which is never touched; NULL if the object cannot be seen
    struct optional bytes; // that the whole object holds
};

// An object without a path can be seen only by root.
void shared_object_open(struct shared_object *object, pid_t tid, const struct vma *vma);
void shared_object_close(struct shared_object *object);
// The bytes that the object holds in memory between two of the process's addresses.
struct optional shared_object_resident(const struct shared_object *object, uint64_t start,
                                       uint64_t end);
