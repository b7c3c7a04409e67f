// Which loaded program or library a range of data belongs to. Its .bss is anonymous memory, tied
// to the file only by where it lies.
#pragma once

#include "code/files.h"

struct code_image {
    struct code_file *file; // NULL, with an empty extent, if the range is part of none
    struct extent extent;   // of all its segments in the process
    uint64_t load_bias;     // an address less this is the file's own
};

// Not for the files that the kernel puts behind some anonymous memory.
static inline bool mapping_is_named_file(const struct tracked_mapping *mapping)
{
    return mapping->has_file && mapping->name[0] == '/';
}

struct code_image code_image_find(struct code_files *files, pid_t tid, struct address_space *space,
                                  const struct mapping_range *range);
