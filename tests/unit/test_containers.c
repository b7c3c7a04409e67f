// The hash map and the record queue, against naive models, with fixed seeds.
#include "pagesnoop/base/map.h"
#include "pipeline/order.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static uint64_t next_random(uint64_t *seed)
{
    return hash_u64(++*seed);
}

static void the_map_agrees_with_an_array(void **state)
{
    enum {
        KEYS = 300
    };
    uint64_t model[KEYS] = {0};
    struct map map = {0};
    uint64_t seed = 1;
    for (uint64_t step = 1; step < 100000; step++) {
        uint64_t key = next_random(&seed) % KEYS;
        const union map_value *found = map_find(&map, key / 7, key % 7);
        assert_int_equal(found ? found->number : 0, model[key]);
        if (next_random(&seed) % 2) {
            model[key] = map_slot(&map, key / 7, key % 7)->number = step;
        } else {
            assert_int_equal(map_remove(&map, key / 7, key % 7), model[key] != 0);
            model[key] = 0;
        }
    }
    MAP_FOR_EACH(entry, &map)
        model[entry->key * 7 + entry->subkey] -= entry->value.number;
    assert_memory_equal(model, (uint64_t[KEYS]){0}, sizeof(model));
    map_deinit(&map);
}

struct receiver {
    uint64_t time, sequence, count;
};

static void receive(void *context, const struct queued_record *record, const uint8_t *bytes)
{
    struct receiver *last = context;
    uint64_t words[2];
    memcpy(words, bytes, sizeof(words));
    assert_int_equal(words[0], record->time);
    assert_true(words[0] > last->time || (words[0] == last->time && words[1] > last->sequence));
    *last = (struct receiver){words[0], words[1], last->count + 1};
}

static void records_come_out_by_time_and_then_by_arrival(void **state)
{
    enum {
        RINGS = 9,
        ROUND = 50
    };
    struct order order = {0};
    struct receiver receiver = {0};
    uint64_t clocks[RINGS] = {0};
    uint64_t seed = 2;
    uint64_t pushed = 0;
    for (uint64_t now = ROUND; now < 200 * ROUND; now += ROUND) {
        // A ring is drained after the round's time was read, so it may hold later records.
        for (size_t ring = 0; ring < RINGS; ring++) {
            while (clocks[ring] <= now) {
                uint64_t words[2] = {clocks[ring] += next_random(&seed) % 12, ++pushed};
                order_push(&order, words[0], 0, words, sizeof(words));
            }
        }
        order_release(&order, now, receive, &receiver);
        assert_true(receiver.time <= now && receiver.count + RINGS >= pushed);
    }
    order_release(&order, UINT64_MAX, receive, &receiver);
    assert_int_equal(receiver.count, pushed);
    order_deinit(&order);
}

static void a_map_shrinks_as_it_empties(void **state)
{
    enum {
        KEYS = 10000
    };
    struct map map = {0};
    for (uint64_t key = 0; key < KEYS; key++)
        map_slot(&map, key, 0)->pointer = &map;
    for (uint64_t key = 0; key < KEYS; key++) {
        assert_ptr_equal(map_pointer_again(&map, key, 0), &map);
        assert_true(map_remove(&map, key, 0));
        assert_in_range(map.capacity, map.count + 1, 8 * (map.count + 1));
    }
    map_deinit(&map);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_map_agrees_with_an_array),
        cmocka_unit_test(a_map_shrinks_as_it_empties),
        cmocka_unit_test(records_come_out_by_time_and_then_by_arrival)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
