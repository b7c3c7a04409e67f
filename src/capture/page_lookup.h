// Looks up what is at sampled addresses now: the mapping, and the page's size, folio and node.
// Within one round, one look serves every sample, since all were taken before it. page_memory.h
// says when a look of an earlier round does too.
#pragma once

#include "pagesnoop/pages/memory.h"
#include "pagesnoop/pipeline/inspector.h"

struct page_lookup;

// Folios and nodes are looked up only if they are among `columns`.
struct page_lookup *page_lookup_create(const struct clock *clock, struct filesystems *filesystems,
                                       column_set columns);
void page_lookup_destroy(struct page_lookup *lookup);
// From now on a sample gets the page size that its block has, even if it may have had another.
void page_lookup_keep_to_present(struct page_lookup *lookup);
void page_lookup_begin_round(struct page_lookup *lookup, uint64_t now);

// When pages were last found to keep changing size, which calls for quick rounds; or 0.
uint64_t page_lookup_last_change(const struct page_lookup *lookup);

struct memory *page_lookup_memory(struct page_lookup *lookup, struct tracked_process *process);
// These two are as in struct inspector.
uint64_t page_lookup_size(struct page_lookup *lookup, struct tracked_process *process,
                          const struct mapping_range *range, uint64_t address);
void page_lookup_observe(struct page_lookup *lookup, struct tracked_process *process,
                         const struct mapping_range *range, const struct sample *sample,
                         uint64_t time, struct observation *seen);
