// What backs each PMD-size block of a mapping.
#pragma once

#include "pagesnoop/base/vector.h"
#include "pagesnoop/model/snapshot.h"
#include "pagesnoop/pages/shared_object.h"

typedef VECTOR(struct block_run) block_runs;

// False for a mapping that is too vast and sparse for this kernel to list its pages.
bool residency_can_walk(const struct mapping_snapshot *mapping);

// Describes the whole blocks of the mapping, from the first on. It walks the page tables only if
// the mapping's totals leave the answer open. False if the process is gone, or cannot be walked.
bool residency_measure(int pagemap, const struct mapping_snapshot *mapping, block_runs *runs);
// Gives the base-page blocks among those runs the pages that the object holds.
void residency_take_object(const struct shared_object *object, block_runs *runs);
