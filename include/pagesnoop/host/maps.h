// A process's mappings, from /proc.
#pragma once

#include "pagesnoop/model/address_space.h"

#include <sys/types.h>

// Parses one line of maps, or a mapping's first line in smaps, without its newline. The name
// points into the line.
bool maps_parse_line(const char *line, struct vma *vma);

// Tells hugetlb and tmpfs by their device, which is all that maps shows of them.
struct filesystems;
struct filesystems *filesystems_create(void);
void filesystems_destroy(struct filesystems *filesystems);
// Sets hugetlb, page_size and on_tmpfs. An unknown device is looked for in the mounts of `tid`.
void filesystems_classify(struct filesystems *filesystems, pid_t tid, struct vma *vma);
