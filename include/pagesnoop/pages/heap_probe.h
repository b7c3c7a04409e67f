// Looks for an allocator's headers in a live process.
#pragma once

#include "pagesnoop/model/snapshot.h"

#include <sys/types.h>

// For an anonymous mapping. Only resident pages are read, and nothing of them is kept.
enum heap_layout heap_probe(pid_t tid, int pagemap, uint64_t start, uint64_t end);
