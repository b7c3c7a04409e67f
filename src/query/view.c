#include "pagesnoop/base/clock.h"
#include "pagesnoop/query/batch_scan.h"
#include "pagesnoop/query/limits.h"
#include "pagesnoop/query/view_state.h"

#include <string.h>

enum {
    SLICE = 256, // samples that go through each step together
    MOST_KEY_WORDS = MOST_KEYS + 2,
};

// What the samples of a run agree on, beside being the kernel's or not.
#define RUN_COLUMNS                                                                      \
    (SAMPLE_BIT(SAMPLE_EVENT) | SAMPLE_BIT(SAMPLE_THREAD) | SAMPLE_BIT(SAMPLE_MAPPING) | \
     SAMPLE_BIT(SAMPLE_CAUSE) | SAMPLE_BIT(SAMPLE_PAGE_SHIFT) | SAMPLE_BIT(SAMPLE_PAGE_KIND))

// What is known of a whole batch.
struct batch_shape {
    column_set varying;
    bool has_kernel, has_hardware;
    bool rows_follow_runs; // all samples of a run have the same keys
};

struct slice {
    const struct batch *batch;
    const uint32_t *indexes;
    size_t count;
    uint64_t *keys; // the key words of each sample
};

// Neighbouring samples that agree on all but their address and weight, as most do.
struct sample_run {
    const struct batch *batch;
    const uint32_t *indexes, *rows;
    size_t count;
    bool has_one_row; // and only the first of `rows` is set
    bool has_one_period;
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
    columns |= view_spec_counts_threads(spec) ? SAMPLE_BIT(SAMPLE_OP) : 0;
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
    view->counts_threads = view_spec_counts_threads(spec);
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
    VECTOR_FOR_EACH(stalls, &view->stalls)
        latencies_deinit(stalls);
    VECTOR_FREE(&view->stalls);
    VECTOR_FOR_EACH(sharers, &view->sharers)
        sharers_deinit(sharers);
    VECTOR_FREE(&view->sharers);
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

static uint32_t row_at(const struct sample_run *run, size_t i)
{
    return run->rows[run->has_one_row ? 0 : i];
}

// Where the samples end that have the same row as the one at `first`.
static size_t end_of_row(const struct sample_run *run, size_t first)
{
    size_t end = run->has_one_row ? run->count : first + 1;
    while (end < run->count && run->rows[end] == run->rows[first])
        end++;
    return end;
}

static double weight_of(const struct sample_run *run, size_t first, size_t end)
{
    if (run->has_one_period)
        return (double)(int64_t)(end - first) * batch_weight(run->batch, 0);
    double weight = 0;
    for (size_t i = first; i < end; i++)
        weight += batch_weight(run->batch, run->indexes[i]);
    return weight;
}

static void add_weights(struct view *view, const struct sample_run *run)
{
    const struct header *header = view->catalog->header;
    uint64_t size = shift_size(run->shift);
    bool is_user = run->memory.space != SPACE_KERNEL;
    bool sized = is_user && size, huge = is_user && size > header->base_page_size;
    double total = 0;
    for (size_t first = 0, end; first < run->count; first = end) {
        end = end_of_row(run, first);
        double weight = weight_of(run, first, end);
        struct row_counts *counts = view_counts(view, row_at(run, first));
        counts->samples += end - first;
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
        uint32_t row = row_at(run, i), series = 0;
        struct row_counts *counts = view_counts(view, row);
        if (!counts->pages) {
            counts->first_page = ((addresses[run->indexes[i]] + bias) >> shift << shift) + shift;
            counts->first_space = space;
            counts->pages = 1;
        }
        uint64_t first_page = counts->first_space == space ? counts->first_page : 0, added = 0;
        for (size_t end = end_of_row(run, i); i < end; i++) {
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
    for (size_t i = 0; i < run->count; i = end_of_row(run, i)) {
        struct shown_process *kept = &view_counts(view, row_at(run, i))->shown;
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
    uint64_t kind = run->batch->columns[SAMPLE_PAGE_KIND][run->indexes[0]];
    for (size_t first = 0, end; first < run->count; first = end) {
        end = end_of_row(run, first);
        union map_value *slot = map_slot(&view->sizes, row_at(run, first), run->shift << 8 | kind);
        if (!slot->number) {
            VECTOR_PUSH(&view->shares, (struct size_share){.page_size = shift_size(run->shift),
                                                           .page_kind = kind});
            slot->number = view->shares.count;
        }
        view->shares.items[slot->number - 1].samples += end - first;
        view->shares.items[slot->number - 1].weight += weight_of(run, first, end);
    }
}

// A row's item in one of the vectors that may be shorter than the rows.
#define OF_ROW(vector, row)                                         \
    ({                                                              \
        while ((vector)->count <= (row))                            \
            VECTOR_PUSH(vector, (__typeof__(*(vector)->items)){0}); \
        &(vector)->items[row];                                      \
    })

static void add_stalls(struct view *view, const struct sample_run *run)
{
    for (size_t i = 0; i < run->count; i++)
        latencies_add(OF_ROW(&view->stalls, row_at(run, i)),
                      run->batch->columns[SAMPLE_PERIOD][run->indexes[i]]);
}

static void add_sharers(struct view *view, const struct sample_run *run)
{
    const struct thread *thread = catalog_thread(view->catalog, run->memory.thread);
    for (size_t i = 0; thread && run->addressed && i < run->count; i++) {
        uint64_t op = run->batch->columns[SAMPLE_OP][run->indexes[i]];
        view->lacks_ops |= op == OP_UNKNOWN;
        sharers_add(OF_ROW(&view->sharers, row_at(run, i)), thread->tid, op == OP_STORE);
    }
}

static void add_hardware_figures(struct view *view, const struct sample_run *run)
{
    const uint64_t *tlbs = run->batch->columns[SAMPLE_TLB];
    const uint64_t *latencies = run->batch->columns[SAMPLE_LATENCY];
    for (size_t i = 0; i < run->count; i++) {
        uint64_t tlb = tlbs[run->indexes[i]], latency = latencies[run->indexes[i]];
        if (!(tlb | latency))
            continue;
        struct hardware_counts *counts = OF_ROW(&view->hardware, row_at(run, i));
        double weight = batch_weight(run->batch, run->indexes[i]);
        counts->tlb_misses += tlb == TLB_MISS;
        counts->tlb_weight += tlb != TLB_UNKNOWN ? weight : 0;
        counts->miss_weight += tlb == TLB_MISS ? weight : 0;
        counts->latency_weight += latency ? weight : 0;
        counts->latency_sum += (double)latency * weight;
    }
}

// Fills in where each run starts, and after those the slice's count. Returns the number of runs.
static size_t find_runs(const struct slice *slice, const struct batch_shape *shape,
                        uint32_t *starts)
{
    const uint32_t *indexes = slice->indexes;
    column_set columns =
        (shape->varying & RUN_COLUMNS) | (shape->has_kernel ? SAMPLE_BIT(SAMPLE_ADDRESS) : 0);
    bool differs[SLICE] = {true};
    for (column_set rest = columns; rest; rest &= rest - 1) {
        int column = __builtin_ctzll(rest);
        const uint64_t *values = slice->batch->columns[column];
        unsigned shift = column == SAMPLE_ADDRESS ? 63 : 0;
        for (size_t i = 1; i < slice->count; i++)
            differs[i] |= (values[indexes[i]] ^ values[indexes[i - 1]]) >> shift != 0;
    }
    size_t count = 0;
    for (uint32_t i = 0; i < (columns ? slice->count : 1); i++) {
        starts[count] = i;
        count += differs[i];
    }
    starts[count] = (uint32_t)slice->count;
    return count;
}

static void add_run(struct view *view, struct sample_run *run, const struct batch_shape *shape)
{
    const struct batch *batch = run->batch;
    run->shift = batch->columns[SAMPLE_PAGE_SHIFT][run->indexes[0]];
    run->addressed = batch->columns[SAMPLE_CAUSE][run->indexes[0]] == CAUSE_NONE;
    memory_space_update(&run->memory, view->catalog, batch, run->indexes[0]);
    add_weights(view, run);
    if (shape->has_hardware)
        add_hardware_figures(view, run);
    if (view->spec.of_stalls)
        add_stalls(view, run);
    else if (run->addressed && run->shift && !view->spec.skip_pages)
        count_pages(view, run);
    if (view->counts_threads)
        add_sharers(view, run);
    if (view->tells_memory_apart) {
        note_shown_process(view, run);
        note_variable(view, run);
    }
    if (view->spec.split_sizes)
        split_sizes(view, run);
}

static bool has_kernel_address(const struct batch *batch)
{
    const uint64_t *addresses = batch->columns[SAMPLE_ADDRESS];
    uint64_t bits = 0;
    size_t i = 0;
    for (; i + 4 <= batch->count; i += 4)
        bits |= addresses[i] | addresses[i + 1] | addresses[i + 2] | addresses[i + 3];
    for (; i < batch->count; i++)
        bits |= addresses[i];
    return address_is_kernel(bits);
}

static struct batch_shape shape_of(const struct view *view, const struct batch *batch)
{
    column_set needs = 0;
    for (size_t i = 0; i < view->spec.keys.count; i++)
        needs |= key_infos[view->spec.keys.items[i]].needs;
    column_set varying = varying_columns(batch, needs | RUN_COLUMNS | SAMPLE_BIT(SAMPLE_PERIOD));
    return (struct batch_shape){
        .varying = varying,
        .has_kernel = has_kernel_address(batch),
        .has_hardware =
            !column_is_zero(batch, SAMPLE_TLB) || !column_is_zero(batch, SAMPLE_LATENCY),
        .rows_follow_runs = !(needs & varying & ~RUN_COLUMNS),
    };
}

static void add_slice(struct view *view, struct slice slice, const struct batch_shape *shape)
{
    const uint32_t *indexes = slice.indexes;
    uint32_t starts[SLICE + 1], firsts[SLICE], rows[SLICE];
    size_t run_count = find_runs(&slice, shape, starts);
    if (shape->rows_follow_runs) {
        for (size_t i = 0; i < run_count; i++)
            firsts[i] = indexes[starts[i]];
        slice.indexes = firsts;
        slice.count = run_count;
    }
    fill_keys(view, &slice);
    row_table_find(&view->rows, slice.keys, slice.count, rows);

    struct sample_run run = {.batch = slice.batch,
                             .has_one_row = shape->rows_follow_runs,
                             .has_one_period = !(shape->varying & SAMPLE_BIT(SAMPLE_PERIOD))};
    for (size_t i = 0; i < run_count; i++) {
        run.indexes = indexes + starts[i];
        run.rows = rows + (run.has_one_row ? i : starts[i]);
        run.count = starts[i + 1] - starts[i];
        add_run(view, &run, shape);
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
    struct slice slice = {.batch = batch, .keys = keys};
    struct batch_shape shape = shape_of(view, batch);
    for (size_t done = 0; done < count; done += SLICE) {
        slice.indexes = indexes + done;
        slice.count = min_u64(SLICE, count - done);
        add_slice(view, slice, &shape);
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
