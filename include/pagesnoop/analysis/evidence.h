// What a stream's snapshots say of the machine and its processes: the latest word on each address.
// All zeros is empty.
#pragma once

#include "pagesnoop/base/map.h"
#include "pagesnoop/model/settings.h"

// An address range, with the mapping there or with what backs each of its blocks.
struct span {
    uint64_t start, end;
    const struct mapping_snapshot *mapping;
    enum block_state state;
    uint64_t pages; // as in struct block_run
};

// In address order, without overlaps.
struct span_list {
    struct span *items;
    size_t count, capacity;
};

struct process_evidence {
    struct process_snapshot *snapshot;
    struct span_list mappings, blocks;
};

struct evidence {
    uint64_t base_page_size, pmd_size; // from the header; 0 if they make no sense
    struct settings settings;
    struct map processes; // id to struct process_evidence
    VECTOR(struct mapping_snapshot *) kept;
};

void evidence_deinit(struct evidence *evidence);
// Keeps what it needs of the header and of snapshot facts, and ignores the rest.
void evidence_add(struct evidence *evidence, enum fact_kind kind, const void *fact);

// NULL for a process that no snapshot describes.
const struct process_evidence *evidence_process(const struct evidence *evidence, uint64_t process);

// The spans that overlap a range lie from the result up to `*after`.
const struct span *spans_within(const struct span_list *spans, uint64_t start, uint64_t end,
                                const struct span **after);
// NULL if no span holds the address.
const struct span *span_at(const struct span_list *spans, uint64_t address);

// The bytes that become resident if the blocks of an aligned range that are in use, or with
// `unused_too` all of them, are made huge. Unknown if some block is not described.
struct optional evidence_holes(const struct evidence *evidence, uint64_t process, uint64_t start,
                               uint64_t end, bool unused_too);
