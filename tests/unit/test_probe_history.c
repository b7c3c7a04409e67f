// When the addresses that breakpoints saw may stand in for time.
#include "pagesnoop/base/map.h"
#include "pipeline/probe_history.h"
#include "support/check.h"

struct memory {
    uint32_t mapping;
    uint8_t page_shift;
    uint64_t size;
};

static const struct memory cached = {1, 12, 4096}, cold = {2, 12, GIB}, also_cold = {3, 12, GIB},
                           cached_huge = {2, 21, 4096}, cold_huge = {2, 21, GIB};

// One hit in `period` goes to the second memory.
static bool agrees(struct memory usual, struct memory rare, unsigned period, uint32_t within)
{
    struct probe_history history = {0};
    for (uint64_t i = 0; i < PROBE_HISTORY_LENGTH; i++) {
        struct memory memory = i % period ? usual : rare;
        probe_history_add(&history, (struct probe_hit){.address = memory.mapping * GIB +
                                                                  hash_u64(i) % memory.size,
                                                       .mapping = memory.mapping,
                                                       .group = memory.mapping,
                                                       .page_shift = memory.page_shift});
    }
    return probe_history_agrees(&history, within);
}

static void cached_hits_do_not_stand_in_for_stalls_elsewhere(void **state)
{
    assert_false(agrees(cached, cold, 2, 0));
    assert_false(agrees(cached, cold, 8, 0));
    assert_false(agrees(cached, cold, 64, 0));
    assert_false(agrees(cached_huge, cold, 8, cold.mapping));
}

static void hits_that_are_alike_stand_in(void **state)
{
    assert_true(agrees(cached, cached, 8, 0));
    assert_true(agrees(cold, also_cold, 2, 0));
    assert_true(agrees(cold_huge, cold, 100, 0));
    assert_true(agrees(cached, cold, 8, cold.mapping));
    assert_false(agrees(cached, cold, 8, also_cold.mapping));
}

static void each_hit_is_used_once_and_only_while_it_is_fresh(void **state)
{
    struct probe_history history = {0};
    for (uint64_t time = 1; time <= 3; time++)
        probe_history_add(&history,
                          (struct probe_hit){.address = time, .time = time, .mapping = 1});
    assert_null(probe_history_take(&history, 2, 0));
    assert_int_equal(probe_history_take(&history, 1, 2)->address, 2);
    assert_int_equal(probe_history_take(&history, 0, 2)->address, 3);
    assert_null(probe_history_take(&history, 0, 2));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cached_hits_do_not_stand_in_for_stalls_elsewhere),
        cmocka_unit_test(hits_that_are_alike_stand_in),
        cmocka_unit_test(each_hit_is_used_once_and_only_while_it_is_fresh),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
