// The ring protocol, with the test as the kernel.
#include "support/check.h"
#include "support/perf_file.h"

#include "pagesnoop/base/map.h"
#include "pagesnoop/perf/event.h"
#include "pagesnoop/perf/ring.h"

#include <pthread.h>
#include <sched.h>

static uint64_t next_random(uint64_t *seed)
{
    return hash_u64(++*seed);
}

static void put_random_record(struct buffer *out, uint64_t *seed, size_t most_words)
{
    size_t start = begin_record(out, PERF_RECORD_SAMPLE, 0);
    for (size_t words = next_random(seed) % most_words; words; words--)
        put_u64(out, next_random(seed));
    end_record(out, start);
}

static void any_schedule_delivers_every_byte_once(void **state)
{
    for (uint64_t trial = 0; trial < 200; trial++) {
        uint64_t seed = trial << 32;
        size_t size = (size_t)64 << trial % 7;
        AUTO_FREE struct perf_event_mmap_page *memory = ring_memory_create(size);
        // Half of the trials also cross the end of the 64-bit positions.
        memory->data_head = memory->data_tail = trial % 2 ? -(uint64_t)(3 * size + 8) : 8 * trial;
        struct ring ring;
        ring_over(&ring, memory);
        AUTO_BUFFER struct buffer written = {0};
        AUTO_BUFFER struct buffer drained = {0};
        while (written.size < 40 * size) {
            size_t before = written.size;
            put_random_record(&written, &seed, size / 8);
            if (!ring_memory_write(memory, written.bytes + before, written.size - before))
                written.size = before;
            size_t unread = written.size - drained.size;
            if (next_random(&seed) % 3 == 0)
                assert_int_equal(ring_drain(&ring, &drained), unread);
        }
        ring_drain(&ring, &drained);
        assert_int_equal(drained.size, written.size);
        assert_memory_equal(drained.bytes, written.bytes, written.size);
        assert_int_equal(memory->data_tail, memory->data_head);
    }
}

enum {
    WORDS_TO_SEND = 100000
};

static void *count_upwards(void *memory)
{
    for (uint64_t word = 0; word < WORDS_TO_SEND; word++)
        while (!ring_memory_write(memory, &word, sizeof(word)))
            sched_yield();
    return NULL;
}

static void a_concurrent_writer_is_never_torn(void **state)
{
    AUTO_FREE struct perf_event_mmap_page *memory = ring_memory_create(16384);
    struct ring ring;
    ring_over(&ring, memory);
    pthread_t writer;
    assert_int_equal(pthread_create(&writer, NULL, count_upwards, memory), 0);
    AUTO_BUFFER struct buffer drained = {0};
    while (drained.size < WORDS_TO_SEND * sizeof(uint64_t))
        if (!ring_drain(&ring, &drained))
            sched_yield();
    pthread_join(writer, NULL);
    for (uint64_t word = 0; word < WORDS_TO_SEND; word++)
        assert_memory_equal(drained.bytes + word * sizeof(word), &word, sizeof(word));
}

static void an_overrun_yields_nothing(void **state)
{
    AUTO_FREE struct perf_event_mmap_page *memory = ring_memory_create(64);
    struct ring ring;
    ring_over(&ring, memory);
    memory->data_head = 72;
    AUTO_BUFFER struct buffer drained = {0};
    assert_int_equal(ring_drain(&ring, &drained), 0);
    assert_int_equal(memory->data_tail, 72);
}

static void the_kernel_maps_a_header_page_alone(void **state)
{
    struct perf_event_attr attr;
    perf_attr_init_sideband(&attr, SCOPE_TASK);
    attr.inherit = 0;
    AUTO_CLOSE int fd = perf_open(&attr, &(struct perf_target){.cpu = -1}, -1);
    if (fd < 0) {
        print_message("needs perf events\n");
        skip();
    }
    struct ring ring;
    assert_succeeds(ring_map(&ring, fd, 0));
    assert_int_equal(ring.mapped_size, sysconf(_SC_PAGESIZE));
    assert_int_equal(ring.control->data_size, 0);
    AUTO_BUFFER struct buffer drained = {0};
    assert_int_equal(ring_drain(&ring, &drained), 0);
    ring_unmap(&ring);

    struct perf_count count;
    assert_true(perf_read(fd, attr.read_format, &count));
    assert_int_equal(count.lost.known, perf_has(PERF_FEATURE_LOST_COUNT));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_schedule_delivers_every_byte_once),
        cmocka_unit_test(a_concurrent_writer_is_never_torn),
        cmocka_unit_test(an_overrun_yields_nothing),
        cmocka_unit_test(the_kernel_maps_a_header_page_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
