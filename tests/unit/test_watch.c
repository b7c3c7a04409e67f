// Replays a watcher's decisions on a modelled target, with a clock of its own.
#include "support/check.h"

#include "pagesnoop/advice/smoothing.h"
#include "pagesnoop/watch/ledger.h"
#include "pagesnoop/watch/pacer.h"

#define START (1000 * SECOND)
#define EAGER_BURST (64 * MILLISECOND)

enum {
    BLOCKS = 256
};

// Its accesses fall evenly on some adjoining blocks. A huge page takes half the time for them.
struct replay {
    size_t first_hot, hot;
    struct ledger ledger;
    struct pacer pacer;
    uint64_t now, draws, eager_time;
    double samples[BLOCKS];
    bool is_familiar[BLOCKS];
    struct glance window;
    unsigned changes, rounds;
};

static struct kept_block *block_at(struct replay *replay, size_t index)
{
    return ledger_block(&replay->ledger, 1, index);
}

static void replay_init(struct replay *replay, size_t hot, size_t budget)
{
    *replay = (struct replay){.hot = hot, .ledger.budget = budget, .now = START};
    pacer_init(&replay->pacer, START);
}

static void replay_deinit(struct replay *replay)
{
    ledger_deinit(&replay->ledger);
}

static struct glance take_burst(struct replay *replay, double count)
{
    struct glance glance = {0};
    while (glance.all < count) {
        uint64_t draw = hash_u64(++replay->draws);
        size_t index = replay->first_hot + (draw >> 1) % replay->hot;
        bool is_small = !block_at(replay, index)->is_ours;
        if (!is_small && draw & 1)
            continue;
        replay->samples[index]++;
        glance.all++;
        glance.small += is_small;
        glance.novel += is_small && !replay->is_familiar[index];
    }
    replay->window.all += glance.all;
    replay->window.small += glance.small;
    replay->window.novel += glance.novel;
    return glance;
}

static void list_wishes(struct replay *replay, kept_blocks *wishes)
{
    struct block_estimate estimates[BLOCKS] = {0};
    struct kept_block *small[BLOCKS];
    size_t count = 0;
    for (size_t i = 0; i < BLOCKS; i++) {
        small[count] = block_at(replay, i);
        if (!small[count]->is_ours)
            estimates[count++] =
                (struct block_estimate){replay->samples[i], .weight = replay->samples[i]};
    }
    smooth_blocks(estimates, count);
    double best = 0;
    for (size_t i = 0; i < count; i++) {
        if (estimates[i].expected > 0 &&
            ledger_wish(&replay->ledger, small[i], estimates[i].expected, replay->now)) {
            VECTOR_PUSH(wishes, small[i]);
            best = small[i]->heat > best ? small[i]->heat : best;
        }
    }
    ledger_find_victims(&replay->ledger, best);
}

static void rank(struct replay *replay)
{
    struct ledger *ledger = &replay->ledger;
    struct round_result result = {{replay->window.all, replay->window.small, 0},
                                  .cpu_time = 5 * MILLISECOND};
    for (size_t i = 0; i < BLOCKS; i++) {
        struct kept_block *block = block_at(replay, i);
        block->samples = block->is_ours ? replay->samples[i] : 0;
        replay->is_familiar[i] = !block->is_ours && replay->samples[i] > 0;
        result.seen.novel += !block->is_ours && replay->samples[i] == 1;
    }
    ledger_begin_round(ledger, pacer_is_routine(&replay->pacer), replay->now);
    pacer_rest(&replay->pacer, replay->now);
    kept_blocks wishes = {0}, victims = {0};
    list_wishes(replay, &wishes);
    VECTOR_FOR_EACH(wish, &wishes) {
        if (!ledger_make_way(ledger, *wish, 0, &victims))
            continue;
        uint64_t began = replay->now = max_u64(replay->now, pacer_next_change(&replay->pacer));
        VECTOR_FOR_EACH(victim, &victims)
            ledger_displaced(ledger, *victim, began);
        ledger_collapsed(ledger, *wish, began);
        pacer_charge_change(&replay->pacer, began, replay->now += MILLISECOND);
        assert_true(ledger->held <= ledger->budget);
        replay->changes++;
        result.changed = true;
    }
    VECTOR_FREE(&wishes);
    VECTOR_FREE(&victims);
    pacer_end_round(&replay->pacer, &result, replay->now);
    replay->rounds++;
}

// Returns the number of collapses.
static unsigned run_for(struct replay *replay, uint64_t time)
{
    unsigned before = replay->changes;
    for (uint64_t end = replay->now + time; replay->now < end;) {
        bool is_eager = replay->pacer.is_eager;
        replay->now += is_eager ? EAGER_BURST : SECOND;
        replay->eager_time += is_eager ? EAGER_BURST : 0;
        struct glance latest = take_burst(replay, is_eager ? 160 : 32);
        enum pacer_step step = pacer_look(&replay->pacer, latest, replay->window, replay->now);
        if (step == PACER_RANK)
            rank(replay);
        if (step != PACER_WAIT) {
            memset(replay->samples, 0, sizeof(replay->samples));
            replay->window = (struct glance){0};
        }
    }
    return replay->changes - before;
}

static size_t huge_and_hot(struct replay *replay)
{
    size_t count = 0;
    for (size_t i = 0; i < replay->hot; i++)
        count += block_at(replay, replay->first_hot + i)->is_ours;
    return count;
}

static void a_steady_load_settles_for_good(void **state)
{
    (void)state;
    static const size_t budgets[] = {1, 8, 64, 127, BLOCKS};
    for (size_t i = 0; i < ARRAY_SIZE(budgets); i++) {
        AUTO(replay_deinit) struct replay replay;
        replay_init(&replay, 128, budgets[i]);
        run_for(&replay, 3 * SECOND);
        assert_int_equal(huge_and_hot(&replay), min_u64(budgets[i], 128));
        assert_int_equal(run_for(&replay, 3600 * SECOND), 0);
        assert_in_range(replay.eager_time, 0, 36 * SECOND);
    }
}

static void each_move_is_followed_within_three_seconds(void **state)
{
    (void)state;
    AUTO(replay_deinit) struct replay replay;
    replay_init(&replay, 64, 64);
    for (unsigned move = 0; move < 40; move++) {
        replay.first_hot = move % 4 * 64;
        run_for(&replay, 2 * SECOND); // and the burst that is under way
        assert_in_range(huge_and_hot(&replay), 56, 64);
        run_for(&replay, (7 + move) * SECOND);
    }
}

static void a_load_with_quick_phases_is_not_chased(void **state)
{
    (void)state;
    AUTO(replay_deinit) struct replay replay;
    replay_init(&replay, 64, 64);
    unsigned late_changes = 0;
    for (unsigned phase = 0; phase < 600; phase++) {
        replay.first_hot = phase % 2 * 64;
        unsigned changes = run_for(&replay, 2 * SECOND);
        late_changes += phase >= 60 ? changes : 0;
    }
    assert_in_range(late_changes, 0, 64);
    assert_in_range(replay.eager_time, 0, (replay.now - START) / 10);
}

static void what_cannot_be_split_keeps_its_share(void **state)
{
    (void)state;
    AUTO(replay_deinit) struct replay replay;
    replay_init(&replay, 64, 64);
    run_for(&replay, 5 * SECOND);
    for (size_t i = 0; i < 40; i++)
        block_at(&replay, i)->is_fixed = true;
    replay.first_hot = 64;
    run_for(&replay, 600 * SECOND);
    assert_int_equal(huge_and_hot(&replay), 24);
}

static void memory_is_freed_only_for_a_clearly_better_block(void **state)
{
    (void)state;
    AUTO(ledger_deinit) struct ledger ledger = {0};
    for (uint64_t place = 0; place < 8; place++) {
        struct kept_block *block = ledger_block(&ledger, 1, place);
        ledger_collapsed(&ledger, block, START);
        block->returnable = block->extra = place % 2 * MIB;
    }
    ledger_begin_round(&ledger, false, START);
    ledger_find_victims(&ledger, 100);
    kept_blocks victims = {0};
    assert_false(ledger_make_way(&ledger, &(struct kept_block){.heat = 2}, 2 * MIB, &victims));
    assert_false(ledger_make_way(&ledger, &(struct kept_block){.heat = 100}, 5 * MIB, &victims));
    assert_true(ledger_make_way(&ledger, &(struct kept_block){.heat = 100}, 2 * MIB, &victims));
    assert_int_equal(victims.count, 2);
    VECTOR_FOR_EACH(victim, &victims)
        assert_int_equal((*victim)->returnable, MIB);
    VECTOR_FREE(&victims);
}

static void a_block_that_keeps_being_lost_is_tried_ever_more_rarely(void **state)
{
    (void)state;
    AUTO(ledger_deinit) struct ledger ledger = {0};
    unsigned tries = 0;
    for (uint64_t now = START; now < START + 3600 * SECOND; now += SECOND) {
        ledger_begin_round(&ledger, false, now);
        struct kept_block *block = ledger_block(&ledger, 1, 0);
        if (block->is_ours)
            ledger_lost(&ledger, block, now);
        if (ledger_wish(&ledger, block, 10, now)) {
            ledger_collapsed(&ledger, block, now);
            tries++;
        }
    }
    assert_in_range(tries, 5, 10);
}

static void backing_off_doubles_and_is_forgotten(void **state)
{
    (void)state;
    AUTO(replay_deinit) struct replay replay;
    replay_init(&replay, 64, 64);
    static const uint64_t pauses[] = {10, 20, 40, 80, 160, 300, 300};
    for (size_t i = 0; i < ARRAY_SIZE(pauses); i++) {
        unsigned rounds = replay.rounds;
        pacer_back_off(&replay.pacer, 10 * SECOND, replay.now);
        run_for(&replay, (pauses[i] - 1) * SECOND);
        assert_int_equal(replay.rounds, rounds);
        run_for(&replay, 4 * SECOND);
        assert_true(replay.rounds > rounds);
    }
    run_for(&replay, 600 * SECOND);
    pacer_back_off(&replay.pacer, 10 * SECOND, replay.now);
    assert_int_equal(replay.pacer.paused_until, replay.now + 10 * SECOND);
}

// Returns the seconds for which it stays eager.
static uint64_t eagerness_at(double samples_a_second, enum pacer_step last_step)
{
    struct pacer pacer;
    pacer_init(&pacer, START);
    enum pacer_step step = PACER_WAIT;
    uint64_t seconds = 0;
    while (pacer.is_eager && step == PACER_WAIT) {
        struct glance window = {.all = samples_a_second * (double)++seconds};
        step = pacer_look(&pacer, (struct glance){0}, window, START + seconds * SECOND);
    }
    assert_int_equal(step, last_step);
    return seconds;
}

static void a_slow_target_is_waited_for_and_an_idle_one_is_not(void **state)
{
    (void)state;
    assert_int_equal(eagerness_at(100, PACER_RANK), 5);
    assert_int_equal(eagerness_at(20, PACER_WAIT), 3);
}

static void collapses_take_half_the_time_at_first_and_then_a_tenth(void **state)
{
    (void)state;
    struct pacer pacer;
    pacer_init(&pacer, START);
    unsigned count = 0;
    for (uint64_t now = START; now < START + 1000 * SECOND; now = pacer_next_change(&pacer)) {
        assert_true(now >= START + count * (20 * MILLISECOND));
        pacer_charge_change(&pacer, now, now + 10 * MILLISECOND);
        count++;
    }
    assert_in_range(count, 10000, 10500);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_steady_load_settles_for_good),
        cmocka_unit_test(each_move_is_followed_within_three_seconds),
        cmocka_unit_test(a_load_with_quick_phases_is_not_chased),
        cmocka_unit_test(what_cannot_be_split_keeps_its_share),
        cmocka_unit_test(memory_is_freed_only_for_a_clearly_better_block),
        cmocka_unit_test(a_block_that_keeps_being_lost_is_tried_ever_more_rarely),
        cmocka_unit_test(backing_off_doubles_and_is_forgotten),
        cmocka_unit_test(a_slow_target_is_waited_for_and_an_idle_one_is_not),
        cmocka_unit_test(collapses_take_half_the_time_at_first_and_then_a_tenth),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
