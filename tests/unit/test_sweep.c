// A reader that forgets retired ids must give the same results as one that keeps them all.
#include "support/kept_stream.h"
#include "support/refusal.h"

#include "pagesnoop/advice/block_heat.h"
#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/file.h"
#include "pagesnoop/query/collector.h"
#include "pagesnoop/store/names_first.h"
#include "pagesnoop/store/reader.h"
#include "pagesnoop/tally/heatmap.h"

#include <sys/mman.h>

enum {
    MAPPINGS = 20000,
    MAPPINGS_A_PROCESS = 40,
    SHOWN = 6,
    BANDS = 20
};

// Mostly one of the latest ids, and now and then one of the first few.
static uint64_t recent_id(uint64_t *seed, uint64_t last)
{
    uint64_t back = seeded_below(seed, min_u64(last, 150));
    return seeded_below(seed, 50) ? last - back : 1 + back;
}

static void add_mapping(struct kept_stream *stream, uint64_t *seed, uint64_t id)
{
    uint64_t process = 1 + (id - 1) / MAPPINGS_A_PROCESS;
    if (process > stream->catalog.last_id[FACT_PROCESS]) {
        kept_stream_add(stream, FACT_PROCESS,
                        &(struct process){.id = process, .pid = 1 + seeded_below(seed, 9999)});
        kept_stream_add(stream, FACT_THREAD,
                        &(struct thread){process, process, process, process % 2 ? "odd" : "even"});
    }
    struct mapping mapping = {.id = id,
                              .process = process,
                              .start = (1 + id % 3) * GIB,
                              .name = "[anon]",
                              .backing = BACKING_ANON};
    mapping.end = mapping.start + (seeded_below(seed, 30) ? (64 + id % 2 * 64) * KIB : 8 * MIB);
    if (seeded_below(seed, 2)) {
        uint64_t last = stream->catalog.last_id[FACT_SHARED];
        mapping.shared = last && !seeded_below(seed, 4) ? recent_id(seed, last) : last + 1;
        mapping.name = "/memfd:buffer";
        mapping.backing = BACKING_SHMEM;
        if (mapping.shared > last)
            kept_stream_add(stream, FACT_SHARED,
                            &(struct shared){mapping.shared, 1, id, mapping.name});
    }
    kept_stream_add(stream, FACT_MAPPING, &mapping);
}

static struct buffer churning_recording(void)
{
    AUTO_KEPT_STREAM struct kept_stream stream;
    kept_stream_init(&stream);
    kept_stream_start(&stream);
    kept_stream_add(&stream, FACT_EVENT, &(struct event){1, "loads", .meaning = MEANING_ACCESS});
    kept_stream_add(&stream, FACT_EVENT, &(struct event){2, "stores", .meaning = MEANING_ACCESS});
    uint64_t seed = 1;
    for (uint64_t id = 1; id <= MAPPINGS; id++) {
        add_mapping(&stream, &seed, id);
        for (int i = 0; i < 3; i++) {
            struct mapping mapping = *catalog_mapping(&stream.catalog, recent_id(&seed, id));
            if (!seeded_below(&seed, 200)) {
                mapping.bulk = BULK_LARGE;
                mapping.name = mapping.shared ? mapping.name : "[heap]";
                kept_stream_add(&stream, FACT_MAPPING, &mapping);
            }
            VECTOR_PUSH(&stream.samples,
                        (struct sample){.time = id * 1000,
                                        .event = 1 + (i == 2),
                                        .period = 1 + seeded_below(&seed, 1000),
                                        .thread = mapping.process,
                                        .address = mapping.start + seeded_below(&seed, 64 * KIB),
                                        .accuracy = ACCURACY_EXACT,
                                        .mapping = mapping.id,
                                        .page_shift = seeded_below(&seed, 100) ? 12 : 21,
                                        .latency = seeded_below(&seed, 2) * id});
        }
    }
    kept_stream_add(&stream, FACT_END, &(struct end){MAPPINGS * MILLISECOND});
    return kept_stream_record(&stream, 100);
}

static const struct view_spec specs[] = {
    {.keys = {{KEY_PAGE_SIZE, KEY_BACKING}, 2}},
    {.keys = {{KEY_COMM, KEY_MAPPING}, 2}, .by_name = true},
    {.keys = {{KEY_MAPPING}, 1}, .limit = SHOWN, .split_sizes = true},
    {.keys = {{KEY_MAPPING}, 1}, .limit = SHOWN, .sort = "percent:asc"},
    {.keys = {{KEY_MAPPING, KEY_PID}, 2}, .limit = SHOWN, .sort = "pid"},
    {.keys = {{KEY_CACHELINE}, 1}, .limit = SHOWN, .sort = "threads"},
    {.keys = {{KEY_MAPPING}, 1}, .limit = SHOWN, .sort = "p99_stall", .of_stalls = true},
    {.keys = {{KEY_PAGE}, 1}, .limit = SHOWN, .sort = "mean_latency"},
    {.keys = {{KEY_BLOCK, KEY_COMM}, 2}, .limit = SHOWN, .sort = "pages"},
};

struct reading {
    struct collector collector;
    struct tally tally;
    struct heatmap heatmap;
    struct heat heat;
    size_t most_described;
};

static struct error *take_samples(struct tally *tally, const struct batch *batch)
{
    struct reading *reading = CONTAINER_OF(tally, struct reading, tally);
    const struct catalog *catalog = &reading->collector.catalog;
    heat_add(&reading->heat, catalog, batch);
    for (size_t i = 0; i < batch->count; i++) {
        struct sample sample = batch_sample(batch, i);
        assert_non_null(
            catalog_process(catalog, catalog_mapping(catalog, sample.mapping)->process));
        heatmap_add(&reading->heatmap, catalog, &sample);
    }
    reading->most_described = max_u64(reading->most_described, catalog->described.count);
    return NULL;
}

static void sweep_heatmap(struct tally *tally, struct sweep *sweep)
{
    heatmap_sweep(&CONTAINER_OF(tally, struct reading, tally)->heatmap, sweep);
}

static void sweep_heat(struct tally *tally, struct sweep *sweep)
{
    heat_sweep(&CONTAINER_OF(tally, struct reading, tally)->heat, sweep);
}

static void reading_init(struct reading *reading)
{
    *reading =
        (struct reading){.tally = {.columns = HEATMAP_SAMPLE_COLUMNS, .samples = take_samples}};
    reading->tally.columns |= BLOCK_HEAT_COLUMNS;
    collector_init(&reading->collector, NULL);
    collector_add_tally(&reading->collector, &reading->tally);
    heatmap_init(&reading->heatmap, 0, SIZE_MAX);
}

static void reading_deinit(struct reading *reading)
{
    heat_deinit(&reading->heat);
    heatmap_deinit(&reading->heatmap);
    collector_deinit(&reading->collector);
}

static struct buffer recording;

static int open_recording(size_t size)
{
    int fd = memfd_create("recording", MFD_CLOEXEC);
    assert_true(file_write_all(fd, recording.bytes, size));
    assert_int_equal(lseek(fd, 0, SEEK_SET), 0);
    return fd;
}

// The second reading forgets.
static void read_twice(struct reading both[2], size_t views,
                       void (*sweep)(struct tally *, struct sweep *))
{
    AUTO_CLOSE int fd = open_recording(recording.size);
    for (struct reading *reading = both; reading < both + 2; reading++) {
        reading_init(reading);
        for (size_t i = 0; i < views; i++)
            collector_add_view(&reading->collector, &specs[i]);
        reading->tally.sweep = sweep;
        if (reading > both)
            reading->collector.sink.retirements = true;
        assert_succeeds(recording_read_names_first(fd, 0, &reading->collector.sink));
    }
}

static void check_view(struct view *keeping, struct view *forgetting)
{
    AUTO(view_result_deinit) struct view_result a;
    AUTO(view_result_deinit) struct view_result b;
    view_finish(keeping, &a);
    view_finish(forgetting, &b);
    assert_int_equal(a.table.omitted, b.table.omitted);
    assert_int_equal(a.table.cells.count, b.table.cells.count);
    for (size_t i = 0; i < a.table.cells.count; i++)
        assert_false(cell_compare(a.table.columns.items[i % a.table.columns.count].type,
                                  &a.table.cells.items[i], &b.table.cells.items[i]));
    for (size_t row = 0; row < a.table.row_count; row++) {
        assert_int_equal(a.rows[row].event_rows, b.rows[row].event_rows);
        assert_int_equal(a.rows[row].size_count, b.rows[row].size_count);
        for (size_t i = 0; i < a.rows[row].size_count; i++)
            assert_int_equal(a.rows[row].sizes[i].weight, b.rows[row].sizes[i].weight);
    }
    assert_int_equal(a.summary.selected, b.summary.selected);
    assert_true(a.summary.large.base > 0 && a.summary.large.base < a.summary.all.base);
    assert_memory_equal(&a.summary.all, &b.summary.all, sizeof(a.summary.all));
    assert_memory_equal(&a.summary.large, &b.summary.large, sizeof(a.summary.large));
}

static void check_heatmap(struct reading both[2])
{
    for (int i = 0; i < 2; i++)
        heatmap_finish(&both[i].heatmap, BANDS, SIZE_MAX);
    const struct heatmap *a = &both[0].heatmap, *b = &both[1].heatmap;
    assert_int_equal(a->cells.count, b->cells.count);
    for (size_t i = 0; i < a->cells.count; i++) {
        const struct heat_band *band = &a->bands.items[a->cells.items[i].band];
        const struct heat_band *other = &b->bands.items[b->cells.items[i].band];
        assert_int_equal(band->mapping, other->mapping);
        assert_int_equal(band->folded, other->folded);
        assert_int_equal(band->weight, other->weight);
        assert_true(!other->mapping || catalog_mapping(&both[1].collector.catalog, other->mapping));
    }
}

static void views_and_the_heat_map_do_not_change(void **state)
{
    struct reading both[2];
    read_twice(both, ARRAY_SIZE(specs), sweep_heatmap);
    assert_true(both[1].most_described < both[0].most_described / 2);
    for (size_t i = 0; i < ARRAY_SIZE(specs); i++)
        check_view(both[0].collector.views.items[i], both[1].collector.views.items[i]);
    check_heatmap(both);
    reading_deinit(&both[0]);
    reading_deinit(&both[1]);
}

static void merged_blocks_keep_their_samples_and_pages(void **state)
{
    struct reading both[2];
    read_twice(both, 0, sweep_heat);
    struct block_heat sums[2] = {0};
    size_t blocks[2];
    for (int i = 0; i < 2; i++) {
        const struct event_heat *heat = heat_finish(&both[i].heat, &both[i].collector.catalog);
        blocks[i] = heat->blocks.count;
        VECTOR_FOR_EACH(block, &heat->blocks) {
            assert_non_null(catalog_mapping(&both[i].collector.catalog, block->mapping));
            amount_add(&sums[i].small, block->small);
            page_counts_add(&sums[i].pages, block->pages);
            sums[i].missing.samples += block->missing.samples;
        }
        reading_deinit(&both[i]);
    }
    assert_true(blocks[1] < blocks[0] * 3 / 4);
    assert_memory_equal(&sums[0].small, &sums[1].small, sizeof(sums[0].small));
    assert_memory_equal(&sums[0].pages, &sums[1].pages, sizeof(sums[0].pages));
    assert_int_equal(sums[0].missing.samples, sums[1].missing.samples);
}

static int growing;

static void append_the_rest(struct tally *tally, struct sweep *sweep)
{
    size_t half = recording.size / 2, rest = recording.size - half;
    assert_int_equal(pwrite(growing, recording.bytes + half, rest, (off_t)half), rest);
}

// The second half names ids that the first half's reading has retired.
static void what_a_recorder_adds_meanwhile_is_left_unread(void **state)
{
    AUTO_CLOSE int fd = growing = open_recording(recording.size / 2);
    AUTO(reading_deinit) struct reading reading;
    reading_init(&reading);
    reading.tally.sweep = append_the_rest;
    reading.collector.sink.retirements = true;
    assert_succeeds(recording_read((struct cursor){0}, fd, &reading.collector.sink));
    assert_int_equal(lseek(fd, 0, SEEK_END), recording.size);
    assert_false(reading.collector.catalog.complete);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(views_and_the_heat_map_do_not_change),
        cmocka_unit_test(merged_blocks_keep_their_samples_and_pages),
        cmocka_unit_test(what_a_recorder_adds_meanwhile_is_left_unread),
    };
    recording = churning_recording();
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    buffer_deinit(&recording);
    return failures;
}
