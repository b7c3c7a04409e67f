// A window on one running program's memory. It never stops the program, and it belongs to one
// image: open another after an exec.
#pragma once

#include "pagesnoop/host/maps.h"
#include "pagesnoop/pages/page_sizes.h"

struct memory {
    struct page_size_reader page_sizes;
    int maps;
    int contents; // opened by the first read
    bool can_query;
    // Where single addresses cannot be queried.
    struct maps_listing listing;
    uint64_t listed_at;
    struct rate_limiter urgent_listings, routine_listings;
};

// What cannot be opened gives unknown answers.
struct memory *memory_create(const struct clock *clock, pid_t tid, bool can_query);
void memory_destroy(struct memory *memory);

// The mapping at an address, as seen no earlier than `since`. On a kernel that can only list them
// all there is often no answer, more rarely if `urgent`. The name is put in `name` or lasts until
// the next call.
enum maps_answer memory_find_mapping(struct memory *memory, uint64_t address, uint64_t since,
                                     bool urgent, struct vma *vma, char name[static PATH_MAX]);
// Returns the number of bytes read. Only resident pages are read, so nothing is faulted in, copied
// or fetched from a device.
size_t memory_read(struct memory *memory, uint64_t address, void *bytes, size_t size);
// The thread pointer of a 64-bit x86 thread that glibc made, or 0.
uint64_t memory_thread_pointer(struct memory *memory, pid_t tid);
// The NUMA node of a resident page, or -1.
int memory_node(const struct memory *memory, uint64_t address);
// Whether at least one PMD size of [start, end), which holds `address`, is resident.
enum mapping_bulk memory_bulk(const struct memory *memory, uint64_t start, uint64_t end,
                              uint64_t address);
