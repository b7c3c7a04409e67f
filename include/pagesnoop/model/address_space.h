// One process's mappings, rebuilt from records that announce new ranges but never removed ones.
#pragma once

#include "pagesnoop/model/fact.h"

// A range as the kernel describes it, in a perf record or in /proc.
struct vma {
    uint64_t start, end;
    uint64_t offset;
    uint64_t device, inode; // device as makedev builds it; both 0 for anonymous memory
    unsigned protection;    // PROT_ bits
    bool shared;
    bool hugetlb;           // false where the description does not say
    uint64_t page_size;     // of a hugetlb mapping, or 0
    bool on_tmpfs;          // the device is known to be shmem or tmpfs
    const char *name;       // in the kernel's spelling
    uint64_t ipc_namespace; // of a SysV segment, or 0
    const char *build_id;   // in hex, or NULL
};

// What stays the same about a mapping while it grows, merges or is split by mprotect. Processes
// share mappings after a fork.
struct tracked_mapping {
    unsigned references;
    uint64_t serial; // unique within the program
    uint64_t device, inode, ipc_namespace;
    bool has_file; // also for the files that the kernel keeps behind shared or hugetlb memory
    bool reserved; // made with no access, only to hold the addresses
    uint64_t bias; // address + bias is the offset in the file
    bool shared, hugetlb;
    bool deleted;       // the file had been unlinked
    uint64_t page_size; // of hugetlb memory, or 0 if unknown
    uint64_t anchor;    // the first address sampled in it, or 0
    enum backing backing;
    enum mapping_role role;
    char *name; // as struct mapping has it
    char *build_id;
};

// A range of one mapping with one protection.
struct mapping_range {
    uint64_t start, end;
    unsigned protection;
    bool was_writable; // now or earlier, so its pages may differ from the file
    struct tracked_mapping *mapping;
    uint64_t announced; // when a record or /proc last described it
    uint64_t recorded;  // when a record last did
    // When its pages were last replaced by a new mapping, and when they last may have been, by a
    // record that also fits mere growth.
    uint64_t replaced, perhaps_replaced;
};

struct address_space;

// The name that reports give this range. Free it.
char *vma_display_name(const struct vma *vma);
enum backing vma_backing(const struct vma *vma);

struct tracked_mapping *tracked_mapping_create(const struct vma *vma);
// Another mapping like this one.
struct tracked_mapping *tracked_mapping_clone(const struct tracked_mapping *mapping);
struct tracked_mapping *mapping_retain(struct tracked_mapping *mapping);
void mapping_release(struct tracked_mapping *mapping);
// The bytes that all mappings take, roughly.
size_t tracked_mappings_footprint(void);
// Whether the range could be part of this mapping.
bool mapping_matches(const struct tracked_mapping *mapping, const struct vma *vma);
bool mapping_is_sysv(const struct tracked_mapping *mapping);
bool mapping_has_name_of(const struct tracked_mapping *mapping, const struct vma *vma);

struct address_space *address_space_create(void);
// A copy for a forked child. It costs little, however large the parent is.
struct address_space *address_space_fork(const struct address_space *parent);
void address_space_destroy(struct address_space *space);

// Valid until the space next changes.
const struct mapping_range *address_space_find(struct address_space *space, uint64_t address);
// The highest range that ends at or below the address.
const struct mapping_range *address_space_find_before(const struct address_space *space,
                                                      uint64_t address);
// Applies a perf record or a line of /proc/PID/maps.
void address_space_announce(struct address_space *space, const struct vma *vma, uint64_t time);
// Applies what /proc says of the range around `address`, which shows what no record announced.
// NULL means that nothing is mapped there. The look lies between `since` and `time`, so a record of
// that while which it contradicts came later, and stands.
void address_space_correct(struct address_space *space, uint64_t address, const struct vma *vma,
                           uint64_t since, uint64_t time);
// Whether that would change nothing.
bool address_space_agrees(struct address_space *space, uint64_t address, const struct vma *vma);
void address_space_clear(struct address_space *space, uint64_t start, uint64_t end);
size_t address_space_range_count(const struct address_space *space);
// The bytes that all spaces and their mappings take, roughly.
size_t address_spaces_footprint(void);
// Visits the ranges in address order. The visitor must not change the space.
void address_space_walk(const struct address_space *space,
                        void (*visit)(const struct mapping_range *range, void *context),
                        void *context);
