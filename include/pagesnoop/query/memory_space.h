// Which memory an address is in. Equal addresses of two processes are different memory, and a
// shared object is the same memory at any address: so memory is a space and a position in it.
#pragma once

#include "pagesnoop/model/catalog.h"
#include "pagesnoop/model/sample.h"

// A space is a process's id, or one of these.
#define SPACE_SHARED (UINT64_C(1) << 63) // plus the shared object's id
#define SPACE_KERNEL (UINT64_C(1) << 62)

#define MEMORY_SPACE_COLUMNS                                                             \
    (SAMPLE_BIT(SAMPLE_THREAD) | SAMPLE_BIT(SAMPLE_ADDRESS) | SAMPLE_BIT(SAMPLE_CAUSE) | \
     SAMPLE_BIT(SAMPLE_MAPPING))

// All zeros is the space of a sample with no thread and no mapping.
struct memory_space {
    uint64_t thread, mapping; // the ids that it was worked out for
    bool kernel_address;
    uint64_t space, bias; // address + bias is the position
    uint64_t own_space;   // for telling processes apart; there the position is the address
    struct optional pid;  // of the process that took the sample
};

void memory_space_resolve(struct memory_space *memory, const struct catalog *catalog);

// Moves the space to a sample. Returns whether it changed, which between neighbours is rare.
static inline bool memory_space_update(struct memory_space *memory, const struct catalog *catalog,
                                       const struct batch *batch, size_t index)
{
    uint64_t thread = batch->columns[SAMPLE_THREAD][index];
    uint64_t mapping = batch->columns[SAMPLE_MAPPING][index];
    bool kernel_address = batch->columns[SAMPLE_CAUSE][index] == CAUSE_NONE &&
                          address_is_kernel(batch->columns[SAMPLE_ADDRESS][index]);
    if (thread == memory->thread && mapping == memory->mapping &&
        kernel_address == memory->kernel_address)
        return false;
    *memory = (struct memory_space){
        .thread = thread, .mapping = mapping, .kernel_address = kernel_address};
    memory_space_resolve(memory, catalog);
    return true;
}
