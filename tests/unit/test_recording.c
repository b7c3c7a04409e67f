#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/file.h"
#include "pagesnoop/model/snapshot.h"
#include "pagesnoop/store/names_first.h"
#include "pagesnoop/store/reader.h"
#include "pagesnoop/store/writer.h"
#include "store/facts.h"
#include "support/check.h"
#include "support/kept_stream.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>

static struct error *read_bytes(const void *bytes, size_t size, struct kept_stream *copy)
{
    kept_stream_init(copy);
    return recording_read(cursor_over(bytes, size), -1, &copy->sink);
}

static void read_file(int fd, struct kept_stream *copy)
{
    kept_stream_init(copy);
    assert_int_equal(lseek(fd, 0, SEEK_SET), 0);
    assert_succeeds(recording_read((struct cursor){0}, fd, &copy->sink));
}

static void assert_same_fact(const struct kept_fact *a, const struct kept_fact *b)
{
    assert_int_equal(a->kind, b->kind);
    const struct fact_schema *schema = fact_schema(a->kind);
    for (size_t i = 0; i < schema->field_count; i++) {
        const void *x = (const char *)a->fact + schema->fields[i].offset;
        const void *y = (const char *)b->fact + schema->fields[i].offset;
        const struct optional *maybe_x = x, *maybe_y = y;
        if (schema->fields[i].type == FIELD_STRING)
            assert_string_equal(*(const char *const *)x, *(const char *const *)y);
        else if (schema->fields[i].type == FIELD_NUMBER)
            assert_memory_equal(x, y, sizeof(uint64_t));
        else
            assert_true(maybe_x->known == maybe_y->known && maybe_x->value == maybe_y->value);
    }
}

static void assert_prefix(const struct kept_stream *copy, const struct kept_stream *original)
{
    assert_in_range(copy->samples.count, 0, original->samples.count);
    if (copy->samples.count)
        assert_true(!memcmp(copy->samples.items, original->samples.items,
                            copy->samples.count * sizeof(struct sample)));
    assert_in_range(copy->facts.count, 0, original->facts.count);
    for (size_t i = 0; i < copy->facts.count; i++)
        assert_same_fact(&copy->facts.items[i], &original->facts.items[i]);
}

// Any 64-bit values, with runs of equal low bits and the extremes.
static void scramble(struct kept_stream *stream, uint64_t seed)
{
    static const enum sample_column free_columns[] = {SAMPLE_PERIOD, SAMPLE_IP, SAMPLE_ADDRESS};
    for (size_t i = 0; i < ARRAY_SIZE(free_columns); i++) {
        uint64_t mask = UINT64_MAX << seeded_below(&seed, 64), fixed = seeded_next(&seed);
        VECTOR_FOR_EACH(sample, &stream->samples) {
            uint64_t values[] = {0, UINT64_MAX, UINT64_C(1) << 63, seeded_next(&seed)};
            sample->values[free_columns[i]] =
                (values[seeded_below(&seed, ARRAY_SIZE(values))] & mask) | (fixed & ~mask);
        }
    }
}

static void what_is_written_is_read(void **state)
{
    static const size_t counts[] = {0, 1, 2, 63, 1023, 1024, 1025, 3000};
    for (uint64_t seed = 0; seed < 66; seed++) {
        AUTO_KEPT_STREAM struct kept_stream original, copy;
        kept_stream_init(&original);
        kept_stream_invent(&original, seed, seed < 64 ? counts[seed % 8] : 150000);
        if (seed / 8 % 2 || seed == 65)
            scramble(&original, seed);
        AUTO_BUFFER struct buffer file = kept_stream_record(&original, 1 + seed * seed * 17);
        assert_succeeds(read_bytes(file.bytes, file.size, &copy));
        assert_int_equal(copy.samples.count, original.samples.count);
        assert_int_equal(copy.facts.count, original.facts.count);
        assert_prefix(&copy, &original);
    }
}

static void a_file_cut_at_any_byte_gives_a_prefix(void **state)
{
    AUTO_KEPT_STREAM struct kept_stream original;
    kept_stream_init(&original);
    kept_stream_invent(&original, 1, 40);
    AUTO_BUFFER struct buffer file = kept_stream_record(&original, 8);
    size_t samples = 0;
    for (size_t size = 1; size < file.size; size++) {
        AUTO_KEPT_STREAM struct kept_stream copy;
        assert_succeeds(read_bytes(file.bytes, size, &copy));
        assert_false(copy.catalog.complete);
        assert_non_null(copy.catalog.header);
        if (copy.catalog.header->base_page_size)
            assert_prefix(&copy, &original);
        assert_in_range(copy.samples.count, samples, samples + 16);
        samples = copy.samples.count;
    }
    assert_int_equal(samples, original.samples.count);
}

static void any_damaged_byte_is_reported_with_its_chunk(void **state)
{
    AUTO_KEPT_STREAM struct kept_stream original;
    kept_stream_init(&original);
    kept_stream_invent(&original, 2, 40);
    AUTO_BUFFER struct buffer file = kept_stream_record(&original, 8);
    size_t chunk = 0, next_chunk = PREAMBLE_SIZE;
    for (size_t at = PREAMBLE_SIZE; at < file.size; at++) {
        if (at == next_chunk) {
            struct cursor length = cursor_over(file.bytes + at + 4, 4);
            chunk = at;
            next_chunk = at + CHUNK_HEADER_SIZE + cursor_le32(&length);
        }
        AUTO_KEPT_STREAM struct kept_stream copy;
        AUTO_FREE char *expected = xasprintf("damaged chunk at offset %zu:", chunk);
        file.bytes[at] ^= 1 << at % 8;
        assert_fails_with(read_bytes(file.bytes, file.size, &copy), expected);
        file.bytes[at] ^= 1 << at % 8;
        assert_prefix(&copy, &original);
    }
}

static void start_small(struct kept_stream *stream)
{
    kept_stream_init(stream);
    kept_stream_start(stream);
    kept_stream_add(stream, FACT_EVENT, &(struct event){.id = 1, .name = "loads"});
}

static void repetitive_streams_stay_within_the_limits(void **state)
{
    AUTO_KEPT_STREAM struct kept_stream original, copy;
    start_small(&original);
    AUTO_FREE char *name = memset(xcalloc(LIMIT_STRING + 100, 1), 'a', LIMIT_STRING + 99);
    for (uint64_t id = 1; id <= 200; id++)
        kept_stream_add(&original, FACT_SYMBOL, &(struct symbol){.id = id, .name = name});
    for (size_t i = 0; i < 100000; i++)
        VECTOR_PUSH(&original.samples, (struct sample){.event = 1});
    AUTO_BUFFER struct buffer file = kept_stream_record(&original, 4096);
    assert_succeeds(read_bytes(file.bytes, file.size, &copy));
    assert_int_equal(copy.samples.count, 100000);
    assert_int_equal(strlen(catalog_symbol(&copy.catalog, 200)->name), LIMIT_STRING);
}

static void only_wanted_columns_and_snapshots_are_delivered(void **state)
{
    AUTO_KEPT_STREAM struct kept_stream original, all, some;
    start_small(&original);
    kept_stream_add(&original, FACT_SETTING, &(struct setting){5, "vmstat/thp_fault_alloc", "7"});
    VECTOR_PUSH(&original.samples, (struct sample){.event = 1, .ip = 2, .address = 3});
    AUTO_BUFFER struct buffer file = kept_stream_record(&original, 1);
    assert_succeeds(read_bytes(file.bytes, file.size, &all));
    assert_int_equal(all.facts.count, 3);
    assert_prefix(&all, &original);

    kept_stream_init(&some);
    some.sink.columns = SAMPLE_BIT(SAMPLE_ADDRESS);
    some.sink.snapshots = false;
    assert_succeeds(recording_read(cursor_over(file.bytes, file.size), -1, &some.sink));
    assert_int_equal(some.facts.count, 2);
    assert_memory_equal(some.samples.items, &(struct sample){.address = 3}, sizeof(struct sample));
}

static void late_names_come_first(void **state)
{
    AUTO_KEPT_STREAM struct kept_stream original, copy;
    start_small(&original);
    kept_stream_add(&original, FACT_SITE, &(struct site){.id = 1});
    VECTOR_PUSH(&original.samples, (struct sample){.time = 2000000, .event = 1, .site = 1});
    kept_stream_add(&original, FACT_SYMBOL, &(struct symbol){.id = 1, .name = "compiled"});
    kept_stream_add(&original, FACT_SITE, &(struct site){.id = 1, .function = 1});
    AUTO_BUFFER struct buffer file = kept_stream_record(&original, 1);
    AUTO_CLOSE int fd = memfd_create("recording", 0);
    assert_true(file_write_all(fd, "skip", 4) && file_write_all(fd, file.bytes, file.size));

    kept_stream_init(&copy);
    assert_succeeds(recording_read_names_first(fd, 4, &copy.sink));
    assert_int_equal(copy.samples.count, 1);
    VECTOR_FOR_EACH(kept, &copy.facts)
        assert_int_equal(kept->samples_before, 0);
    assert_int_equal(catalog_site(&copy.catalog, 1)->function, 1);
    assert_string_equal(catalog_symbol(&copy.catalog, 1)->name, "compiled");
}

static void samples_reach_the_file_within_a_second(void **state)
{
    AUTO_KEPT_STREAM struct kept_stream original, copy;
    start_small(&original);
    for (uint64_t tenth = 1; tenth <= 39; tenth++)
        VECTOR_PUSH(&original.samples, (struct sample){.time = tenth * 100000, .event = 1});
    AUTO_CLOSE int fd = memfd_create("recording", 0);
    struct writer *writer = writer_create(fd, "file");
    assert_succeeds(kept_stream_play(&original, 1, writer_sink(writer)));
    read_file(fd, &copy);
    assert_in_range(copy.samples.count, 34, 39);
    assert_int_equal(writer_size(writer), lseek(fd, 0, SEEK_END));
    writer_destroy(writer);
}

static struct error *play_into(int fd, const struct kept_stream *stream)
{
    struct writer *writer = writer_create(fd, "the file");
    struct error *error = kept_stream_play(stream, 100, writer_sink(writer));
    writer_destroy(writer);
    return error;
}

static void a_full_disk_leaves_a_readable_file(void **state)
{
    AUTO_KEPT_STREAM struct kept_stream original, copy;
    kept_stream_init(&original);
    kept_stream_invent(&original, 3, 10000);
    AUTO_CLOSE int fd = memfd_create("recording", 0);
    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    (void)signal(SIGXFSZ, SIG_IGN);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){40000, usual.rlim_max}), 0);
    struct error *error = play_into(fd, &original);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &usual), 0);
    assert_fails_with(error, "cannot write to the file: File too large");
    read_file(fd, &copy);
    assert_in_range(copy.samples.count, 1000, 9000);
    assert_prefix(&copy, &original);

    AUTO_CLOSE int full = open("/dev/full", O_WRONLY | O_CLOEXEC);
    assert_fails_with(play_into(full, &original), "No space left on device");
}

static void a_closed_pipe_is_an_error(void **state)
{
    AUTO_KEPT_STREAM struct kept_stream original;
    start_small(&original);
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    close(ends[0]);
    (void)signal(SIGPIPE, SIG_IGN);
    assert_fails_with(play_into(ends[1], &original), "Broken pipe");
    close(ends[1]);
}

static void the_writer_refuses_what_could_not_be_read(void **state)
{
    AUTO_KEPT_STREAM struct kept_stream original;
    start_small(&original);
    VECTOR_PUSH(&original.samples, (struct sample){.event = 1, .mapping = 1});
    AUTO_CLOSE int fd = memfd_create("recording", 0);
    assert_fails_with(play_into(fd, &original), "mapping 1 is used before it is defined");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_written_is_read),
        cmocka_unit_test(a_file_cut_at_any_byte_gives_a_prefix),
        cmocka_unit_test(any_damaged_byte_is_reported_with_its_chunk),
        cmocka_unit_test(repetitive_streams_stay_within_the_limits),
        cmocka_unit_test(only_wanted_columns_and_snapshots_are_delivered),
        cmocka_unit_test(late_names_come_first),
        cmocka_unit_test(samples_reach_the_file_within_a_second),
        cmocka_unit_test(a_full_disk_leaves_a_readable_file),
        cmocka_unit_test(a_closed_pipe_is_an_error),
        cmocka_unit_test(the_writer_refuses_what_could_not_be_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
