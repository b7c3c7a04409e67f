// diff's verdicts on seeded synthetic streams.
#include "pagesnoop/base/statistics.h"
#include "pagesnoop/diff/diff.h"
#include "pagesnoop/model/publisher.h"

#include <math.h>
#include <setjmp.h>
#include <string.h>

#include <cmocka.h>

enum {
    MOST_ROWS = 64
};

// Samples fall on `rows` mappings, evenly but for the first.
struct recipe {
    uint64_t seed;
    unsigned rows;
    double first_share;
    unsigned samples;
    unsigned burst;     // the mean number of successive samples on one mapping
    uint64_t gap;       // microseconds between samples
    const char *event;  // NULL for cpu-clock
    bool first_is_huge; // the others never are
};

static double next_random(uint64_t *seed)
{
    return (double)(hash_u64(++*seed) >> 11) / (double)(UINT64_C(1) << 53);
}

static void describe_target(struct publisher *publisher, const struct recipe *recipe)
{
    publish_fact(
        publisher, FACT_HEADER,
        &(struct header){.base_page_size = 4 * KIB, .pmd_size = 2 * MIB, .source = "timer"});
    publish_fact(publisher, FACT_EVENT,
                 &(struct event){.name = recipe->event ? recipe->event : "cpu-clock",
                                 .meaning = MEANING_CPU_TIME});
    publish_fact(publisher, FACT_PROCESS, &(struct process){.pid = recipe->seed + 1});
    publish_fact(publisher, FACT_THREAD, &(struct thread){.process = 1, .tid = recipe->seed + 1});
    for (uint64_t row = 0; row < recipe->rows; row++) {
        AUTO_FREE char *name = xasprintf("[anon:%02u]", (unsigned)row);
        uint64_t start = (recipe->seed * MOST_ROWS + row + 1) * GIB;
        publish_fact(publisher, FACT_MAPPING,
                     &(struct mapping){.process = 1,
                                       .start = start,
                                       .end = start + GIB,
                                       .name = name,
                                       .backing = BACKING_ANON});
    }
}

static void stream(const struct recipe *recipe, struct sink *sink)
{
    struct publisher publisher;
    publisher_init(&publisher, sink);
    describe_target(&publisher, recipe);
    uint64_t seed = recipe->seed << 32, row = 0;
    for (uint64_t i = 0; i < recipe->samples; i++) {
        if (!i || next_random(&seed) * recipe->burst < 1)
            row = next_random(&seed) < recipe->first_share
                      ? 0
                      : 1 + (uint64_t)(next_random(&seed) * (recipe->rows - 1));
        bool huge = !row && recipe->first_is_huge;
        struct sample sample = {.time = i * recipe->gap,
                                .event = 1,
                                .period = 1000,
                                .thread = 1,
                                .address = (recipe->seed * MOST_ROWS + row + 1) * GIB,
                                .accuracy = ACCURACY_DECODED,
                                .mapping = row + 1,
                                .page_shift = huge ? 21 : 12,
                                .page_kind = huge ? PAGE_KIND_THP : PAGE_KIND_BASE};
        publish_sample(&publisher, &sample);
        if (i % 500 == 0)
            publish_advance(&publisher, sample.time * 1000);
    }
    publish_advance(&publisher, recipe->samples * recipe->gap * 1000);
    assert_null(publisher.error);
    publisher_deinit(&publisher);
}

struct outcome {
    size_t rows, judged, significant;
    enum diff_doubt doubt;
    bool first_row_leads;
    struct cell before, after, change, huge_before, huge_after, verdict; // of the leading row
};

static struct outcome compare(struct recipe before, struct recipe after)
{
    struct view_spec spec = {.keys = {{KEY_MAPPING}, 1}};
    struct diff_side sides[2];
    for (size_t i = 0; i < 2; i++) {
        diff_side_init(&sides[i], &spec);
        stream(i ? &after : &before, &sides[i].collector.sink);
        diff_side_finish(&sides[i]);
    }
    struct diff diff;
    diff_init(&diff, &spec, &sides[0], &sides[1]);
    assert_int_equal(diff.table.columns.count, 7);
    const struct cell *row = table_row(&diff.table, 0);
    struct outcome outcome = {diff.table.row_count,
                              diff.judged,
                              diff.significant,
                              diff.doubt,
                              !strcmp(row[0].text, "[anon:00]"),
                              row[1],
                              row[2],
                              row[3],
                              row[4],
                              row[5],
                              row[6]};
    diff_deinit(&diff);
    diff_side_deinit(&sides[0]);
    diff_side_deinit(&sides[1]);
    return outcome;
}

static const struct recipe usual = {
    .rows = 8, .first_share = 0.4, .samples = 5000, .burst = 1, .gap = 1000};

static unsigned false_alarms(struct recipe recipe, unsigned trials)
{
    unsigned alarms = 0;
    for (uint64_t trial = 0; trial < trials; trial++) {
        struct recipe before = recipe, after = recipe;
        before.seed = 2 * trial;
        after.seed = 2 * trial + 1;
        struct outcome outcome = compare(before, after);
        assert_int_equal(outcome.judged, outcome.rows);
        alarms += outcome.significant > 0;
    }
    return alarms;
}

static void one_distribution_shows_nothing_significant(void **state)
{
    assert_int_equal(false_alarms(usual, 20), 0);
}

// In runs of 50, a test that took samples for independent would cry wolf nearly every time.
static void false_alarms_are_rare_with_correlated_samples_and_many_rows(void **state)
{
    struct recipe recipe = usual;
    recipe.burst = 50;
    assert_in_range(false_alarms(recipe, 200), 0, 2);
    recipe.rows = MOST_ROWS;
    recipe.burst = 10;
    recipe.samples = 2000;
    assert_in_range(false_alarms(recipe, 200), 0, 2);
}

static void a_real_change_is_found_across_pids_addresses_and_lengths(void **state)
{
    struct recipe after = usual;
    after.seed = 1;
    after.first_share = 0.5;
    after.first_is_huge = true;
    after.gap = 3600000; // five hours
    struct outcome outcome = compare(usual, after);
    assert_int_equal(outcome.rows, usual.rows);
    assert_true(outcome.first_row_leads);
    assert_float_equal(outcome.before.real, 40, 2);
    assert_float_equal(outcome.after.real, 50, 2);
    assert_float_equal(outcome.change.real, (outcome.after.real - outcome.before.real), 1e-4);
    assert_true(outcome.huge_before.known && outcome.huge_before.real == 0);
    assert_float_equal(outcome.huge_after.real, 100, 1e-6);
    assert_true(outcome.verdict.known && outcome.verdict.number);
}

static void a_sure_change_under_two_points_is_not_significant(void **state)
{
    struct recipe before = usual;
    before.samples = 400000;
    struct recipe after = before;
    after.seed = 1;
    after.first_share = 0.415;
    struct outcome outcome = compare(before, after);
    assert_float_equal(outcome.change.real, 1.5, 0.3);
    assert_int_equal(outcome.significant, 0);
    after.first_share = 0.425;
    assert_int_equal(compare(before, after).significant, 1);
}

static void a_row_that_one_side_lacks_has_a_share_of_0_and_no_huge_share(void **state)
{
    struct recipe after = usual;
    after.first_share = 0;
    struct outcome outcome = compare(usual, after);
    assert_true(outcome.first_row_leads);
    assert_true(outcome.after.known && outcome.after.real == 0);
    assert_false(outcome.huge_after.known);
    assert_true(outcome.verdict.number);
}

static void assert_not_judged(struct recipe after, enum diff_doubt doubt)
{
    after.first_share = 1;
    struct outcome outcome = compare(usual, after);
    assert_int_equal(outcome.doubt, doubt);
    assert_int_equal(outcome.judged, 0);
    assert_false(outcome.verdict.known);
    assert_int_equal(outcome.after.known, after.samples > 0);
}

static void too_little_or_unlike_snapshot_index_is_not_judged(void **state)
{
    struct recipe few = usual, none = usual, instant = usual, unlike = usual;
    few.samples = FEWEST_SAMPLES - 1;
    assert_not_judged(few, DOUBT_TOO_FEW_SAMPLES);
    none.samples = 0;
    assert_not_judged(none, DOUBT_TOO_FEW_SAMPLES);
    instant.gap = 1;
    assert_not_judged(instant, DOUBT_TOO_FEW_SAMPLES);
    unlike.event = "loads";
    assert_not_judged(unlike, DOUBT_UNLIKE_EVENTS);
}

static void students_distribution_has_its_tabulated_tails(void **state)
{
    assert_float_equal(student_tail(12.706, 1), 0.05, 1e-5);
    assert_float_equal(student_tail(4.303, 2), 0.05, 1e-4);
    assert_float_equal(student_tail(-3.499, 7), 0.01, 1e-5);
    assert_float_equal(student_tail(3.646, 30), 0.001, 1e-6);
    assert_float_equal(student_tail(0, 9), 1, 1e-9);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_distribution_shows_nothing_significant),
        cmocka_unit_test(false_alarms_are_rare_with_correlated_samples_and_many_rows),
        cmocka_unit_test(a_real_change_is_found_across_pids_addresses_and_lengths),
        cmocka_unit_test(a_sure_change_under_two_points_is_not_significant),
        cmocka_unit_test(a_row_that_one_side_lacks_has_a_share_of_0_and_no_huge_share),
        cmocka_unit_test(too_little_or_unlike_snapshot_index_is_not_judged),
        cmocka_unit_test(students_distribution_has_its_tabulated_tails),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
