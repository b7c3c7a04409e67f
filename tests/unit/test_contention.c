// Which uses of a cache line count as contention, and of which kind.
#include "support/check.h"
#include "support/toy_stream.h"

#include "pagesnoop/base/clock.h"
#include "pagesnoop/tally/contention.h"

#include <string.h>

enum {
    TICKS = 400,
    MOST_THREADS = 4,
};

// What one thread does at each tick of its timer.
struct habit {
    uint64_t offset, cpu;
    enum op op;
    enum snoop snoop;
};

struct scene {
    struct habit habits[MOST_THREADS]; // the unused have no CPU
    unsigned turn;      // if not 0, the threads run one at a time, for so many ticks each
    unsigned elsewhere; // ticks on other lines for each on this one
    bool by_hardware;
    bool in_processes; // each thread has a process of its own
};

static struct sample add_thread(struct publisher *publisher, struct sample sample, uint64_t tid)
{
    struct thread thread = {.process = 1, .tid = tid, .comm = "toy"};
    publish_fact(publisher, FACT_THREAD, &thread);
    sample.thread = thread.id;
    return sample;
}

static void play(const struct scene *scene, struct collector *collector)
{
    AUTO(publisher_deinit) struct publisher publisher;
    toy_begin(&publisher, &collector->sink);
    if (scene->by_hardware)
        publish_fact(&publisher, FACT_EVENT,
                     &(struct event){1, "loads", MEANING_ACCESS, "events", .op = OP_LOAD});
    struct sample samples[MOST_THREADS] = {toy_process(&publisher, "/", 10, "toy")};
    size_t count = 1;
    for (; count < MOST_THREADS && scene->habits[count].cpu; count++)
        samples[count] = scene->in_processes ? toy_process(&publisher, "/", 10 + count, "toy")
                                             : add_thread(&publisher, samples[0], 10 + count);
    for (uint64_t tick = 0; tick < (uint64_t)TICKS * (1 + scene->elsewhere); tick++) {
        for (size_t i = 0; i < count; i++) {
            if (scene->turn && tick / scene->turn % count != i)
                continue;
            const struct habit *habit = &scene->habits[i];
            uint64_t draw = hash_u64(1 + tick * MOST_THREADS + i);
            struct sample sample = samples[i];
            sample.time = tick * 1000 + i * 100;
            sample.period = MILLISECOND;
            sample.address += draw % (1 + scene->elsewhere) ? (draw >> 40) * 64 : habit->offset;
            sample.cpu = habit->cpu, sample.op = habit->op, sample.snoop = habit->snoop;
            sample.latency = scene->by_hardware && sample.address < TOY_START + 64 ? 130 : 0;
            publish_sample(&publisher, &sample);
        }
    }
    publish_advance(&publisher, 1000 * SECOND);
}

// NULL expects no sentence.
static void assert_says(struct scene scene, const char *start)
{
    AUTO(collector_deinit) struct collector collector;
    collector_init(&collector, NULL);
    AUTO(contention_deinit) struct contention contention;
    contention_init(&contention, &collector);
    play(&scene, &collector);
    assert_true(contention.events[1].samples >= TICKS);
    AUTO_FREE char *said = contention_describe(&contention);
    if (!start != !said || (start && !starts_with(said, start)))
        fail_msg("expected %s, got %s", start ?: "nothing", said ?: "nothing");
}

#define WRITER(offset, cpu)                  \
    {                                        \
        offset, cpu, OP_STORE, SNOOP_UNKNOWN \
    }
#define READER(offset, cpu)                 \
    {                                       \
        offset, cpu, OP_LOAD, SNOOP_UNKNOWN \
    }
#define SCENE(...) ((struct scene){.habits = __VA_ARGS__})

static void the_offsets_tell_the_kind(void **state)
{
    assert_says(SCENE({WRITER(0, 1), WRITER(8, 2)}),
                "false sharing takes 100% of the access time: 2 threads use one cache line of "
                "heap (+0, +8).");
    assert_says(SCENE({WRITER(8, 1), WRITER(8, 2)}), "a contended value takes 100%");
    assert_says(SCENE({WRITER(8, 1), READER(8, 2)}), "a contended value");
    assert_says(SCENE({WRITER(0, 1), READER(8, 2), READER(8, 3)}), "false sharing");
}

static void without_stores_a_modified_line_shows_the_writer(void **state)
{
    assert_says(SCENE({{0, 1, OP_LOAD, SNOOP_MODIFIED}, {8, 2, OP_LOAD, SNOOP_MODIFIED}}),
                "false sharing");
    assert_says(SCENE({{0, 1, OP_LOAD, SNOOP_MODIFIED}, {0, 2, OP_LOAD, SNOOP_MODIFIED}}),
                "contention takes");
    // A sixth of the loads, but the slow ones.
    assert_says(SCENE({{0, 1, OP_LOAD, SNOOP_MODIFIED}, {8, 2, OP_LOAD, SNOOP_MODIFIED}},
                      .by_hardware = true, .elsewhere = 5),
                "false sharing takes 8");
}

static void harmless_sharing_is_not_named(void **state)
{
    assert_says(SCENE({WRITER(0, 1), WRITER(64, 2)}), NULL);
    assert_says(SCENE({READER(0, 1), READER(0, 2), READER(8, 3)}), NULL);
    assert_says(SCENE({WRITER(0, 1), WRITER(8, 1)}), NULL);
    assert_says(SCENE({WRITER(0, 1), WRITER(0, 2)}, .turn = 5), NULL);
    assert_says(SCENE({WRITER(0, 1), WRITER(0, 2)}, .turn = 1), NULL);
    assert_says(SCENE({WRITER(0, 1), WRITER(8, 2)}, .in_processes = true), NULL);
}

static void the_lines_must_take_a_tenth_of_the_time(void **state)
{
    assert_says(SCENE({WRITER(0, 1), WRITER(8, 2)}, .elsewhere = 3), "false sharing takes 2");
    assert_says(SCENE({WRITER(0, 1), WRITER(8, 2)}, .elsewhere = 14), NULL);
    assert_says(SCENE({WRITER(0, 1), WRITER(8, 2), WRITER(64, 3), WRITER(72, 4)}),
                "false sharing takes 100% of the access time, in 2 cache lines");
}

static void a_view_counts_the_threads_and_writers_of_a_line(void **state)
{
    AUTO(collector_deinit) struct collector collector;
    collector_init(&collector, NULL);
    struct view *view = collector_add_view(
        &collector, &(struct view_spec){.keys = {{KEY_CACHELINE}, 1}, .sort = "threads"});
    play(&SCENE({READER(0, 1), WRITER(8, 2), READER(16, 3), READER(64, 4)}), &collector);
    AUTO(view_result_deinit) struct view_result result;
    view_finish(view, &result);
    int threads = table_find_column(&result.table, "threads");
    assert_int_equal(table_find_column(&result.table, "writers"), threads + 1);
    assert_int_equal(table_row(&result.table, 0)[threads].number, 3);
    assert_int_equal(table_row(&result.table, 0)[threads + 1].number, 1);
    assert_int_equal(table_row(&result.table, 1)[threads].number, 1);
    assert_true(table_row(&result.table, 1)[threads + 1].known);
    assert_int_equal(table_row(&result.table, 1)[threads + 1].number, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_offsets_tell_the_kind),
        cmocka_unit_test(without_stores_a_modified_line_shows_the_writer),
        cmocka_unit_test(harmless_sharing_is_not_named),
        cmocka_unit_test(the_lines_must_take_a_tenth_of_the_time),
        cmocka_unit_test(a_view_counts_the_threads_and_writers_of_a_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
