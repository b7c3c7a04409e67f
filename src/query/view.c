#include "pagesnoop/base/clock.h"
#include "pagesnoop/query/limits.h"
#include "pagesnoop/query/view_state.h"

#include <string.h>

enum {
    SLICE = 256, // samples that go through each step together
    MOST_KEY_WORDS = MOST_KEYS + 2,
};

struct slice {
    const struct batch *batch;
    const uint32_t *indexes;
    size_t count;
    uint64_t *keys; // the key words of each sample
    uint32_t *rows;
};

// Neighbouring samples that agree on all but their address and weight, as most do.
struct sample_run {
    const struct batch *batch;
    const uint32_t *indexes, *rows;
    size_t count;
    uint64_t shift;
    bool addressed;
    struct memory_space memory;
};

column_set view_columns(const struct view_spec *spec)
{
    column_set columns = filter_columns(spec->filter) | MEMORY_SPACE_COLUMNS |
                         SAMPLE_BIT(SAMPLE_EVENT) | SAMPLE_BIT(SAMPLE_PERIOD) |
                         SAMPLE_BIT(SAMPLE_PAGE_SHIFT) | SAMPLE_BIT(SAMPLE_TLB) |
                         SAMPLE_BIT(SAMPLE_LATENCY);
    for (size_t i = 0; i < spec->keys.count; i++)
        columns |= key_infos[spec->keys.items[i]].needs;
    return columns | (spec->split_sizes ? SAMPLE_BIT(SAMPLE_PAGE_KIND) : 0);
}

struct view *view_create(const struct view_spec *spec, const struct catalog *catalog)
{
    struct view *view = xcalloc(1, sizeof(*view));
    view->spec = *spec;
    if (!spec->interval)
        view->spec.interval = SECOND;
    view->catalog = view->lookup.input.catalog = catalog;
    view->lookup.input.interval = view->spec.interval;
    view->selector = selector_create(spec->filter, catalog);
    view->tells_memory_apart = view_spec_tells_memory_apart(spec);
    view->merges_shared = !key_list_has(&spec->keys, KEY_PID);
    view->first_key_word = view->tells_memory_apart ? WORD_SPACE + 1 : WORD_EVENT + 1;
    view->rows.key_words = view->first_key_word + spec->keys.count;
    view->rows.record_words = view->rows.key_words + sizeof(struct row_counts) / sizeof(uint64_t);
    return view;
}

void view_destroy(struct view *view)
{
    if (!view)
        return;
    selector_destroy(view->selector);
    lookup_deinit(&view->lookup);
    summary_builder_deinit(&view->summary);
    row_table_deinit(&view->rows);
    VECTOR_FREE(&view->hardware);
    page_set_deinit(&view->pages);
    map_deinit(&view->sizes);
    VECTOR_FREE(&view->shares);
    map_deinit(&view->phases);
    map_deinit(&view->shown_by_space);
    map_deinit(&view->variables);
    map_free_all(&view->dropped);
    free(view);
}

// Blocks of a shared object line up with the addresses of the first mapping of it that is sampled.
static uint64_t block_phase(struct view *view, const struct memory_space *memory)
{
    union map_value *phase = map_slot(&view->phases, memory->space, 0);
    if (!phase->number)
        phase->number = (memory->bias & (view->catalog->header->pmd_size - 1)) + 1;
    return phase->number - 1;
}

static void fill_memory_words(struct view *view, struct slice *slice, enum key key, uint64_t *out)
{
    const struct batch *batch = slice->batch;
    const struct header *header = view->catalog->header;
    const struct key_info *info = &key_infos[key];
    bool by_page = key_spans_page(key);
    size_t stride = view->rows.key_words;
    struct memory_space memory = {0};
    uint64_t span = 0, span_shift = UINT64_MAX;
    bool merged = false;
    uint64_t phase = 0;
    for (size_t i = 0; i < slice->count; i++) {
        uint32_t index = slice->indexes[i];
        if (memory_space_update(&memory, view->catalog, batch, index)) {
            merged = view->merges_shared && memory.space != memory.own_space;
            phase = merged && info->span && !(info->traits & KEY_WITHIN_PAGE)
                        ? block_phase(view, &memory)
                        : 0;
        }
        slice->keys[i * stride + WORD_SPACE] = merged ? memory.space : memory.own_space;
        if (!info->span) {
            out[i] = merged ? MERGED_MAPPINGS : memory.mapping;
            continue;
        }
        uint64_t shift = batch->columns[SAMPLE_PAGE_SHIFT][index];
        if (shift != span_shift)
            span = info->span(header, span_shift = shift);
        uint64_t position = batch->columns[SAMPLE_ADDRESS][index] + (merged ? memory.bias : 0);
        bool known = span && batch->columns[SAMPLE_CAUSE][index] == CAUSE_NONE;
        out[i] = known ? align_down(position - phase, span) + phase + (by_page ? shift : 1) : 0;
    }
}

static void fill_keys(struct view *view, struct slice *slice)
{
    const struct batch *batch = slice->batch;
    size_t stride = view->rows.key_words;
    for (size_t i = 0; i < slice->count; i++)
        slice->keys[i * stride + WORD_EVENT] = batch->columns[SAMPLE_EVENT][slice->indexes[i]];

    for (size_t number = 0; number < view->spec.keys.count; number++) {
        enum key key = view->spec.keys.items[number];
        uint64_t words[SLICE];
        if (view_key_is_memory(&view->spec, key))
            fill_memory_words(view, slice, key, words);
        else
            lookup_words(&view->lookup, key, batch, slice->indexes, slice->count, words);
        for (size_t i = 0; i < slice->count; i++)
            slice->keys[i * stride + view->first_key_word + number] = words[i];
    }
}

static void add_weights(struct view *view, const struct sample_run *run)
{
    const struct header *header = view->catalog->header;
    uint64_t size = shift_size(run->shift);
    bool is_user = run->memory.space != SPACE_KERNEL;
    bool sized = is_user && size, huge = is_user && size > header->base_page_size;
    double total = 0;
    for (size_t i = 0; i < run->count;) {
        size_t first = i;
        double weight = 0;
        for (; i < run->count && run->rows[i] == run->rows[first]; i++)
            weight += batch_weight(run->batch, run->indexes[i]);
        struct row_counts *counts = view_counts(view, run->rows[first]);
        counts->samples += i - first;
        counts->weight += weight;
        counts->sized_weight += sized ? weight : 0;
        counts->huge_weight += huge ? weight : 0;
        total += weight;
    }

    struct mapping_share *share =
        shares_of_mapping(&view->summary.shares, run->batch->columns[SAMPLE_EVENT][run->indexes[0]],
                          run->memory.mapping);
    share->samples += run->count;
    share->unsized += size ? 0 : run->count;
    share->has_pmd |= size >= header->pmd_size;
    if (!is_user || (!run->addressed && !run->memory.mapping))
        return;
    *(huge ? &share->user.huge : sized ? &share->user.base : &share->user.unknown) += total;
    struct evidence *evidence = &share->evidence;
    evidence->samples += (double)run->count;
    *(sized            ? &evidence->known
      : run->addressed ? &evidence->unsized
                       : &evidence->unplaced[CAUSE_MAPPING_ONLY]) += total;
}

static void count_pages(struct view *view, const struct sample_run *run)
{
    const uint64_t *addresses = run->batch->columns[SAMPLE_ADDRESS];
    uint64_t space = run->memory.space, bias = run->memory.bias, shift = run->shift;
    for (size_t i = 0; i < run->count;) {
        uint32_t row = run->rows[i], series = 0;
        struct row_counts *counts = view_counts(view, row);
        if (!counts->pages) {
            counts->first_page = ((addresses[run->indexes[i]] + bias) >> shift << shift) + shift;
            counts->first_space = space;
            counts->pages = 1;
        }
        uint64_t first_page = counts->first_space == space ? counts->first_page : 0, added = 0;
        for (; i < run->count && run->rows[i] == row; i++) {
            uint64_t page = (addresses[run->indexes[i]] + bias) >> shift;
            if ((page << shift) + shift == first_page)
                continue;
            if (!series)
                series = page_set_series(&view->pages, row, shift, space);
            added += page_set_add(&view->pages, series, page);
        }
        counts->pages += added;
    }
}

static void note_shown_process(struct view *view, const struct sample_run *run)
{
    const struct memory_space *memory = &run->memory;
    struct shown_process shown = {.mapping = (uint32_t)memory->mapping,
                                  .rank = memory->pid.known ? ~(uint32_t)memory->pid.value : 0};
    for (size_t i = 0; i < run->count; i++) {
        struct shown_process *kept = &view_counts(view, run->rows[i])->shown;
        shown.address = run->batch->columns[SAMPLE_ADDRESS][run->indexes[i]];
        if (shown.rank > kept->rank || (!shown.rank && !kept->rank))
            *kept = shown;
    }
    if (memory->space != memory->own_space) {
        union map_value *kept = map_slot(&view->shown_by_space, memory->space, 0);
        if (!kept->number || shown.rank > kept->number >> 32)
            kept->number = (uint64_t)shown.rank << 32 | shown.mapping;
    }
}

static void note_variable(struct view *view, const struct sample_run *run)
{
    const uint64_t *variables = run->batch->columns[SAMPLE_VARIABLE];
    for (size_t i = 0; variables && i < run->count; i++) {
        if (variables[run->indexes[i]]) {
            map_slot(&view->variables, run->memory.mapping, 0)->number = variables[run->indexes[i]];
            return;
        }
    }
}

static void split_sizes(struct view *view, const struct sample_run *run)
{
    for (size_t i = 0; i < run->count; i++) {
        uint64_t kind = run->batch->columns[SAMPLE_PAGE_KIND][run->indexes[i]];
        union map_value *slot = map_slot(&view->sizes, run->rows[i], run->shift << 8 | kind);
        if (!slot->number) {
            VECTOR_PUSH(&view->shares, (struct size_share){.page_size = shift_size(run->shift),
                                                           .page_kind = kind});
            slot->number = view->shares.count;
        }
        view->shares.items[slot->number - 1].samples++;
        view->shares.items[slot->number - 1].weight += batch_weight(run->batch, run->indexes[i]);
    }
}

static void add_hardware_figures(struct view *view, const struct slice *slice)
{
    const uint64_t *tlbs = slice->batch->columns[SAMPLE_TLB];
    const uint64_t *latencies = slice->batch->columns[SAMPLE_LATENCY];
    for (size_t i = 0; i < slice->count; i++) {
        uint64_t tlb = tlbs[slice->indexes[i]], latency = latencies[slice->indexes[i]];
        if (!(tlb | latency))
            continue;
        while (view->hardware.count <= slice->rows[i])
            VECTOR_PUSH(&view->hardware, (struct hardware_counts){0});
        struct hardware_counts *counts = &view->hardware.items[slice->rows[i]];
        double weight = batch_weight(slice->batch, slice->indexes[i]);
        counts->tlb_misses += tlb == TLB_MISS;
        counts->tlb_weight += tlb != TLB_UNKNOWN ? weight : 0;
        counts->miss_weight += tlb == TLB_MISS ? weight : 0;
        counts->latency_weight += latency ? weight : 0;
        counts->latency_sum += (double)latency * weight;
    }
}

static size_t run_length(const struct batch *batch, const uint32_t *indexes, size_t most)
{
    uint64_t *const *columns = batch->columns;
#define DIFFERS(column) (columns[column][indexes[length]] ^ columns[column][indexes[0]])
    size_t length = 1;
    while (length < most &&
           !(DIFFERS(SAMPLE_EVENT) | DIFFERS(SAMPLE_THREAD) | DIFFERS(SAMPLE_MAPPING) |
             DIFFERS(SAMPLE_CAUSE) | DIFFERS(SAMPLE_PAGE_SHIFT) |
             address_is_kernel(DIFFERS(SAMPLE_ADDRESS))))
        length++;
#undef DIFFERS
    return length;
}

static void add_slice(struct view *view, struct slice *slice)
{
    fill_keys(view, slice);
    row_table_find(&view->rows, slice->keys, slice->count, slice->rows);
    add_hardware_figures(view, slice);

    const struct batch *batch = slice->batch;
    struct sample_run run = {.batch = batch};
    for (size_t done = 0; done < slice->count; done += run.count) {
        run.indexes = slice->indexes + done;
        run.rows = slice->rows + done;
        run.count = run_length(batch, run.indexes, slice->count - done);
        run.shift = batch->columns[SAMPLE_PAGE_SHIFT][run.indexes[0]];
        run.addressed = batch->columns[SAMPLE_CAUSE][run.indexes[0]] == CAUSE_NONE;
        memory_space_update(&run.memory, view->catalog, batch, run.indexes[0]);
        add_weights(view, &run);
        if (run.addressed && run.shift && !view->spec.skip_pages)
            count_pages(view, &run);
        if (view->tells_memory_apart) {
            note_shown_process(view, &run);
            note_variable(view, &run);
        }
        if (view->spec.split_sizes)
            split_sizes(view, &run);
    }
}

void view_add(struct view *view, const struct batch *batch)
{
    size_t count = 0;
    if (summary_builder_count(&view->summary, view->catalog, batch)) {
        const uint32_t *unplaced = selector_run_unplaced(view->selector, batch, &count);
        summary_builder_add_unplaced(&view->summary, batch, unplaced, count);
    }
    const uint32_t *indexes = selector_run(view->selector, batch, &count);
    uint64_t keys[SLICE * MOST_KEY_WORDS];
    uint32_t rows[SLICE];
    struct slice slice = {.batch = batch, .keys = keys, .rows = rows};
    for (size_t done = 0; done < count; done += SLICE) {
        slice.indexes = indexes + done;
        slice.count = min_u64(SLICE, count - done);
        add_slice(view, &slice);
    }
}

struct error *view_check_limits(const struct view *view)
{
    TRY(limit_check(view->rows.count, MOST_ROWS, "rows",
                    "take a part of it with --time or --where, or group by a coarser key, such as "
                    "block or mapping"));
    return limit_check(
        view->pages.groups.count, MOST_PAGE_GROUPS,
        "sampled stretches of 512 pages, counted once for each row",
        "take a part of it with --time or --where, or group by fewer or coarser keys");
}
