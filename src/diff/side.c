#include "pagesnoop/diff/side.h"

#include "pagesnoop/base/clock.h"
#include "pagesnoop/model/snapshot.h"
#include "pagesnoop/query/limits.h"
#include "pagesnoop/query/memory_space.h"

#include <string.h>

#define SHORTEST_SLICE (4 * MILLISECOND / MICROSECOND)
enum {
    SAMPLES_AT_A_TIME = 256
};

static size_t event_index(struct diff_side *side, uint64_t id)
{
    const struct event *event = catalog_event(&side->collector.catalog, id);
    const char *name = event ? event->name : "";
    for (size_t i = 0; i < side->events.count; i++)
        if (!strcmp(side->events.items[i].name, name))
            return i;
    VECTOR_PUSH(&side->events, (struct side_event){.name = table_keep(&side->keys, name),
                                                   .id = id,
                                                   .has_huge_share = event_has_huge_share(event)});
    return side->events.count - 1;
}

// The length of a stream is not known until it ends, so slices double whenever it outgrows them.
static size_t slice_at(struct diff_side *side, uint64_t time)
{
    while (side->sliced && time / side->slice_length >= SLICE_COUNT) {
        side->slice_length *= 2;
        VECTOR_FOR_EACH(row, &side->rows)
            slices_halve(&row->slices);
        VECTOR_FOR_EACH(event, &side->events)
            slices_halve(&event->slices);
    }
    return side->sliced ? time / side->slice_length : 0;
}

static bool is_labelled(const struct diff_side *side, size_t key_number)
{
    return side->spec.by_label && side->spec.keys.items[key_number] == KEY_MAPPING;
}

// Mappings that people know by the same label get the same word.
static uint64_t label_word(struct diff_side *side, const struct batch *batch, size_t index)
{
    const struct catalog *catalog = &side->collector.catalog;
    uint64_t id = batch->columns[SAMPLE_MAPPING][index];
    const struct mapping *mapping = catalog_mapping(catalog, id);
    const union map_value *known = map_find(&side->label_words, id, 0);
    if (known || !mapping)
        return known ? known->number : 0;
    uint64_t variable = batch->columns[SAMPLE_VARIABLE][index];
    AUTO_FREE char *label = mapping_label_with(catalog, mapping, variable);
    uint64_t word = string_table_add(&side->labels, label, 0) + 1;
    if (variable || mapping->role != ROLE_BSS)
        map_slot(&side->label_words, id, 0)->number = word;
    return word;
}

static void add_samples(struct diff_side *side, const struct batch *batch, const uint32_t *indexes,
                        size_t count)
{
    const struct catalog *catalog = &side->collector.catalog;
    size_t width = side->spec.keys.count;
    AUTO_FREE uint64_t *keys = xcalloc(count * width, sizeof(*keys));
    uint64_t words[SAMPLES_AT_A_TIME] = {0};
    for (size_t k = 0; k < width; k++) {
        lookup_words(&side->lookup, side->spec.keys.items[k], batch, indexes, count, words);
        for (size_t i = 0; i < count; i++)
            keys[i * width + k] =
                is_labelled(side, k) ? label_word(side, batch, indexes[i]) : words[i];
    }
    uint32_t numbers[SAMPLES_AT_A_TIME];
    row_table_find(&side->words, keys, count, numbers);

    struct memory_space memory = {0};
    for (size_t i = 0; i < count; i++) {
        uint32_t index = indexes[i];
        if (numbers[i] == side->rows.count)
            VECTOR_PUSH(
                &side->rows,
                (struct side_row){.event = event_index(side, batch->columns[SAMPLE_EVENT][index])});
        struct side_row *row = &side->rows.items[numbers[i]];
        struct side_event *event = &side->events.items[row->event];
        size_t slice = slice_at(side, batch->columns[SAMPLE_TIME][index]);
        double weight = batch_weight(batch, index);
        row->slices.weights[slice] += weight;
        event->slices.weights[slice] += weight;
        event->samples++;
        memory_space_update(&memory, catalog, batch, index);
        uint64_t size = memory.space == SPACE_KERNEL || !event->has_huge_share
                            ? 0
                            : shift_size(batch->columns[SAMPLE_PAGE_SHIFT][index]);
        row->sized_weight += size ? weight : 0;
        row->huge_weight += size > catalog->header->base_page_size ? weight : 0;
    }
}

// Slices are as long as the whole stream calls for, whatever is selected.
static struct error *fit_slices(struct tally *tally, const struct batch *batch)
{
    for (size_t i = 0; i < batch->count; i++)
        slice_at(CONTAINER_OF(tally, struct diff_side, slicer), batch->columns[SAMPLE_TIME][i]);
    return NULL;
}

static struct error *slice_samples(struct tally *tally, const struct batch *batch,
                                   const uint32_t *indexes, size_t count)
{
    struct diff_side *side = CONTAINER_OF(tally, struct diff_side, slicer);
    for (size_t done = 0; done < count; done += SAMPLES_AT_A_TIME)
        add_samples(side, batch, indexes + done, min_u64(SAMPLES_AT_A_TIME, count - done));
    return limit_check(side->rows.count, MOST_DIFF_ROWS, "rows to compare",
                       "take a part of it with --where, or group by fewer or coarser keys");
}

static void note_resident(struct tally *tally, enum fact_kind kind, const void *fact)
{
    resident_sum_add(&CONTAINER_OF(tally, struct diff_side, slicer)->resident, kind, fact);
}

static void sweep_caches(struct tally *tally, struct sweep *sweep)
{
    (void)sweep;
    struct diff_side *side = CONTAINER_OF(tally, struct diff_side, slicer);
    lookup_sweep(&side->lookup);
    map_deinit(&side->label_words);
}

void diff_side_init(struct diff_side *side, const struct view_spec *spec)
{
    struct view_spec overall = {.filter = spec->filter, .by_name = true, .skip_pages = true};
    *side = (struct diff_side){.spec = overall, .sliced = !key_list_has(&spec->keys, KEY_TIME)};
    side->spec.keys = spec->keys;
    side->spec.by_label = spec->by_label;
    side->spec.of_stalls = spec->of_stalls;
    key_list_add(&side->spec.keys, KEY_EVENT);
    side->slice_length = SHORTEST_SLICE;
    side->words.key_words = side->words.record_words = side->spec.keys.count;
    for (size_t i = 0; i < side->spec.keys.count; i++)
        table_add_columns(&side->keys, &key_infos[side->spec.keys.items[i]].column, 1);
    collector_init(&side->collector, spec->filter);
    side->overall = collector_add_view(&side->collector, &overall);
    side->lookup.input =
        (struct key_input){.catalog = &side->collector.catalog, .interval = SECOND};
    side->collector.unshown_columns = ~(side->collector.sink.columns | view_columns(&side->spec));
    unaddressed_sites_init(&side->unaddressed, &side->collector);
    side->slicer = (struct tally){.columns = view_columns(&side->spec) | SAMPLE_BIT(SAMPLE_TIME),
                                  .snapshots = true,
                                  .fact = note_resident,
                                  .samples = fit_slices,
                                  .selected = slice_samples,
                                  .sweep = sweep_caches};
    if (spec->by_label && key_list_has(&spec->keys, KEY_MAPPING))
        side->slicer.columns |= SAMPLE_BIT(SAMPLE_VARIABLE);
    collector_add_tally(&side->collector, &side->slicer);
    side->collector.sink.retirements = true;
}

void diff_side_finish(struct diff_side *side)
{
    struct view_result result;
    view_finish(side->overall, &result);
    side->summary = result.summary;
    view_result_deinit(&result);
    unaddressed_sites_warn(&side->unaddressed, &side->summary, &side->collector.catalog);
}

static void name_rows(struct diff_side *side)
{
    for (size_t row = side->keys.row_count; row < side->rows.count; row++) {
        struct cell *cells = table_add_row(&side->keys);
        for (size_t i = 0; i < side->spec.keys.count; i++) {
            uint64_t word = row_table_record(&side->words, row)[i];
            cells[i] = word && is_labelled(side, i)
                           ? cell_text(side->labels.strings.items[word - 1].text)
                           : lookup_cell(&side->lookup, word);
        }
    }
}

void diff_sides_name_rows(struct diff_side *before, struct diff_side *after)
{
    lookup_find_collisions(&before->lookup, &before->words, &before->spec.keys, 0);
    lookup_find_collisions(&after->lookup, &after->words, &after->spec.keys, 0);
    lookups_qualify((struct lookup *[]){&before->lookup, &after->lookup}, 2);
    name_rows(before);
    name_rows(after);
}

struct cell diff_side_resident(const struct diff_side *side)
{
    struct resident_bounds bytes = resident_sum_total(&side->resident);
    return bytes.most - bytes.least <= bytes.least / 10 ? cell_nonzero(bytes.least) : CELL_EMPTY;
}

void diff_side_deinit(struct diff_side *side)
{
    resident_sum_deinit(&side->resident);
    map_deinit(&side->label_words);
    string_table_deinit(&side->labels);
    lookup_deinit(&side->lookup);
    unaddressed_sites_deinit(&side->unaddressed);
    collector_deinit(&side->collector);
    table_deinit(&side->keys);
    VECTOR_FREE(&side->rows);
    VECTOR_FREE(&side->events);
    row_table_deinit(&side->words);
}
