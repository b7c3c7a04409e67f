#include "pagesnoop/tally/builders.h"

#include <stdlib.h>

#include "pagesnoop/base/alloc.h"
#include "pagesnoop/base/buffer.h"
#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/query/stacks.h"

#define LEAST_SHARE 0.05
#define NEARLY_ALL 0.9

enum {
    MOST_NAMED = 3,
    MOST_PAIRS = 1 << 20
};

struct builder {
    char *memory, *function, *line;
    double weight, line_weight; // of the function, and of that line alone
};

typedef VECTOR(struct builder) builder_vector;

static struct error *add_samples(struct tally *tally, const struct batch *batch,
                                 const uint32_t *selected, size_t count)
{
    struct builders *builders = CONTAINER_OF(tally, struct builders, tally);
    uint64_t *const *columns = batch->columns;
    for (size_t i = 0; i < count && builders->catalog->header->has_origins; i++) {
        uint32_t at = selected[i];
        if (columns[SAMPLE_EVENT][at] != 1) // unlike events are never added
            continue;
        builders->total += batch_weight(batch, at);
        if (columns[SAMPLE_ORIGIN_BELOW][at] &&
            catalog_mapping(builders->catalog, columns[SAMPLE_MAPPING][at]) &&
            builders->weights.count < MOST_PAIRS)
            map_slot(&builders->weights, columns[SAMPLE_MAPPING][at],
                     columns[SAMPLE_ORIGIN_BELOW][at] << 32 | columns[SAMPLE_ORIGIN_ABOVE][at])
                ->number += max_u64(columns[SAMPLE_PERIOD][at], 1);
    }
    return NULL;
}

// Ended mappings of one label become one.
static void sweep_mappings(struct tally *tally, struct sweep *sweep)
{
    struct builders *builders = CONTAINER_OF(tally, struct builders, tally);
    struct map merged = {0}, first_by_label = {0};
    MAP_FOR_EACH(entry, &builders->weights) {
        uint64_t id = entry->key;
        if (sweep_has_ended(sweep, FACT_MAPPING, id)) {
            AUTO_FREE char *label = mapping_label(catalog_mapping(builders->catalog, id));
            union map_value *first = map_slot(&first_by_label, hash_bytes(label, strlen(label)), 0);
            id = first->number = first->number ?: id;
        }
        sweep_keep(sweep, FACT_MAPPING, id);
        map_slot(&merged, id, entry->subkey)->number += entry->value.number;
    }
    sweep->work += builders->weights.count;
    map_deinit(&first_by_label);
    map_deinit(&builders->weights);
    builders->weights = merged;
}

void builders_init(struct builders *builders, struct collector *collector)
{
    column_set columns = SAMPLE_BIT(SAMPLE_EVENT) | SAMPLE_BIT(SAMPLE_MAPPING) |
                         SAMPLE_BIT(SAMPLE_PERIOD) | key_infos[KEY_ORIGIN].needs;
    *builders = (struct builders){{columns, .selected = add_samples, .sweep = sweep_mappings},
                                  .catalog = &collector->catalog};
    collector_add_tally(collector, &builders->tally);
}

void builders_deinit(struct builders *builders)
{
    map_deinit(&builders->weights);
}

static int compare_builders(const struct builder *a, const struct builder *b)
{
    return strcmp(a->memory, b->memory) ?: strcmp(a->function, b->function);
}

DEFINE_ORDER(by_name, struct builder, compare_builders(a, b) ?: strcmp(a->line, b->line))
DEFINE_ORDER(heaviest_first, struct builder, COMPARE(b->weight, a->weight) ?: by_name(a, b))

static void list_builders(const struct builders *builders, builder_vector *list)
{
    const struct catalog *catalog = builders->catalog;
    MAP_FOR_EACH(entry, &builders->weights) {
        const struct mapping *mapping = catalog_mapping(catalog, entry->key);
        uint64_t below = entry->subkey >> 32, above = (uint32_t)entry->subkey;
        char *function = mapping ? origin_name(catalog, below, above, false) : NULL;
        if (function)
            VECTOR_PUSH(list,
                        (struct builder){mapping_label(mapping), function,
                                         origin_name(catalog, below, above, true) ?: xstrdup(""),
                                         .weight = (double)entry->value.number});
    }
    VECTOR_SORT(list, by_name);
}

// Leaves one entry with a weight for each function: that of its heaviest line.
static void merge_lines(builder_vector *list)
{
    for (size_t first = 0, after = 0; first < list->count; first = after) {
        struct builder *items = list->items, *best = &items[first];
        double total = 0, of_line = 0, most = 0;
        for (; after < list->count && !compare_builders(&items[first], &items[after]); after++) {
            of_line = items[after].weight +
                      (after > first && !by_name(&items[after - 1], &items[after]) ? of_line : 0);
            total += items[after].weight;
            items[after].weight = 0;
            if (of_line > most) {
                most = of_line;
                best = &items[after];
            }
        }
        best->weight = total;
        best->line_weight = most;
    }
}

char *builders_describe(const struct builders *builders)
{
    builder_vector list = {0};
    list_builders(builders, &list);
    merge_lines(&list);
    VECTOR_SORT(&list, heaviest_first);
    struct buffer text = {0};
    for (size_t i = 0; i < min_u64(list.count, MOST_NAMED) &&
                       list.items[i].weight >= LEAST_SHARE * builders->total;
         i++) {
        const struct builder *builder = &list.items[i];
        buffer_printf(&text, "%s%.0f%% ", i ? "; " : "", 100 * builder->weight / builders->total);
        if (!i || strcmp(builder->memory, builder[-1].memory) != 0)
            buffer_printf(&text, "%s built ", builder->memory);
        buffer_printf(&text, "by %s", builder->function);
        if (*builder->line && builder->line_weight >= NEARLY_ALL * builder->weight)
            buffer_printf(&text, " (%s)", builder->line);
        else if (*builder->line)
            buffer_printf(&text, " (%.0f%% at %s)", 100 * builder->line_weight / builders->total,
                          builder->line);
    }
    VECTOR_FOR_EACH(builder, &list) {
        free(builder->memory);
        free(builder->function);
        free(builder->line);
    }
    VECTOR_FREE(&list);
    return text.size ? buffer_text(&text) : NULL;
}
