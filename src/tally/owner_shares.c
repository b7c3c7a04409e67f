#include "pagesnoop/tally/owner_shares.h"

#include "pagesnoop/query/limits.h"

#include <string.h>

enum {
    MOST_OWNERS = 1000000
};

struct mapping_sums {
    size_share_list sizes;
    uint64_t variable; // one in it, which tells whose a .bss is
};

struct owned_range {
    size_t owner;
    enum fact_kind kind; // of its holder: a process or a shared object
    uint64_t holder, start, end;
};

static struct error *add_samples(struct tally *tally, const struct batch *batch,
                                 const uint32_t *selected, size_t count)
{
    struct owner_shares *owners = CONTAINER_OF(tally, struct owner_shares, tally);
    const uint64_t *events = batch->columns[SAMPLE_EVENT];
    const uint64_t *mappings = batch->columns[SAMPLE_MAPPING];
    const uint64_t *shifts = batch->columns[SAMPLE_PAGE_SHIFT];
    for (size_t i = 0; i < count;) {
        uint32_t first = selected[i];
        struct mapping_sums *sums =
            map_record(&owners->live, mappings[first], events[first], sizeof(*sums));
        struct size_share run = {.page_size = shift_size(shifts[first])};
        for (uint32_t at; i < count && mappings[at = selected[i]] == mappings[first] &&
                          events[at] == events[first] && shifts[at] == shifts[first];
             i++) {
            run.samples++;
            run.weight += batch_weight(batch, at);
            sums->variable = sums->variable ?: batch->columns[SAMPLE_VARIABLE][at];
        }
        size_shares_add(&sums->sizes, &run);
    }
    return limit_check(owners->list.count, MOST_OWNERS, "names of mappings",
                       "take a part of it with --time or --where, or give --by");
}

static const char *keep_name(struct owner_shares *owners, const char *name)
{
    size_t index = string_table_add(&owners->names, name, 0);
    return owners->names.strings.items[index].text;
}

static void add_extent(struct owner_shares *owners, size_t index, const struct mapping *mapping)
{
    const struct process *process = catalog_process(owners->catalog, mapping->process);
    if (!process) // the kernel's half of the address space is no useful size
        return;
    struct owner_share *owner = &owners->list.items[index];
    if (!owner->program || strcmp(owner->program, process->name) != 0)
        owner->program = owner->program ? "" : keep_name(owners, process->name);
    VECTOR_PUSH(&owners->ranges,
                (struct owned_range){index, FACT_PROCESS, process->id, mapping->start,
                                     mapping->shared ? mapping->start : mapping->end});
    if (mapping->shared)
        VECTOR_PUSH(&owners->ranges,
                    (struct owned_range){index, FACT_SHARED, mapping->shared, mapping->offset,
                                         mapping->end + MAPPING_BIAS(mapping)});
}

// Gives the sums of an entry of `live` to their owner, and frees them.
static void fold(struct owner_shares *owners, const struct map_entry *entry)
{
    AUTO_FREE struct mapping_sums *sums = entry->value.pointer;
    const struct mapping *mapping = catalog_mapping(owners->catalog, entry->key);
    AUTO_FREE char *text =
        mapping ? mapping_label_with(owners->catalog, mapping, sums->variable) : NULL;
    const char *label = keep_name(owners, text ?: "");
    uint64_t *index = &map_slot(&owners->indexes, (uintptr_t)label, entry->subkey)->number;
    if (!*index) {
        VECTOR_PUSH(&owners->list, (struct owner_share){.event = entry->subkey, .label = label});
        *index = owners->list.count;
    }
    struct owner_share *owner = &owners->list.items[*index - 1];
    VECTOR_FOR_EACH(size, &sums->sizes) {
        owner->samples += size->samples;
        owner->weight += size->weight;
        size_shares_add(&owner->sizes, size);
    }
    VECTOR_FREE(&sums->sizes);
    if (mapping)
        add_extent(owners, *index - 1, mapping);
}

static int compare_holders(const struct owned_range *a, const struct owned_range *b)
{
    return COMPARE(a->owner, b->owner) ?: COMPARE(a->kind, b->kind) ?: COMPARE(a->holder, b->holder);
}

DEFINE_ORDER(by_holder, struct owned_range, compare_holders(a, b) ?: COMPARE(a->start, b->start))

// Merges the ranges, and counts those whose holder has ended: without a sweep, all of them.
static void count_ranges(struct owner_shares *owners, const struct sweep *sweep)
{
    VECTOR_SORT(&owners->ranges, by_holder);
    struct owned_range *ranges = owners->ranges.items;
    size_t kept = 0;
    for (size_t i = 0, count = owners->ranges.count; i < count;) {
        struct owned_range merged = ranges[i];
        for (; i < count && !compare_holders(&merged, &ranges[i]) && ranges[i].start <= merged.end;
             i++)
            merged.end = max_u64(merged.end, ranges[i].end);
        if (sweep && !sweep_has_ended(sweep, merged.kind, merged.holder)) {
            ranges[kept++] = merged;
            continue;
        }
        struct owner_share *owner = &owners->list.items[merged.owner];
        owner->bytes += merged.end - merged.start;
        owner->processes +=
            merged.kind == FACT_PROCESS && (i == count || compare_holders(&merged, &ranges[i]));
    }
    owners->ranges.count = kept;
}

static void sweep_mappings(struct tally *tally, struct sweep *sweep)
{
    struct owner_shares *owners = CONTAINER_OF(tally, struct owner_shares, tally);
    MAP_FOR_EACH(entry, &owners->live)
        if (sweep_has_ended(sweep, FACT_MAPPING, entry->key))
            fold(owners, entry);
    MAP_KEEP_IF(entry, &owners->live, !sweep_has_ended(sweep, FACT_MAPPING, entry->key));
    count_ranges(owners, sweep);
    sweep->work += owners->live.count + owners->ranges.count;
}

void owner_shares_init(struct owner_shares *owners, struct collector *collector)
{
    column_set columns = SAMPLE_BIT(SAMPLE_EVENT) | SAMPLE_BIT(SAMPLE_PERIOD) |
                         SAMPLE_BIT(SAMPLE_MAPPING) | SAMPLE_BIT(SAMPLE_PAGE_SHIFT) |
                         SAMPLE_BIT(SAMPLE_VARIABLE);
    *owners = (struct owner_shares){{columns, .selected = add_samples, .sweep = sweep_mappings},
                                    .catalog = &collector->catalog};
    collector_add_tally(collector, &owners->tally);
}

void owner_shares_deinit(struct owner_shares *owners)
{
    MAP_FOR_EACH(entry, &owners->live)
        VECTOR_FREE(&((struct mapping_sums *)entry->value.pointer)->sizes);
    map_free_all(&owners->live);
    VECTOR_FOR_EACH(owner, &owners->list)
        VECTOR_FREE(&owner->sizes);
    VECTOR_FREE(&owners->list);
    string_table_deinit(&owners->names);
    map_deinit(&owners->indexes);
    VECTOR_FREE(&owners->ranges);
}

DEFINE_ORDER(heaviest_owner_first, struct owner_share,
             COMPARE(a->event, b->event) ?: COMPARE(b->weight, a->weight) ?: strcmp(a->label, b->label))
DEFINE_ORDER(heaviest_size_first, struct size_share,
             COMPARE(b->weight, a->weight) ?: COMPARE(a->page_size, b->page_size))

void owner_shares_finish(struct owner_shares *owners)
{
    MAP_FOR_EACH(entry, &owners->live)
        fold(owners, entry);
    map_deinit(&owners->live);
    count_ranges(owners, NULL);
    VECTOR_SORT(&owners->list, heaviest_owner_first);
    VECTOR_FOR_EACH(owner, &owners->list)
        VECTOR_SORT(&owner->sizes, heaviest_size_first);
}
