// A process's mappings, from /proc.
#pragma once

#include "pagesnoop/base/vector.h"
#include "pagesnoop/model/address_space.h"

#include <limits.h>
#include <sys/types.h>

// Parses one line of maps, or a mapping's first line in smaps, without its newline. The name
// points into the line.
bool maps_parse_line(const char *line, struct vma *vma);

// All zeros is an empty listing.
struct maps_listing {
    char *text;
    VECTOR(struct vma) vmas; // in address order
};

// Replaces the listing. False, with errno set, if the thread has no memory that we may see.
bool maps_listing_read(struct maps_listing *listing, pid_t tid);
void maps_listing_deinit(struct maps_listing *listing);
const struct vma *maps_listing_find(const struct maps_listing *listing, uint64_t address);

enum maps_answer {
    MAPS_NO_ANSWER,
    MAPS_UNMAPPED,
    MAPS_MAPPED
};

// Whether the kernel can look up one address, without listing all (the PROCMAP_QUERY ioctl).
bool maps_can_query(void);
// `fd` is an open maps file. The mapping's name is put in `name`.
enum maps_answer maps_query(int fd, uint64_t address, struct vma *vma, char name[static PATH_MAX]);

// Tells hugetlb and tmpfs by their device, which is all that maps shows of them.
struct filesystems;
struct filesystems *filesystems_create(void);
void filesystems_destroy(struct filesystems *filesystems);
// Sets hugetlb, page_size, on_tmpfs and ipc_namespace. An unknown device is looked for in the
// mounts of `tid`.
void filesystems_classify(struct filesystems *filesystems, pid_t tid, struct vma *vma);
