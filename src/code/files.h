// Finds the file behind a mapped range, and bounds the descriptors and memory that files hold.
#pragma once

#include "code/file.h"
#include "pagesnoop/model/address_space.h"

// All zeros but for the first three fields is an empty set.
struct code_files {
    struct publisher *publisher;
    bool has_files;
    uint64_t start_time; // of sampling, by clock_now

    // Changes whenever a file is closed or destroyed: pointers from before must be looked up again.
    uint64_t generation;
    uint64_t round, last_serial;
    struct map by_identity;
    VECTOR(struct code_file *) all;
    struct map thread_of_device; // a device to a thread that maps files from it
    struct map not_elf;          // files that were opened in vain during this round
};

void code_files_deinit(struct code_files *files);

// The open file that the range maps, or NULL.
struct code_file *code_files_open(struct code_files *files, pid_t tid,
                                  const struct mapping_range *range);
// What stands for a file that cannot be read: its sites have an object and an offset only.
struct code_file *code_files_unread(struct code_files *files,
                                    const struct tracked_mapping *mapping);

static inline void code_files_touch(const struct code_files *files, struct code_file *file)
{
    file->last_used = files->round;
}

void code_files_tidy(struct code_files *files, bool last);
