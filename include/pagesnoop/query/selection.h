// Applies a filter to batches, for consumers that look at single samples.
#pragma once

#include "pagesnoop/query/filter.h"
#include "pagesnoop/query/lookup.h"

struct selector;

// The filter may be NULL. It and the catalog must outlive the selector.
struct selector *selector_create(const struct filter *filter, const struct catalog *catalog);
void selector_destroy(struct selector *selector);
// Returns the indexes of the samples that pass and have an address or a mapping, valid until the
// next call. The batch must hold filter_columns.
const uint32_t *selector_run(struct selector *selector, const struct batch *batch, size_t *count);

// The same for accesses that have neither, and may pass: conditions on memory count as met.
const uint32_t *selector_run_unplaced(struct selector *selector, const struct batch *batch,
                                      size_t *count);

// Empties the caches that would grow with retired ids.
void selector_sweep(struct selector *selector);
void lookup_sweep(struct lookup *lookup);
