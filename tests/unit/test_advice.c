// Advice on made-up streams whose answers are known.
#include "pagesnoop/advice/advice.h"
#include "pagesnoop/advice/fixes.h"
#include "pagesnoop/advice/memory_usage.h"
#include "pagesnoop/base/clock.h"
#include "pagesnoop/output/advice_text.h"
#include "pagesnoop/output/answer_text.h"
#include "support/check.h"
#include "support/kept_stream.h"

#include <math.h>

#define START UINT64_C(0x7f0000000000)
#define BLOCK (2 * MIB)

// One process with one anonymous mapping at START, on a machine in madvise mode.
struct world {
    struct catalog catalog;
    struct snapshot_index snapshots;
    struct heat heat;
    struct advice advice;
    struct process_snapshot process;
    struct mapping_snapshot mapping;
    uint64_t random;
};

static void tell(struct world *world, enum fact_kind kind, const void *fact)
{
    catalog_add(&world->catalog, kind, fact);
    snapshot_index_add(&world->snapshots, kind, fact);
}

static void set(struct world *world, const char *name, const char *value)
{
    tell(world, FACT_SETTING, &(struct setting){.name = name, .value = value});
}

static void snapshot(struct world *world, const char *blocks)
{
    tell(world, FACT_PROCESS_SNAPSHOT, &world->process);
    tell(world, FACT_MAPPING_SNAPSHOT, &world->mapping);
    tell(world, FACT_RESIDENCY,
         &(struct residency){.process = 1, .start = START, .blocks = blocks});
}

static void build(struct world *world, uint64_t page, uint64_t pmd, uint64_t size)
{
    *world = (struct world){
        .process = {.process = 1, .resident = size, .executable = "/bin/program"},
        .mapping = {.process = 1,
                    .start = START,
                    .end = START + size,
                    .name = "[anon]",
                    .backing = BACKING_ANON,
                    .flags = "rd wr",
                    .page_size = page,
                    .resident = size},
        .random = 1,
    };
    tell(world, FACT_HEADER, &(struct header){.base_page_size = page, .pmd_size = pmd});
    tell(world, FACT_EVENT, &(struct event){.id = 1, .meaning = MEANING_CPU_TIME});
    tell(world, FACT_PROCESS, &(struct process){.id = 1, .pid = 77});
    tell(world, FACT_MAPPING,
         &(struct mapping){.id = 1,
                           .process = 1,
                           .start = START,
                           .end = START + size,
                           .name = "[anon]",
                           .backing = BACKING_ANON});
    set(world, SETTING_THP "enabled", "madvise");
    AUTO_FREE char *blocks = xasprintf("%d*%d", (int)(pmd / page), (int)(size / pmd));
    snapshot(world, blocks);
}

static int set_up(void **state)
{
    *state = xmalloc(sizeof(struct world));
    build(*state, 4 * KIB, BLOCK, 2 * GIB);
    return 0;
}

static void demolish(struct world *world)
{
    advice_deinit(&world->advice);
    heat_deinit(&world->heat);
    snapshot_index_deinit(&world->snapshots);
    catalog_deinit(&world->catalog);
}

static int tear_down(void **state)
{
    demolish(*state);
    free(*state);
    return 0;
}

// Samples like `model`, at random over `size` bytes from `offset` in the mapping.
static void scatter_like(struct world *world, struct sample model, uint64_t offset, uint64_t size,
                         size_t count)
{
    struct batch batch;
    batch_init(&batch, BLOCK_HEAT_COLUMNS, count);
    model.event = 1;
    model.mapping = max_u64(model.mapping, 1);
    model.period = 1000;
    for (size_t i = 0; i < count; i++) {
        model.address = START + offset + seeded_below(&world->random, size);
        batch_append(&batch, &model);
    }
    heat_add(&world->heat, &world->catalog, &batch);
    batch_deinit(&batch);
}

static void scatter(struct world *world, uint64_t offset, uint64_t size, size_t count)
{
    struct sample model = {.page_shift = log2_u64(world->snapshots.base_page_size)};
    scatter_like(world, model, offset, size, count);
}

static const struct advice *advise(struct world *world, uint64_t budget)
{
    advice_deinit(&world->advice);
    advice_init(&world->advice, &world->heat, &world->catalog, &world->snapshots,
                &(struct advice_options){.budget = budget});
    return &world->advice;
}

static void assert_range(const struct advice *advice, size_t index, uint64_t offset, uint64_t size)
{
    assert_true(index < advice->ranges.count);
    assert_int_equal(advice->ranges.items[index].start - START, offset);
    assert_int_equal(advice->ranges.items[index].end - START, offset + size);
}

static void even_samples_do_not_rank_their_luckiest_blocks(void **state)
{
    scatter(*state, 0, 2 * GIB, 5000);
    const struct advice *advice = advise(*state, 128 * MIB);
    assert_int_equal(advice->ranges.count, 1);
    // The 64 luckiest would claim 13%.
    assert_in_range(1000 * advice->chosen.small_weight / advice->heat->small.weight, 50, 75);
    assert_range(advise(*state, 0), 0, 0, 2 * GIB);
}

static void a_warm_stretch_is_found_from_few_samples_a_block(void **state)
{
    scatter(*state, 512 * MIB, 512 * MIB, 700);
    const struct advice *advice = advise(*state, 0);
    assert_int_equal(advice->ranges.count, 1);
    assert_in_range(advice->ranges.items[0].start - START, 508 * MIB, 524 * MIB);
    assert_in_range(advice->ranges.items[0].end - START, 1012 * MIB, 1028 * MIB);
}

static void the_budget_goes_to_the_best_and_is_never_exceeded(void **state)
{
    for (int round = 0; round < 60; round++) {
        for (uint64_t i = 1; i <= 8; i++)
            scatter(*state, 10 * i * BLOCK, BLOCK, i);
        scatter(*state, GIB, GIB, 33);
    }
    for (uint64_t blocks = 1; blocks <= 3; blocks++)
        assert_int_equal(advise(*state, blocks * BLOCK + MIB)->chosen.bytes, blocks * BLOCK);
    assert_range(advise(*state, 2 * BLOCK), 0, 80 * BLOCK, BLOCK);
    assert_int_equal(advise(*state, MIB)->verdict, VERDICT_OVER_BUDGET);
}

static void one_hot_page_gains_nothing_but_does_not_hide_its_block(void **state)
{
    scatter(*state, 100 * BLOCK, 4 * KIB, 3000);
    scatter(*state, 200 * BLOCK, 4 * KIB, 3000);
    scatter(*state, 200 * BLOCK, BLOCK, 300);
    scatter(*state, GIB, 16 * BLOCK, 3000);
    const struct advice *advice = advise(*state, GIB);
    assert_int_equal(advice->ranges.count, 2);
    assert_range(advice, 0, 200 * BLOCK, BLOCK);
    assert_range(advice, 1, GIB, 16 * BLOCK);
}

static void a_working_set_within_the_tlb_gains_nothing(void **state)
{
    scatter(*state, 0, 4 * MIB, 8000);
    assert_int_equal(advise(*state, 0)->verdict, VERDICT_NOTHING_TO_GAIN);
}

static void reported_tlb_misses_outrank_accesses(void **state)
{
    scatter_like(*state, (struct sample){.page_shift = 12, .tlb = TLB_HIT}, 0, BLOCK, 5000);
    scatter_like(*state, (struct sample){.page_shift = 12, .tlb = TLB_MISS}, GIB, BLOCK, 100);
    const struct advice *advice = advise(*state, GIB);
    assert_int_equal(advice->ranges.count, 1);
    assert_range(advice, 0, GIB, BLOCK);
}

static void a_block_that_became_huge_is_not_named(void **state)
{
    scatter(*state, 0, 16 * BLOCK, 3000);
    scatter_like(*state, (struct sample){.page_shift = 21}, 0, 8 * BLOCK, 200);
    assert_range(advise(*state, 0), 0, 8 * BLOCK, 8 * BLOCK);
}

static void poor_samples_get_no_ranking(void **state)
{
    assert_int_equal(advise(*state, 0)->verdict, VERDICT_TOO_FEW);
    scatter(*state, 0, GIB, LEAST_SAMPLES_TO_ADVISE - 1);
    assert_int_equal(advise(*state, 0)->verdict, VERDICT_TOO_FEW);
    scatter_like(*state, (struct sample){.page_shift = 0}, 0, GIB, 600);
    assert_int_equal(advise(*state, 0)->verdict, VERDICT_UNSIZED);
    scatter_like(*state, (struct sample){.cause = CAUSE_CLOBBERED}, 0, GIB, 2000);
    assert_int_equal(advise(*state, 0)->verdict, VERDICT_UNLOCATED);
    assert_int_equal(advise(*state, 0)->ranges.count, 0);
}

static void many_accesses_without_an_address_rule_out_nothing_to_gain(void **state)
{
    scatter(*state, 0, 4 * KIB, 2000);
    struct sample only_mapping = {.cause = CAUSE_MAPPING_ONLY, .page_shift = 21};
    scatter_like(*state, only_mapping, 0, GIB, 1500);
    assert_int_equal(advise(*state, 0)->verdict, VERDICT_NOTHING_TO_GAIN);
    only_mapping.page_shift = 12;
    scatter_like(*state, only_mapping, 0, GIB, 1500);
    assert_int_equal(advise(*state, 0)->verdict, VERDICT_UNLOCATED);
}

static void the_price_is_the_holes_and_the_ceiling_a_share_of_all_cpu_time(void **state)
{
    struct world *world = *state;
    snapshot(world, "512*4 128*4 0*1016");
    tell(world, FACT_TOTALS,
         &(struct totals){.user_time = optional_of(3), .system_time = optional_of(1)});
    scatter(world, 0, 8 * BLOCK, 1000);
    scatter_like(world, (struct sample){.cause = CAUSE_NO_ACCESS}, 0, 1, 1000);
    const struct advice *advice = advise(world, 0);
    assert_range(advice, 0, 0, 8 * BLOCK);
    assert_int_equal(advice->chosen.extra.value, 6 * MIB);
    assert_float_equal(advice_time_share(advice, advice->chosen.small_weight).real, 37.5, 0.01);
}

static void growth_after_the_snapshot_keeps_its_reason_and_has_no_price(void **state)
{
    struct world *world = *state;
    struct mapping grown = *catalog_mapping(&world->catalog, 1);
    grown.end += 64 * MIB;
    tell(world, FACT_MAPPING, &grown);
    scatter(world, 2 * GIB, 64 * MIB, 3000);
    const struct advice *advice = advise(world, 0);
    assert_range(advice, 0, 2 * GIB, 64 * MIB);
    assert_int_equal(advice->ranges.items[0].reasons, BECAUSE(NOT_ADVISED));
    assert_false(advice->chosen.extra.known);
}

static void huge_pages_missed_by_chance_are_not_cold(void **state)
{
    struct world *world = *state;
    world->mapping.huge = 2 * GIB;
    snapshot(world, "h*1024");
    scatter_like(world, (struct sample){.page_shift = 21}, 0, 2 * GIB, 700);
    assert_int_equal(advise(world, 0)->cold.count, 0);
    heat_deinit(&world->heat);
    scatter_like(world, (struct sample){.page_shift = 21}, 0, 256 * MIB, 5000);
    assert_int_equal(advise(world, 0)->cold.count, 1);
    assert_int_equal(world->advice.cold.items[0].bytes, 1792 * MIB);
}

static void cold_memory_has_no_fix_that_undoes_the_advice(void **state)
{
    struct world *world = *state;
    world->mapping.huge = GIB;
    snapshot(world, "h*512 512*512");
    scatter_like(world, (struct sample){.page_shift = 21}, 0, 64 * MIB, 5000);
    assert_int_equal(advise(world, 0)->cold.count, 1);
    assert_true(world->advice.cold.items[0].has_fix);
    heat_deinit(&world->heat);
    scatter_like(world, (struct sample){.page_shift = 12}, GIB, 256 * MIB, 20000);
    assert_int_equal(advise(world, 0)->verdict, VERDICT_PROMOTE);
    assert_int_equal(world->advice.cold.count, 1);
    assert_false(world->advice.cold.items[0].has_fix);
}

static void a_crumb_of_cold_memory_is_not_worth_the_huge_pages_of_the_rest(void **state)
{
    struct world *world = *state;
    world->mapping.huge = 2 * GIB;
    snapshot(world, "h*1024");
    struct mapping_snapshot idle = world->mapping;
    idle.start = START + 4 * GIB;
    idle.end = idle.start + 8 * MIB;
    idle.resident = idle.huge = 8 * MIB;
    tell(world, FACT_MAPPING_SNAPSHOT, &idle);
    scatter_like(world, (struct sample){.page_shift = 21}, 0, 2 * GIB, 20000);
    assert_int_equal(advise(world, 0)->cold.count, 0);
    heat_deinit(&world->heat);
    scatter_like(world, (struct sample){.page_shift = 21}, 0, 256 * MIB, 5000);
    assert_int_equal(advise(world, 0)->cold.count, 2);
}

static void missing_samples_never_make_a_cache_or_a_thinly_sampled_mapping_cold(void **state)
{
    struct world *world = *state;
    world->mapping.huge = 2 * GIB;
    snapshot(world, "h*1024");
    scatter_like(world, (struct sample){.page_shift = 21}, 0, 16 * MIB, 2000);
    scatter_like(world, (struct sample){.page_shift = 21}, 0, 2 * GIB, 100);
    assert_int_equal(advise(world, 0)->cold.count, 0);
    heat_deinit(&world->heat);
    world->mapping.flags = "rd wr ht";
    snapshot(world, "h*1024");
    scatter_like(world, (struct sample){.page_shift = 21}, 0, 256 * MIB, 5000);
    assert_int_equal(advise(world, 0)->cold.count, 0);
}

static void huge_pages_that_samples_without_an_address_may_have_hit_are_not_cold(void **state)
{
    struct world *world = *state;
    world->mapping.huge = 2 * GIB;
    snapshot(world, "h*1024");
    scatter_like(world, (struct sample){.page_shift = 21}, 0, 256 * MIB, 5000);
    scatter_like(world, (struct sample){.cause = CAUSE_MAPPING_ONLY, .page_shift = 21}, 0, 1, 500);
    assert_int_equal(advise(world, 0)->verdict, VERDICT_NOTHING_TO_GAIN);
    assert_int_equal(world->advice.cold.count, 0);
}

static void blocks_follow_the_recorded_machine(void **state)
{
    demolish(*state);
    build(*state, 16 * KIB, 32 * MIB, 4 * GIB);
    scatter(*state, 64 * MIB, 128 * MIB, 3000);
    assert_range(advise(*state, GIB), 0, 64 * MIB, 128 * MIB);
    assert_int_equal(advise(*state, 40 * MIB)->chosen.bytes, 32 * MIB);
}

static void add_mapping(struct world *world, uint64_t id, uint64_t process, uint64_t offset,
                        uint64_t size, size_t samples)
{
    tell(world, FACT_PROCESS, &(struct process){.id = process, .pid = 100 + process});
    tell(world, FACT_MAPPING,
         &(struct mapping){.id = id,
                           .process = process,
                           .start = START + offset,
                           .end = START + offset + size,
                           .name = "[anon]",
                           .backing = BACKING_ANON});
    scatter_like(world, (struct sample){.mapping = id, .page_shift = 12}, offset, size, samples);
}

static void thousands_of_small_mappings_are_one_unaligned_range(void **state)
{
    for (uint64_t i = 0; i < 2048; i++)
        add_mapping(*state, 2 + i, 2, i * 64 * KIB, 64 * KIB, 2);
    const struct advice *advice = advise(*state, 0);
    assert_range(advice, 0, 0, 128 * MIB);
    assert_int_equal(advice->ranges.items[0].reasons, BECAUSE(UNALIGNED));
}

static void small_mappings_get_the_reasons_of_any_that_a_snapshot_describes(void **state)
{
    struct world *world = *state;
    for (uint64_t i = 0; i < 2048; i++)
        add_mapping(world, 2 + i, 1, 4 * GIB + i * 64 * KIB, 64 * KIB, 2);
    world->mapping.start = START + 4 * GIB + 64 * MIB;
    world->mapping.end = world->mapping.start + 64 * KIB;
    world->mapping.resident = 64 * KIB;
    world->mapping.flags = "rd wr nh";
    tell(world, FACT_MAPPING_SNAPSHOT, &world->mapping);
    const struct advice *advice = advise(world, 0);
    assert_range(advice, 0, 4 * GIB, 128 * MIB);
    assert_int_equal(advice->ranges.items[0].reasons, BECAUSE(UNALIGNED) | BECAUSE(NOHUGEPAGE));
}

static void scattered_small_mappings_count_for_their_own_size(void **state)
{
    for (uint64_t i = 0; i < 500; i++)
        add_mapping(*state, 2 + i, 2, (3 * i + 1) * BLOCK + 512 * KIB, 256 * KIB, 10);
    const struct advice *advice = advise(*state, 0);
    assert_int_equal(advice->chosen.bytes, 500 * (256 * KIB));
    assert_int_equal(advice->ranges.items[0].end - advice->ranges.items[0].start, 256 * KIB);
}

static void memory_that_is_only_read_counts_by_the_pages_touched(void **state)
{
    struct world *world = *state;
    world->mapping.resident = 0;
    snapshot(world, "0*1024");
    scatter(world, 0, 64 * MIB, 1000);
    assert_int_equal(advise(world, 0)->verdict, VERDICT_PROMOTE);
}

static enum verdict verdict_on(struct world *world, struct event event, size_t hits, size_t misses)
{
    heat_deinit(&world->heat);
    event.id = 1;
    event.meaning = MEANING_ACCESS;
    tell(world, FACT_EVENT, &event);
    scatter_like(world, (struct sample){.page_shift = 12, .tlb = TLB_HIT}, 0, 4 * MIB, hits);
    scatter_like(world, (struct sample){.page_shift = 12, .tlb = TLB_MISS}, 0, 64 * MIB, misses);
    return advise(world, 0)->verdict;
}

static void each_kind_of_event_has_its_own_threshold(void **state)
{
    struct event slow_loads = {.op = OP_LOAD, .min_latency = 30},
                 only_misses = {.tlb_misses_only = true};
    assert_int_equal(verdict_on(*state, (struct event){0}, 39900, 100), VERDICT_PROMOTE);
    assert_int_equal(verdict_on(*state, (struct event){.op = OP_LOAD}, 39900, 100),
                     VERDICT_NOTHING_TO_GAIN);
    assert_int_equal(verdict_on(*state, slow_loads, 39900, 100), VERDICT_NOTHING_TO_GAIN);
    assert_int_equal(verdict_on(*state, slow_loads, 38000, 2000), VERDICT_PROMOTE);
    assert_int_equal(verdict_on(*state, (struct event){0}, 600, 0), VERDICT_TOO_FEW);
    tell(*state, FACT_TOTALS, &(struct totals){.cpu_time = optional_of(10 * SECOND)});
    assert_int_equal(verdict_on(*state, only_misses, 0, 1000), VERDICT_NOTHING_TO_GAIN);
    assert_int_equal(verdict_on(*state, only_misses, 0, 20000), VERDICT_PROMOTE);
}

static void a_starved_event_is_not_an_idle_target(void **state)
{
    struct world *world = *state;
    tell(world, FACT_TOTALS,
         &(struct totals){.sampling_enabled = optional_of(10 * SECOND),
                          .sampling_running = optional_of(SECOND)});
    assert_int_equal(verdict_on(world, (struct event){0}, 40000, 0), VERDICT_UNLOCATED);
    AUTO_FREE char *why = evidence_explain(&world->advice.heat->evidence, &world->catalog);
    assert_non_null(strstr(why, "90% of the accesses went unsampled: another profiler"));
}

static void unsampled_time_is_no_share_of_no_accesses(void **state)
{
    struct world *world = *state;
    struct evidence evidence = {.unsampled = 3};
    AUTO_FREE char *why = evidence_explain(&evidence, &world->catalog);
    assert_non_null(strstr(why, "No access was sampled"));
    assert_null(strchr(why, '%'));
}

// Blocks that do not adjoin, some of them hotter than the rest.
struct layout {
    uint64_t blocks, hot_blocks, hot_percent, block_bytes;
    uint64_t samples, seed;
    bool in_own_mappings;
};

static uint64_t draw_block(struct world *world, const struct layout *layout)
{
    bool is_hot = seeded_below(&world->random, 100) < layout->hot_percent;
    return seeded_below(&world->random, is_hot ? layout->hot_blocks : layout->blocks) * 7919 %
           layout->blocks;
}

static void sample_layout(struct world *world, const struct layout *layout)
{
    build(world, 4 * KIB, BLOCK, layout->blocks * 2 * BLOCK);
    world->random += layout->seed;
    world->mapping.resident = layout->blocks * layout->block_bytes;
    AUTO_FREE char *sparse = xasprintf("1*%d", (int)layout->blocks * 2);
    snapshot(world, sparse);
    for (uint64_t i = 0; i < layout->blocks && layout->in_own_mappings; i++)
        add_mapping(world, 2 + i, 2, i * 2 * BLOCK, BLOCK, 0);
    for (uint64_t i = 0; i < layout->samples; i++) {
        uint64_t block = draw_block(world, layout);
        struct sample model = {.mapping = layout->in_own_mappings ? 2 + block : 1,
                               .page_shift = 12};
        scatter_like(world, model, block * 2 * BLOCK, layout->block_bytes, 1);
    }
}

static double share_in_second_run(struct world *world, const struct layout *layout)
{
    enum {
        SAMPLES = 100000
    };
    AUTO_FREE bool *is_chosen = xcalloc(2 * layout->blocks, sizeof(bool));
    VECTOR_FOR_EACH(range, &world->advice.ranges)
        for (uint64_t address = range->start; address < range->end; address += BLOCK)
            is_chosen[(address - START) / BLOCK] = true;
    double inside = 0;
    for (int i = 0; i < SAMPLES; i++)
        inside += is_chosen[2 * draw_block(world, layout)];
    return 100 * inside / SAMPLES;
}

static void claimed_shares_hold_on_the_next_recording(void **state)
{
    struct world *world = *state;
    uint64_t random = 7;
    for (int round = 0; round < 16; round++) {
        struct layout layout = {.blocks = UINT64_C(1000) << seeded_below(&random, 8),
                                .hot_blocks = 20 + seeded_below(&random, 500),
                                .hot_percent = 25 * seeded_below(&random, 3),
                                .block_bytes = 64 * KIB << seeded_below(&random, 6),
                                .samples = 20000};
        layout.in_own_mappings = layout.blocks <= 8000 && round % 2;
        demolish(world);
        sample_layout(world, &layout);
        for (uint64_t budget = 0; budget <= 2 * GIB; budget += budget ? 7 * budget : 256 * MIB) {
            const struct advice *advice = advise(world, budget);
            assert_int_equal(advice->verdict, VERDICT_PROMOTE);
            double truth = share_in_second_run(world, &layout);
            assert_float_equal(100 * advice->chosen.small_weight / advice->heat->small.weight,
                               truth, fmax(1.5, truth / 10));
        }
    }
}

// Where the budget ends among many blocks with the same count, the tie must not favour luck.
static void claimed_shares_are_unbiased_at_any_number_of_samples(void **state)
{
    enum {
        RUNS = 6
    };
    struct world *world = *state;
    struct layout layout = {.blocks = 4000, .block_bytes = 64 * KIB, .in_own_mappings = true};
    for (layout.samples = 1000; layout.samples < 16000; layout.samples += layout.samples / 4) {
        double claimed = 0;
        for (layout.seed = 0; layout.seed < RUNS; layout.seed++) {
            demolish(world);
            sample_layout(world, &layout);
            const struct advice *advice = advise(world, 256 * MIB);
            claimed += 100 * advice->chosen.small_weight / advice->heat->small.weight / RUNS;
        }
        assert_float_equal(claimed, 100.0 * 128 / 4000, 1);
    }
}

static void scattered_hot_blocks_are_found_from_a_few_samples_each(void **state)
{
    struct layout layout = {.blocks = 32000,
                            .hot_blocks = 500,
                            .hot_percent = 25,
                            .block_bytes = BLOCK,
                            .samples = 20000};
    demolish(*state);
    sample_layout(*state, &layout);
    advise(*state, GIB);
    assert_true(share_in_second_run(*state, &layout) > 23);
}

static void a_few_samples_each_of_many_processes_prove_nothing(void **state)
{
    for (uint64_t i = 0; i < 200; i++)
        add_mapping(*state, 2 + i, 2 + i, 0, GIB, 10);
    assert_int_equal(advise(*state, 0)->verdict, VERDICT_TOO_FEW);
}

static void a_small_mapping_with_its_own_fix_does_not_ride_on_a_hot_one(void **state)
{
    struct world *world = *state;
    scatter(world, 0, 256 * MIB, 5000);
    world->mapping.start = START + 4 * GIB;
    world->mapping.end = world->mapping.start + BLOCK;
    world->mapping.resident = BLOCK;
    world->mapping.flags = "rd wr nh";
    tell(world, FACT_MAPPING_SNAPSHOT, &world->mapping);
    add_mapping(world, 2, 1, 4 * GIB, BLOCK, 30);
    const struct advice *advice = advise(world, GIB);
    assert_int_equal(advice->ranges.count, 1);
    assert_int_equal(advice->ranges.items[0].reasons, BECAUSE(NOT_ADVISED));
}

// The text of the advice on one line. Free it.
static char *text_of(struct world *world, uint64_t budget)
{
    char *text = NULL;
    size_t size = 0;
    struct printer printer = {.file = open_memstream(&text, &size)};
    print_advice_findings(&printer, advise(world, budget), 0);
    fclose(printer.file);
    char *kept = text;
    for (const char *next = text; *next; next++)
        if (!strchr(" \n", *next) || (kept > text && kept[-1] != ' '))
            *kept++ = *next == '\n' ? ' ' : *next;
    *kept = '\0';
    return text;
}

static void assert_says(struct world *world, uint64_t budget, const char *part, bool expected)
{
    AUTO_FREE char *text = text_of(world, budget);
    if (!strstr(text, part) == expected)
        fail_msg("expected %s'%s' in: %s", expected ? "" : "no ", part, text);
}

// Free it.
static char *answer_of(struct world *world)
{
    char *text = NULL;
    size_t size = 0;
    struct printer printer = {.file = open_memstream(&text, &size), .style.width = 80};
    print_answer(&printer, advise(world, 0), NULL);
    fclose(printer.file);
    return text;
}

// With the title.
static void assert_answer(struct world *world, const char *part, size_t most_lines)
{
    AUTO_FREE char *text = answer_of(world);
    size_t lines = 1;
    for (const char *next = text; *next; next++)
        lines += *next == '\n';
    if (!strstr(text, part) || lines > most_lines)
        fail_msg("expected '%s' within %zu lines: %s", part, most_lines, text);
}

static void the_answer_has_five_parts_in_order(void **state)
{
    snapshot(*state, "512*64 256*64 0*896");
    scatter(*state, 0, 128 * BLOCK, 9000);
    AUTO_FREE char *text = answer_of(*state);
    const char *parts[] = {"Hot    anonymous, 256M on 4K pages: 100% of the access time\n",
                           "Why    THP is on \"madvise\", and the program does not ask for it\n",
                           "Fix    now ",
                           "pagesnoop promote -p 77\n",
                           "for good ",
                           "\nCost   64M more memory",
                           "\nWorth  not measured yet",
                           "pagesnoop trial -p 77\n"};
    const char *rest = text;
    for (size_t i = 0; rest && i < ARRAY_SIZE(parts); i++)
        if (!(rest = strstr(rest, parts[i])))
            fail_msg("expected '%s' in its place: %s", parts[i], text);
}

static void the_answer_keeps_to_its_lines_whatever_is_in_the_way(void **state)
{
    struct world *world = *state;
    assert_answer(world, "Cannot tell", 3);
    scatter(world, 0, 4 * MIB, 8000);
    assert_answer(world, "Nothing to gain", 3);
    scatter(world, 0, 2 * GIB, 8000);
    const char *words[] = {"", "go", "jvm", "python", "redis"};
    const char *cgroups[] = {"/", "/system.slice/shop.service"};
    const char *flags[] = {"rd wr", "rd wr nh"}, *modes[] = {"never", "madvise", "always"};
    for (size_t i = 0; i < 60; i++) {
        world->process.runtimes = words[i % 5];
        world->process.cgroup = cgroups[i / 5 % 2];
        world->mapping.flags = flags[i / 10 % 2];
        set(world, SETTING_THP "enabled", modes[i / 20]);
        snapshot(world, "");
        assert_answer(world, "\nWorth ", MOST_ANSWER_LINES);
    }
}

static void the_watcher_is_offered_where_no_cheap_setting_exists(void **state)
{
    struct world *world = *state;
    scatter(world, 0, 128 * BLOCK, 9000);
    assert_answer(world, "or keep it promoted: pagesnoop promote --watch -p 77\n", 10);
    world->process.cgroup = "/system.slice/shop.service";
    snapshot(world, "");
    assert_answer(world, "systemctl enable --now pagesnoop-watch@shop.service\n", 11);
    world->process.cgroup = "/user.slice/user@1000.service/app.slice/shop.service";
    snapshot(world, "");
    assert_answer(world, "pagesnoop promote --watch -p 77\n", 10);

    world->process.cgroup = "/";
    world->process.runtimes = "jvm";
    snapshot(world, "512*1024");
    AUTO_FREE char *text = answer_of(world);
    assert_non_null(strstr(text, "-XX:+UseTransparentHugePages"));
    assert_null(strstr(text, "--watch"));
    world->process.resident = world->mapping.resident = 128 * BLOCK + 896 * 4 * KIB;
    snapshot(world, "512*128 1*896");
    assert_answer(world, "pagesnoop promote --watch -p 77\n", 11);
}

static void a_hot_share_is_a_floor_where_much_is_unplaced(void **state)
{
    scatter(*state, 0, 128 * BLOCK, 7550);
    scatter_like(*state, (struct sample){.cause = CAUSE_CLOBBERED}, 0, 1, 2450);
    assert_answer(*state, "pages: at least 75% of the access time\n", MOST_ANSWER_LINES);
}

static void a_withheld_verdict_still_says_that_a_fix_took(void **state)
{
    scatter_like(*state, (struct sample){.page_shift = 21}, 0, GIB, 9000);
    scatter_like(*state, (struct sample){.cause = CAUSE_CLOBBERED}, 0, 1, 1000);
    assert_answer(*state, "Cannot tell if more is to gain: 100% went to huge pages", 4);
}

static void the_ceiling_owns_up_to_accesses_without_an_address(void **state)
{
    scatter(*state, 0, GIB, 4000);
    scatter_like(*state, (struct sample){.cause = CAUSE_CLOBBERED}, 0, 1, 1000);
    assert_says(*state, 0, "80% of the CPU time went to accesses in these ranges, and 20% to",
                true);
}

static void memory_totals_are_not_passed_off_as_whole_without_every_snapshot(void **state)
{
    struct world *world = *state;
    world->process.page_tables = 4 * MIB;
    snapshot(world, "");
    scatter(world, 0, GIB, 4000);
    assert_says(world, 128 * MIB, "6% of resident memory", true);
    assert_says(world, 128 * MIB, "Besides: 4M of page tables", true);
    add_mapping(world, 2, 2, 0, GIB, 1000);
    assert_says(world, 128 * MIB, "% of resident memory", false);
    assert_says(world, 128 * MIB, "at least 4M of page tables", true);
}

static void a_restart_fix_is_priced_for_the_whole_mapping(void **state)
{
    snapshot(*state, "512*64 256*100 0*860");
    scatter(*state, 0, 64 * BLOCK, 5000);
    assert_says(*state, 128 * MIB, "Price: no more memory", true);
    assert_says(*state, 128 * MIB, "Adds: Up to 100M", true);
}

static void the_fix_for_eligible_memory_keeps_to_the_budget(void **state)
{
    set(*state, SETTING_THP "enabled", "always");
    scatter(*state, 0, 2 * GIB, 5000);
    assert_says(*state, 128 * MIB, "pagesnoop promote -p 77 --budget 128M", true);
    assert_says(*state, 128 * MIB, "--budget 2048M", false);
}

static void a_process_is_not_told_both_to_take_huge_pages_and_to_refuse_them(void **state)
{
    struct world *world = *state;
    set(world, SETTING_THP "khugepaged/max_ptes_none", "511");
    world->process.runtimes = "go";
    world->mapping.huge = GIB;
    snapshot(world, "h*512 512*512");
    scatter_like(world, (struct sample){.page_shift = 21}, 0, 16 * BLOCK, 3000);
    assert_says(world, 0, "GODEBUG=disablethp=1", true);
    assert_says(world, 0, "max_ptes_none. It is 511", true);
    scatter(world, GIB, GIB, 3000);
    assert_says(world, 0, "No sample fell on 992M", true);
    assert_says(world, 0, "GODEBUG", false);
}

static bool list_from_start(const struct mapping_snapshot *mapping, struct page_union *pages)
{
    page_union_add(pages, mapping->start, mapping->start + mapping->resident, mapping->huge);
    return true;
}

static void base_pages_of_another_process_are_not_the_ends_of_a_shared_object(void **state)
{
    struct world *world = *state;
    set(world, SETTING_THP "shmem_enabled", "always");
    world->mapping.backing = BACKING_SHMEM;
    world->mapping.shared = true;
    world->mapping.huge = world->mapping.resident = BLOCK;
    snapshot(world, "h 0*1023");
    world->process.process = world->mapping.process = 2;
    world->mapping.huge = 0;
    world->mapping.resident = GIB;
    snapshot(world, "");
    AUTO_MEMORY_USAGE struct memory_usage usage = {0};
    memory_usage_init(&usage, &world->snapshots, list_from_start);
    assert_int_equal(usage.mappings.items[0].small, GIB - BLOCK);
    assert_int_equal(usage.mappings.items[0].reasons, BECAUSE(ELIGIBLE));
}

static void assert_fix_has(struct world *world, const char *part)
{
    snapshot(world, "");
    const struct process_snapshots *known = snapshot_index_process(&world->snapshots, 1);
    struct subject subject = {&world->snapshots, 77, known->snapshot,
                              .mapping = snapshot_range_at(&known->mappings, START)->mapping};
    AUTO_FIX struct fix fix;
    fix_init(&fix, &subject, subject_reasons(&subject), 0);
    AUTO_FREE char *line = fix_line(&fix);
    if (!strstr(line, part))
        fail_msg("expected '%s' in: %s", part, line);
}

static void postgres_gets_its_pool_and_limits_worked_out(void **state)
{
    struct world *world = *state;
    set(world, SETTING_THP "shmem_enabled", "never");
    set(world, "meminfo/Hugepagesize", "2097152");
    set(world, SETTING_POOLS "hugepages-2048kB/nr_hugepages", "100");
    set(world, SETTING_POOLS "hugepages-2048kB/free_hugepages", "50");
    set(world, SETTING_POOLS "hugepages-2048kB/resv_hugepages", "20");
    world->process.executable = "/usr/lib/postgresql/15/bin/postgres";
    world->process.hugetlb_limit = optional_of(GIB);
    world->mapping.backing = BACKING_SHMEM;
    world->mapping.shared = true;
    world->mapping.end = START + 1073 * MIB;
    world->mapping.resident = GIB;
    assert_fix_has(world, "`sysctl -w vm.nr_hugepages=607`");
    assert_fix_has(world, "takes 537 pages");
    assert_fix_has(world, "2. Raise its cgroup's hugetlb limit from 1G to 1074M");
    assert_fix_has(world, "from everything else, and");
    world->mapping.name = "/SYSV0052e2c1";
    assert_fix_has(world, "`shared_memory_type = mmap`");
    set(world, "meminfo/Hugepagesize", "1073741824");
    assert_fix_has(world, "`echo 607 > /sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages`");
    assert_fix_has(world, "`huge_page_size = 2048kB`");
}

static void the_fix_follows_the_runtime(void **state)
{
    struct world *world = *state;
    set(world, SETTING_THP "khugepaged/max_ptes_none", "511");
    world->process.runtimes = "go";
    assert_fix_has(world, "`echo always > /sys/kernel/mm/transparent_hugepage/enabled`");
    assert_fix_has(world, "Write 511 back to max_ptes_none");

    world->process.runtimes = "libc.so.6 libjvm.so";
    world->process.cgroup = "/system.slice/shop.service";
    world->mapping.layout = LAYOUT_OTHER;
    assert_fix_has(world, "UseTransparentHugePages");
    world->mapping.layout = LAYOUT_MALLOC;
    assert_fix_has(world, "systemctl edit shop.service,");
    assert_fix_has(world, "`Environment=GLIBC_TUNABLES=glibc.malloc.hugetlb=1`");
    world->process.runtimes = "libc-2.31.so";
    assert_fix_has(world, "MADV_HUGEPAGE");

    world->process.runtimes = "libc.so.6";
    set(world, SETTING_THP "enabled", "never");
    assert_fix_has(world, "`echo madvise > /sys/kernel/mm/transparent_hugepage/enabled`. 2. ");
}

static void the_fix_has_the_form_of_the_deployment(void **state)
{
    struct world *world = *state;
    world->process.runtimes = "libc.so.6";
    world->mapping.layout = LAYOUT_PYTHON;
    world->process.cgroup = "/user.slice/user-7.slice/user@7.service/app.slice/it's.service";
    assert_fix_has(world, "systemctl --user edit 'it'\\''s.service',");
    assert_fix_has(world,
                   "`Environment=PYTHONMALLOC=malloc GLIBC_TUNABLES=glibc.malloc.hugetlb=1`");
    world->process.cgroup = "/system.slice/docker-5e1f.scope";
    assert_fix_has(world, "`-e PYTHONMALLOC=malloc -e GLIBC_TUNABLES=glibc.malloc.hugetlb=1`");
    world->process.cgroup = "/kubepods.slice/kubepods-pod1.slice/docker-5e1f.scope";
    assert_fix_has(world, "`env: [{name: PYTHONMALLOC, value: \"malloc\"}, {name: GLIBC_TUNABLES, "
                          "value: \"glibc.malloc.hugetlb=1\"}]`");

    set(world, SETTING_THP "shmem_enabled", "never");
    set(world, SETTING_POOLS "hugepages-2048kB/nr_hugepages", "0");
    world->process.executable = "/bin/postgres";
    world->process.hugetlb_limit = optional_of(0);
    world->mapping.layout = LAYOUT_UNKNOWN;
    world->mapping.backing = BACKING_SHMEM;
    world->mapping.shared = true;
    assert_fix_has(world, "`resources: {limits: {hugepages-2Mi: 2048Mi}}`");
}

static void a_unit_gets_its_own_switch_only_where_systemd_has_it(void **state)
{
    struct world *world = *state;
    set(world, SETTING_THP "enabled", "always");
    world->process.cgroup = "/system.slice/shop.service";
    world->process.thp_switch = THP_SWITCH_OFF;
    assert_fix_has(world, "1. Find who turns THP off");
    world->process.configured = "MemoryTHP";
    assert_fix_has(world, "restart the unit: `MemoryTHP=system`. Restart");
}

static void mysql_needs_pages_for_every_chunk_of_every_mapping(void **state)
{
    struct world *world = *state;
    set(world, "meminfo/Hugepagesize", "2097152");
    set(world, SETTING_POOLS "hugepages-2048kB/nr_hugepages", "0");
    world->process.executable = "/usr/sbin/mysqld";
    // 64 chunks, each of which takes 66 pages, in four mappings.
    for (uint64_t i = 4; i--;) {
        world->mapping.start = START + i * 4 * GIB;
        world->mapping.end = world->mapping.start + UINT64_C(16) * 137207808;
        snapshot(world, "");
    }
    assert_fix_has(world, "vm.nr_hugepages=4253`"); // 4,224 at the least
}

static void swapped_memory_is_told_to_stay_out_of_swap(void **state)
{
    struct world *world = *state;
    set(world, SETTING_THP "enabled", "always");
    world->mapping.swapped = 4096;
    assert_fix_has(world, "a restart while huge pages are free");
    world->mapping.swapped = 64 * MIB;
    assert_fix_has(world, "memory.swap.max");
}

static void node_gets_its_option_for_code_only_while_it_has_one(void **state)
{
    struct world *world = *state;
    world->snapshots.is_of_code = true;
    world->process.executable = world->mapping.name = "/usr/bin/node";
    world->mapping.backing = BACKING_FILE;
    world->mapping.text_support = TEXT_REFUSED;
    assert_fix_has(world, "`--use-largepages=on`");
    world->process.runtimes = NODE_KEEPS_TEXT;
    assert_fix_has(world, "1. Copy the file to a tmpfs");
}

static void a_process_that_confines_huge_pages_to_advice_is_told_so(void **state)
{
    struct world *world = *state;
    set(world, SETTING_THP "enabled", "always");
    world->process.runtimes = "libc.so.6";
    world->mapping.eligible = optional_of(0);
    assert_fix_has(world, "1. Find who sets PR_THP_DISABLE_EXCEPT_ADVISED");
    assert_fix_has(world, "2. Restart it: ");
}

static void a_mount_point_cannot_add_to_a_command(void **state)
{
    struct world *world = *state;
    set(world, SETTING_THP "shmem_enabled", "never");
    world->mapping.backing = BACKING_SHMEM;
    world->mapping.mount_point = "/mnt/it's; here";
    world->mapping.mount_policy = "never";
    assert_fix_has(world, "huge=within_size '/mnt/it'\\''s; here'`");
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(even_samples_do_not_rank_their_luckiest_blocks),
        TEST(a_warm_stretch_is_found_from_few_samples_a_block),
        TEST(the_budget_goes_to_the_best_and_is_never_exceeded),
        TEST(one_hot_page_gains_nothing_but_does_not_hide_its_block),
        TEST(a_working_set_within_the_tlb_gains_nothing),
        TEST(reported_tlb_misses_outrank_accesses),
        TEST(a_block_that_became_huge_is_not_named),
        TEST(poor_samples_get_no_ranking),
        TEST(the_price_is_the_holes_and_the_ceiling_a_share_of_all_cpu_time),
        TEST(growth_after_the_snapshot_keeps_its_reason_and_has_no_price),
        TEST(huge_pages_missed_by_chance_are_not_cold),
        TEST(cold_memory_has_no_fix_that_undoes_the_advice),
        TEST(a_crumb_of_cold_memory_is_not_worth_the_huge_pages_of_the_rest),
        TEST(missing_samples_never_make_a_cache_or_a_thinly_sampled_mapping_cold),
        TEST(blocks_follow_the_recorded_machine),
        TEST(thousands_of_small_mappings_are_one_unaligned_range),
        TEST(a_few_samples_each_of_many_processes_prove_nothing),
        TEST(postgres_gets_its_pool_and_limits_worked_out),
        TEST(the_fix_follows_the_runtime),
        TEST(swapped_memory_is_told_to_stay_out_of_swap),
        TEST(node_gets_its_option_for_code_only_while_it_has_one),
        TEST(the_fix_has_the_form_of_the_deployment),
        TEST(a_unit_gets_its_own_switch_only_where_systemd_has_it),
        TEST(mysql_needs_pages_for_every_chunk_of_every_mapping),
        TEST(many_accesses_without_an_address_rule_out_nothing_to_gain),
        TEST(huge_pages_that_samples_without_an_address_may_have_hit_are_not_cold),
        TEST(a_small_mapping_with_its_own_fix_does_not_ride_on_a_hot_one),
        TEST(the_answer_has_five_parts_in_order),
        TEST(the_answer_keeps_to_its_lines_whatever_is_in_the_way),
        TEST(the_watcher_is_offered_where_no_cheap_setting_exists),
        TEST(a_hot_share_is_a_floor_where_much_is_unplaced),
        TEST(a_withheld_verdict_still_says_that_a_fix_took),
        TEST(the_ceiling_owns_up_to_accesses_without_an_address),
        TEST(memory_totals_are_not_passed_off_as_whole_without_every_snapshot),
        TEST(a_restart_fix_is_priced_for_the_whole_mapping),
        TEST(the_fix_for_eligible_memory_keeps_to_the_budget),
        TEST(a_process_is_not_told_both_to_take_huge_pages_and_to_refuse_them),
        TEST(base_pages_of_another_process_are_not_the_ends_of_a_shared_object),
        TEST(a_process_that_confines_huge_pages_to_advice_is_told_so),
        TEST(a_mount_point_cannot_add_to_a_command),
        TEST(small_mappings_get_the_reasons_of_any_that_a_snapshot_describes),
        TEST(scattered_small_mappings_count_for_their_own_size),
        TEST(memory_that_is_only_read_counts_by_the_pages_touched),
        TEST(each_kind_of_event_has_its_own_threshold),
        TEST(a_starved_event_is_not_an_idle_target),
        TEST(unsampled_time_is_no_share_of_no_accesses),
        TEST(claimed_shares_hold_on_the_next_recording),
        TEST(claimed_shares_are_unbiased_at_any_number_of_samples),
        TEST(scattered_hot_blocks_are_found_from_a_few_samples_each),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
