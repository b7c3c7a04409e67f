// When page sizes are looked up again, and when a look applies to a sample: replays on a made-up
// clock, against a made-up mapping and machine.
#include "capture/page_memory.h"
#include "pipeline/staleness.h"
#include "support/check.h"

#define START (1000 * SECOND)
#define ROUND (96 * MILLISECOND)

enum {
    BLOCKS = 100
};

struct world {
    struct page_memory memory;
    struct tracked_mapping mapping;
    struct mapping_range range;
    enum page_class truth[BLOCKS];
    unsigned collapses, huge_pages;
    unsigned looks, wrong, unknown; // of the latest round
};

static int world_create(void **state)
{
    struct world *world = *state = xcalloc(1, sizeof(*world));
    world->memory.round = START;
    world->mapping.serial = 1;
    world->range.mapping = &world->mapping;
    for (size_t i = 0; i < BLOCKS; i++)
        world->truth[i] = PAGE_CLASS_BASE;
    return 0;
}

static int world_destroy(void **state)
{
    free(*state);
    return 0;
}

// Every block was sampled in the middle of the round, when its size was `sampled` if that is set.
static void play_round(struct world *world, enum page_class sampled)
{
    struct page_memory *memory = &world->memory;
    memory->round += ROUND;
    AUTO_FREE char *vmstat = xasprintf("nr_anon_transparent_hugepages %u\nthp_collapse_alloc %u\n",
                                       world->huge_pages, world->collapses);
    thp_changes_update(&memory->changes, vmstat, memory->round);
    world->looks = world->wrong = world->unknown = 0;
    for (size_t i = 0; i < BLOCKS; i++) {
        struct block_place place = page_memory_find(memory, 1, &world->range, i);
        if (!page_memory_recall(memory, &place)) {
            page_memory_note(memory, &place, world->truth[i]);
            world->looks++;
        }
        struct look look = page_memory_look(memory, &place);
        struct sample_history history = {memory->round - ROUND / 2, memory->round + MILLISECOND,
                                         .is_watched = true};
        if (!look_applies(&look, &history))
            world->unknown++;
        else
            world->wrong += look.page_class != (sampled ?: world->truth[i]);
    }
}

static void set_all(struct world *world, enum page_class page_class)
{
    for (size_t i = 0; i < BLOCKS; i++)
        world->truth[i] = page_class;
}

static void steady_pages_get_only_spot_checks_and_a_rare_look(void **state)
{
    struct world *world = *state;
    unsigned looks = 0;
    for (int round = 0; round < 100; round++) {
        play_round(world, 0);
        looks += world->looks;
        assert_int_equal(world->wrong + world->unknown, 0);
    }
    assert_in_range(looks, 3 * BLOCKS, 5 * BLOCKS);
}

static void one_collapse_or_release_is_seen_in_its_round(void **state)
{
    struct world *world = *state;
    play_round(world, 0);
    play_round(world, 0);
    world->truth[50] = PAGE_CLASS_HUGE;
    world->collapses = world->huge_pages = 1;
    play_round(world, PAGE_CLASS_BASE);
    assert_int_equal(world->wrong, 0);
    assert_int_equal(world->unknown, 1);
    for (int round = 0; round < 3; round++)
        play_round(world, 0);
    assert_in_range(world->looks, 1, 3);

    world->truth[50] = PAGE_CLASS_BASE;
    world->huge_pages = 0;
    play_round(world, 0);
    assert_int_equal(world->wrong, 0);
    assert_int_equal(world->unknown, 1);
}

static void spot_checks_catch_a_move_that_nothing_counts(void **state)
{
    struct world *world = *state;
    play_round(world, 0);
    play_round(world, 0);
    set_all(world, PAGE_CLASS_HUGE);
    play_round(world, PAGE_CLASS_BASE);
    assert_int_equal(world->unknown, BLOCKS);
    play_round(world, 0);
    assert_int_equal(world->wrong + world->unknown, 0);
}

static void pages_that_keep_changing_have_no_size_until_they_settle(void **state)
{
    struct world *world = *state;
    for (int round = 0; round < 3; round++) {
        set_all(world, round % 2 ? PAGE_CLASS_HUGE : PAGE_CLASS_BASE);
        play_round(world, 0);
    }
    // They went huge and back between two looks.
    play_round(world, PAGE_CLASS_HUGE);
    assert_int_equal(world->unknown, BLOCKS);
    for (int round = 0; round < 12; round++)
        play_round(world, 0);
    assert_int_equal(world->wrong + world->unknown, 0);
}

static void a_sample_that_waited_has_no_size_if_its_page_changed_meanwhile(void **state)
{
    struct world *world = *state;
    play_round(world, 0);
    struct sample_history before = {world->memory.round - MILLISECOND, .is_watched = true};
    set_all(world, PAGE_CLASS_HUGE);
    play_round(world, 0);
    struct sample_history after = {world->memory.round + MILLISECOND, .is_watched = true};
    play_round(world, 0);
    play_round(world, 0);

    struct block_place place = page_memory_find(&world->memory, 1, &world->range, 0);
    struct look look = page_memory_look(&world->memory, &place);
    before.looked_by = after.looked_by = look.time;
    assert_false(look_applies(&look, &before));
    assert_true(look_applies(&look, &after));
}

static void a_record_of_the_range_ends_what_is_remembered(void **state)
{
    struct world *world = *state;
    play_round(world, 0);
    world->range.announced = world->memory.round + 1;
    play_round(world, 0);
    assert_int_equal(world->looks, BLOCKS);
}

static void a_look_applies_only_near_its_sample_and_to_the_same_memory(void **state)
{
    static const struct {
        bool applies;
        int64_t look, replaced, perhaps_replaced; // milliseconds after the sample, or 0
        bool is_watched, is_usual, is_repeated, is_restless;
    } cases[] = {
        {true, .look = 1900, .is_watched = true},
        {false, .look = 2100, .is_watched = true, .is_repeated = true},
        {true, .look = 10, .replaced = -1, .perhaps_replaced = -1},
        {false, .look = 10, .replaced = 5, .is_usual = true},
        {false, .look = 10, .perhaps_replaced = 5},
        {true, .look = 10, .perhaps_replaced = 5, .is_usual = true},
        // Two looks that agree may both be at what replaced the memory.
        {false, .look = 10, .perhaps_replaced = 5, .is_repeated = true},
        {false, .look = 300},
        {true, .look = 300, .is_repeated = true},
        {true, .look = 10, .is_repeated = true, .is_restless = true},
        {false, .look = 10, .is_restless = true},
        {false, .look = 120, .is_watched = true, .is_repeated = true, .is_restless = true},
        {true, .look = -200},
        {false, .look = -300},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct look look = {.page_class = PAGE_CLASS_BASE,
                            .earlier_time = cases[i].is_repeated ? START - MILLISECOND : 0,
                            .is_restless = cases[i].is_restless,
                            .time = START + (uint64_t)cases[i].look * MILLISECOND};
        struct sample_history history = {START,
                                         max_u64(look.time, START),
                                         START + (uint64_t)cases[i].replaced * MILLISECOND,
                                         START + (uint64_t)cases[i].perhaps_replaced * MILLISECOND,
                                         cases[i].is_usual ? PAGE_CLASS_BASE : 0,
                                         cases[i].is_watched};
        if (look_applies(&look, &history) != cases[i].applies)
            fail_msg("case %zu", i);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, world_create, world_destroy)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(steady_pages_get_only_spot_checks_and_a_rare_look),
        TEST(one_collapse_or_release_is_seen_in_its_round),
        TEST(spot_checks_catch_a_move_that_nothing_counts),
        TEST(pages_that_keep_changing_have_no_size_until_they_settle),
        TEST(a_sample_that_waited_has_no_size_if_its_page_changed_meanwhile),
        TEST(a_record_of_the_range_ends_what_is_remembered),
        TEST(a_look_applies_only_near_its_sample_and_to_the_same_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
