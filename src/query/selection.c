#include "pagesnoop/query/selection.h"

#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/words.h"
#include "pagesnoop/query/lookup.h"
#include "pagesnoop/query/memory_space.h"

#include <string.h>

struct selector {
    const struct filter *filter;
    struct lookup lookup;
    struct map verdicts; // (term, word) to 1 if it does not match, 2 if it does
    VECTOR(uint32_t) indexes;
    VECTOR(uint64_t) words;
};

struct selector *selector_create(const struct filter *filter, const struct catalog *catalog)
{
    static const struct filter everything;
    struct selector *selector = xcalloc(1, sizeof(*selector));
    selector->filter = filter ? filter : &everything;
    selector->lookup.catalog = catalog;
    return selector;
}

void selector_destroy(struct selector *selector)
{
    if (!selector)
        return;
    lookup_deinit(&selector->lookup);
    map_deinit(&selector->verdicts);
    VECTOR_FREE(&selector->indexes);
    VECTOR_FREE(&selector->words);
    free(selector);
}

// People shorten names as text shows them.
static bool name_matches(enum key key, const char *typed, const char *name)
{
    if (!strcmp(typed, name))
        return true;
    if (key == KEY_EVENT)
        return words_match(typed, name);
    if (key == KEY_CGROUP)
        return *name == '/' && !strcmp(typed, name + 1);
    if (key != KEY_MAPPING && key != KEY_OBJECT)
        return false;
    if (*name == '/')
        return !strcmp(typed, path_basename(name));
    size_t length = strlen(typed);
    return *name == '[' && !strncmp(typed, name + 1, length) && !strcmp(name + 1 + length, "]");
}

static bool matches_unknown(const struct filter_term *term)
{
    VECTOR_FOR_EACH(value, &term->values)
        if (!value->name && !value->is_range)
            return true;
    return false;
}

static bool overlaps(const struct filter_term *term, uint64_t first, uint64_t last)
{
    VECTOR_FOR_EACH(value, &term->values)
        if (value->is_range && value->first <= last && first <= value->last)
            return true;
    return false;
}

static bool names_match(const struct filter_term *term, const char *name)
{
    VECTOR_FOR_EACH(value, &term->values)
        if (value->name && name_matches(term->key, value->name, name))
            return true;
    return false;
}

static bool mapping_matches(const struct filter_term *term, const struct mapping *mapping)
{
    if (!mapping || !*mapping->name)
        return matches_unknown(term);
    AUTO_FREE char *label = mapping_label(mapping);
    return names_match(term, mapping->name) || names_match(term, label);
}

// For `mapping` the word is the id, since a label depends on more than the name.
static bool word_matches(const struct lookup *lookup, const struct filter_term *term, uint64_t word)
{
    if (term->key == KEY_MAPPING)
        return mapping_matches(term, catalog_mapping(lookup->catalog, word));
    if (!word)
        return matches_unknown(term);
    if (key_infos[term->key].words)
        return overlaps(term, word, word);
    struct cell cell = lookup_cell(lookup, term->key, word);
    return key_infos[term->key].column.type == CELL_NAME ? names_match(term, cell.text)
                                                         : overlaps(term, cell.number, cell.number);
}

static bool address_matches(const struct header *header, const struct filter_term *term,
                            const struct batch *batch, size_t index)
{
    uint64_t size = key_span(term->key, header, batch, index);
    if (!size)
        return matches_unknown(term);
    uint64_t first = align_down(batch->columns[SAMPLE_ADDRESS][index], size);
    return overlaps(term, first, first + (size - 1));
}

// A single time stands for the interval around it.
static bool time_matches(const struct filter *filter, const struct filter_term *term, uint64_t time)
{
    uint64_t interval = filter->interval ? filter->interval : SECOND;
    VECTOR_FOR_EACH(value, &term->values)
        if (value->is_range &&
            (value->first == value->last ? time / interval == value->first / interval
                                         : value->first <= time && time <= value->last))
            return true;
    return false;
}

static size_t apply_to_numbers(struct selector *selector, const struct filter_term *term,
                               const struct batch *batch, size_t count)
{
    uint32_t *indexes = selector->indexes.items;
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t index = indexes[i];
        bool matches = term->key == KEY_TIME
                           ? time_matches(selector->filter, term,
                                          batch->columns[SAMPLE_TIME][index] * MICROSECOND)
                           : address_matches(selector->lookup.catalog->header, term, batch, index);
        indexes[kept] = index;
        kept += matches != term->negated;
    }
    return kept;
}

static size_t apply_to_words(struct selector *selector, const struct filter_term *term,
                             const struct batch *batch, size_t count)
{
    uint32_t *indexes = selector->indexes.items;
    uint64_t *words = selector->words.items;
    if (term->key != KEY_MAPPING)
        lookup_words(&selector->lookup, term->key, batch, indexes, count, words);
    else
        for (size_t i = 0; i < count; i++)
            words[i] = batch->columns[SAMPLE_MAPPING][indexes[i]];
    uint64_t number = (uint64_t)(term - selector->filter->terms.items);
    // A mapping may be renamed, so a verdict on one holds for this batch only.
    AUTO(map_deinit) struct map passing = {0};
    struct map *verdicts = term->key == KEY_MAPPING ? &passing : &selector->verdicts;
    size_t kept = 0;
    bool matches = false;
    for (size_t i = 0; i < count; i++) {
        if (!i || words[i] != words[i - 1]) {
            union map_value *verdict = map_slot(verdicts, number, words[i]);
            if (!verdict->number)
                verdict->number = 1 + word_matches(&selector->lookup, term, words[i]);
            matches = verdict->number == 2;
        }
        indexes[kept] = indexes[i];
        kept += matches != term->negated;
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
        memory_space_update(&memory, selector->lookup.catalog, batch, indexes[i]);
        if (is_pinned(pin, &memory, batch, indexes[i]))
            indexes[kept++] = indexes[i];
    }
    return kept;
}

const uint32_t *selector_run(struct selector *selector, const struct batch *batch, size_t *count)
{
    VECTOR_RESERVE(&selector->indexes, batch->count);
    VECTOR_RESERVE(&selector->words, batch->count);
    uint32_t *indexes = selector->indexes.items;
    const uint64_t *causes = batch->columns[SAMPLE_CAUSE];
    const uint64_t *mappings = batch->columns[SAMPLE_MAPPING];
    size_t kept = 0;
    for (size_t i = 0; i < batch->count; i++) {
        indexes[kept] = (uint32_t)i;
        kept += causes[i] == CAUSE_NONE || mappings[i];
    }
    VECTOR_FOR_EACH(term, &selector->filter->terms)
        kept = key_is_address(term->key) || term->key == KEY_TIME
                   ? apply_to_numbers(selector, term, batch, kept)
                   : apply_to_words(selector, term, batch, kept);
    VECTOR_FOR_EACH(pin, &selector->filter->pins)
        kept = apply_pin(selector, pin, batch, kept);
    *count = kept;
    return indexes;
}
