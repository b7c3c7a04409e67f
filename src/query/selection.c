#include "pagesnoop/query/selection.h"

#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/words.h"
#include "pagesnoop/query/batch_scan.h"
#include "pagesnoop/query/lookup.h"
#include "pagesnoop/query/memory_space.h"

#include <fnmatch.h>
#include <string.h>

struct selector {
    const struct filter *filter;
    struct key_input input;
    struct map *caches; // one for each term
    size_t term_count;
    VECTOR(uint32_t) indexes, all; // the second counts up from 0
    VECTOR(uint64_t) results;
};

struct selector *selector_create(const struct filter *filter, const struct catalog *catalog)
{
    static const struct filter everything;
    struct selector *selector = xcalloc(1, sizeof(*selector));
    selector->filter = filter ? filter : &everything;
    selector->input.catalog = catalog;
    selector->input.interval = selector->filter->interval ? selector->filter->interval : SECOND;
    selector->term_count = selector->filter->terms.count;
    selector->caches = xcalloc(selector->term_count, sizeof(struct map));
    return selector;
}

void selector_destroy(struct selector *selector)
{
    if (!selector)
        return;
    for (size_t i = 0; i < selector->term_count; i++)
        map_deinit(&selector->caches[i]);
    free(selector->caches);
    VECTOR_FREE(&selector->indexes);
    VECTOR_FREE(&selector->all);
    VECTOR_FREE(&selector->results);
    free(selector);
}

static bool is_qualified_name(enum key key, const struct key_input *input, const char *name,
                              const char *wanted)
{
    const char *home = key_infos[key].home(input);
    bool found = false;
    for (size_t depth = home && strstr(wanted, name) ? home_depth(home) : 0; depth && !found;
         depth--) {
        AUTO_FREE char *qualified = key_qualify(key, name, home, depth);
        found = !strcmp(qualified, wanted);
    }
    return found;
}

static bool value_matches(enum key key, const struct key_input *input, const struct cell *cell,
                          const struct filter_value *wanted)
{
    const struct key_info *info = &key_infos[key];
    if (!cell->known || (!wanted->name && !wanted->is_range))
        return !cell->known && !wanted->name && !wanted->is_range;
    if (wanted->is_pattern)
        return !fnmatch(wanted->name, cell->text, 0) ||
               (*cell->text == '/' && !fnmatch(wanted->name, path_basename(cell->text), 0));
    if (wanted->name && !strcmp(wanted->name, cell->text))
        return true;
    if (wanted->name && info->home)
        return is_qualified_name(key, input, cell->text, wanted->name);
    if (info->matches)
        return info->matches(input, cell, wanted);
    uint64_t span = info->span ? info->span(input->catalog->header, input->sample.page_shift) : 1;
    return wanted->is_range && wanted->first <= cell->number + (span - 1) &&
           cell->number <= wanted->last;
}

static uint64_t term_holds(void *context, const struct key_input *input, const struct cell *cell)
{
    const struct filter_term *term = context;
    VECTOR_FOR_EACH(wanted, &term->values)
        if (value_matches(term->key, input, cell, wanted))
            return !term->negated;
    return term->negated;
}

static size_t apply_term(struct selector *selector, size_t number, const struct batch *batch,
                         size_t count)
{
    struct filter_term *term = &selector->filter->terms.items[number];
    uint32_t *indexes = selector->indexes.items;
    key_apply(term->key, &selector->input, batch, indexes, count, term_holds, term,
              &selector->caches[number], selector->results.items);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        indexes[kept] = indexes[i];
        kept += selector->results.items[i];
    }
    return kept;
}

static bool is_pinned(const struct filter_pin *pin, const struct memory_space *memory,
                      const struct batch *batch, size_t index)
{
    if (pin->space != (pin->by_process ? memory->own_space : memory->space) ||
        ((pin->mapping || pin->unmapped) && pin->mapping != memory->mapping))
        return false;
    if (pin->page_size && pin->page_size != shift_size(batch->columns[SAMPLE_PAGE_SHIFT][index]))
        return false;
    if (!pin->bounded)
        return true;
    uint64_t position =
        batch->columns[SAMPLE_ADDRESS][index] + (pin->by_process ? 0 : memory->bias);
    // A block of a shared object may start before position 0.
    return batch->columns[SAMPLE_CAUSE][index] == CAUSE_NONE &&
           position - pin->first <= pin->last - pin->first;
}

static size_t apply_pin(struct selector *selector, const struct filter_pin *pin,
                        const struct batch *batch, size_t count)
{
    uint32_t *indexes = selector->indexes.items;
    struct memory_space memory = {0};
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        memory_space_update(&memory, selector->input.catalog, batch, indexes[i]);
        if (is_pinned(pin, &memory, batch, indexes[i]))
            indexes[kept++] = indexes[i];
    }
    return kept;
}

const uint32_t *selector_run(struct selector *selector, const struct batch *batch, size_t *count)
{
    const struct filter *filter = selector->filter;
    if (!selector->term_count && !filter->pins.count && !filter->unaddressed &&
        column_is_zero(batch, SAMPLE_CAUSE)) {
        while (selector->all.count < batch->count)
            VECTOR_PUSH(&selector->all, (uint32_t)selector->all.count);
        *count = batch->count;
        return selector->all.items;
    }
    VECTOR_RESERVE(&selector->indexes, batch->count);
    VECTOR_RESERVE(&selector->results, batch->count);
    uint32_t *indexes = selector->indexes.items;
    bool unaddressed = selector->filter->unaddressed;
    const uint64_t *causes = batch->columns[SAMPLE_CAUSE];
    const uint64_t *mappings = batch->columns[SAMPLE_MAPPING];
    size_t kept = 0;
    for (size_t i = 0; i < batch->count; i++) {
        indexes[kept] = (uint32_t)i;
        kept += unaddressed ? causes[i] != CAUSE_NONE : causes[i] == CAUSE_NONE || mappings[i];
    }
    for (size_t i = 0; i < selector->term_count; i++)
        kept = apply_term(selector, i, batch, kept);
    VECTOR_FOR_EACH(pin, &selector->filter->pins)
        kept = apply_pin(selector, pin, batch, kept);
    *count = kept;
    return indexes;
}

const uint32_t *selector_run_unplaced(struct selector *selector, const struct batch *batch,
                                      size_t *count)
{
    const column_set known = SAMPLE_BIT(SAMPLE_TIME) | SAMPLE_BIT(SAMPLE_EVENT) |
                             SAMPLE_BIT(SAMPLE_THREAD) | SAMPLE_BIT(SAMPLE_CGROUP) |
                             SAMPLE_BIT(SAMPLE_CPU) | SAMPLE_BIT(SAMPLE_SITE);
    VECTOR_RESERVE(&selector->indexes, batch->count);
    VECTOR_RESERVE(&selector->results, batch->count);
    const uint64_t *causes = batch->columns[SAMPLE_CAUSE];
    *count = 0;
    for (size_t i = 0; i < batch->count && !selector->filter->unaddressed; i++)
        if (causes[i] > CAUSE_NO_ACCESS && !batch->columns[SAMPLE_MAPPING][i])
            selector->indexes.items[(*count)++] = (uint32_t)i;
    for (size_t i = 0; i < selector->term_count; i++)
        if (!(key_infos[selector->filter->terms.items[i].key].needs & ~known))
            *count = apply_term(selector, i, batch, *count);
    return selector->indexes.items;
}

static bool goes_by_transient_id(enum key key)
{
    return key_infos[key].needs & (SAMPLE_BIT(SAMPLE_THREAD) | SAMPLE_BIT(SAMPLE_MAPPING));
}

void selector_sweep(struct selector *selector)
{
    for (size_t i = 0; i < selector->term_count; i++)
        if (goes_by_transient_id(selector->filter->terms.items[i].key))
            map_deinit(&selector->caches[i]);
}

void lookup_sweep(struct lookup *lookup)
{
    for (size_t key = 0; key < key_info_count; key++)
        if (goes_by_transient_id(key))
            map_deinit(&lookup->caches[key]);
}
