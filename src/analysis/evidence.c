#include "pagesnoop/analysis/evidence.h"

#include <string.h>

enum {
    MOST_SPANS = 1 << 19 // for one list, where the facts come from a file
};

void evidence_deinit(struct evidence *evidence)
{
    MAP_FOR_EACH(entry, &evidence->processes) {
        struct process_evidence *process = entry->value.pointer;
        free(process->snapshot);
        VECTOR_FREE(&process->mappings);
        VECTOR_FREE(&process->blocks);
        free(process);
    }
    map_deinit(&evidence->processes);
    VECTOR_FOR_EACH(mapping, &evidence->kept)
        free(*mapping);
    VECTOR_FREE(&evidence->kept);
    settings_deinit(&evidence->settings);
}

// The index of the first span that ends after the address.
static size_t first_after(const struct span_list *spans, uint64_t address)
{
    size_t low = 0;
    for (size_t high = spans->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (spans->items[middle].end > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

const struct span *spans_within(const struct span_list *spans, uint64_t start, uint64_t end,
                                const struct span **after)
{
    *after = NULL;
    if (!spans->count)
        return NULL;
    size_t first = first_after(spans, start);
    size_t last = first;
    while (last < spans->count && spans->items[last].start < end)
        last++;
    *after = spans->items + last;
    return spans->items + first;
}

const struct span *span_at(const struct span_list *spans, uint64_t address)
{
    size_t index = first_after(spans, address);
    return index < spans->count && spans->items[index].start <= address ? &spans->items[index]
                                                                        : NULL;
}

// Puts in adjoining spans. What they cover of the old ones is cut away and the rest stays, since
// memory that a program frees before it exits was still where its samples fell.
static void spans_replace(struct span_list *spans, const struct span *fresh, size_t count)
{
    if (!count || spans->count + count > MOST_SPANS)
        return;
    uint64_t start = fresh[0].start;
    uint64_t end = fresh[count - 1].end;
    VECTOR_RESERVE(spans, count + 1);
    size_t first = first_after(spans, start);
    size_t last = first_after(spans, end);
    struct span head = first < spans->count ? spans->items[first] : (struct span){.start = start};
    size_t heads = head.start < start;
    if (last < spans->count)
        spans->items[last].start = max_u64(spans->items[last].start, end);
    memmove(spans->items + first + heads + count, spans->items + last,
            (spans->count - last) * sizeof(*fresh));
    spans->count = first + heads + count + spans->count - last;
    head.end = start;
    if (heads)
        spans->items[first] = head;
    memcpy(spans->items + first + heads, fresh, count * sizeof(*fresh));
}

static void add_process(struct evidence *evidence, const struct process_snapshot *snapshot)
{
    union map_value *slot = map_slot(&evidence->processes, snapshot->process, 0);
    if (!slot->pointer)
        slot->pointer = xcalloc(1, sizeof(struct process_evidence));
    struct process_evidence *process = slot->pointer;
    free(process->snapshot);
    process->snapshot = fact_copy(FACT_PROCESS_SNAPSHOT, snapshot);
}

static void add_mapping(struct evidence *evidence, const struct mapping_snapshot *mapping)
{
    struct process_evidence *process = map_pointer(&evidence->processes, mapping->process, 0);
    if (!process || mapping->start >= mapping->end || mapping->end > INT64_MAX ||
        mapping->huge > mapping->resident || mapping->resident > mapping->end - mapping->start)
        return;
    struct mapping_snapshot *copy = fact_copy(FACT_MAPPING_SNAPSHOT, mapping);
    VECTOR_PUSH(&evidence->kept, copy);
    spans_replace(&process->mappings,
                  &(struct span){.start = copy->start, .end = copy->end, .mapping = copy}, 1);
}

static void add_residency(struct evidence *evidence, const struct residency *residency)
{
    struct process_evidence *process = map_pointer(&evidence->processes, residency->process, 0);
    uint64_t size = evidence->pmd_size;
    uint64_t address = residency->start;
    if (!process || !size || address % size || address > INT64_MAX)
        return;
    struct span_list fresh = {0};
    struct block_run run;
    for (const char *text = residency->blocks; text && block_run_parse(&text, &run);) {
        if (run.count > (INT64_MAX - address) / size || run.pages > size / evidence->base_page_size)
            break;
        uint64_t end = address + run.count * size;
        VECTOR_PUSH(&fresh, (struct span){address, end, NULL, run.state, run.pages});
        address = end;
    }
    spans_replace(&process->blocks, fresh.items, fresh.count);
    VECTOR_FREE(&fresh);
}

static void add_header(struct evidence *evidence, const struct header *header)
{
    if (is_power_of_two(header->base_page_size) && is_power_of_two(header->pmd_size) &&
        header->base_page_size >= KIB && header->base_page_size < header->pmd_size &&
        header->pmd_size <= 16 * GIB) {
        evidence->base_page_size = header->base_page_size;
        evidence->pmd_size = header->pmd_size;
    }
}

void evidence_add(struct evidence *evidence, enum fact_kind kind, const void *fact)
{
    const struct setting *setting = fact;
    if (kind == FACT_HEADER)
        add_header(evidence, fact);
    else if (kind == FACT_SETTING && setting->name && setting->value)
        settings_set(&evidence->settings, setting->name, setting->value);
    else if (kind == FACT_PROCESS_SNAPSHOT)
        add_process(evidence, fact);
    else if (kind == FACT_MAPPING_SNAPSHOT)
        add_mapping(evidence, fact);
    else if (kind == FACT_RESIDENCY)
        add_residency(evidence, fact);
}

const struct process_evidence *evidence_process(const struct evidence *evidence, uint64_t process)
{
    return map_pointer(&evidence->processes, process, 0);
}

struct optional evidence_holes(const struct evidence *evidence, uint64_t process, uint64_t start,
                               uint64_t end, bool unused_too)
{
    const struct process_evidence *known = evidence_process(evidence, process);
    if (!known || start >= end)
        return (struct optional){0};
    uint64_t described = 0;
    uint64_t holes = 0;
    const struct span *after = NULL;
    for (const struct span *span = spans_within(&known->blocks, start, end, &after); span != after;
         span++) {
        uint64_t size = min_u64(span->end, end) - max_u64(span->start, start);
        described += size;
        if (span->state == BLOCK_SMALL && (span->pages || unused_too))
            holes += size - size / evidence->pmd_size * span->pages * evidence->base_page_size;
    }
    return described == end - start ? optional_of(holes) : (struct optional){0};
}
