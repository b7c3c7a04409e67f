// The heat map's bounds, and the size of the page that is made from it.
#include "pagesnoop/base/file.h"
#include "pagesnoop/output/html_report.h"
#include "pagesnoop/query/collector.h"
#include "support/toy_stream.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

struct fixture {
    struct collector collector;
    struct view *views[HTML_TABLE_COUNT];
    struct publisher publisher;
    struct html_report report;
};

static void fixture_init(struct fixture *fixture, size_t cell_limit)
{
    collector_init(&fixture->collector, NULL);
    for (size_t i = 0; i < HTML_TABLE_COUNT; i++)
        fixture->views[i] =
            collector_add_view(&fixture->collector, &(struct view_spec){.keys = html_table_keys[i],
                                                                        .split_sizes = true});
    toy_begin(&fixture->publisher, &fixture->collector.sink);
    static const struct stack_profile no_stacks;
    fixture->report = (struct html_report){
        .catalog = &fixture->collector.catalog, .row_limit = SIZE_MAX, .stacks = &no_stacks};
    heatmap_init(&fixture->report.heatmap, 0, cell_limit);
}

static void fixture_deinit(struct fixture *fixture)
{
    for (size_t i = 0; i < HTML_TABLE_COUNT; i++)
        view_result_deinit(&fixture->report.results[i]);
    heatmap_deinit(&fixture->report.heatmap);
    publisher_deinit(&fixture->publisher);
    collector_deinit(&fixture->collector);
}

static void add(struct fixture *fixture, struct sample sample)
{
    publish_sample(&fixture->publisher, &sample);
    heatmap_add(&fixture->report.heatmap, &fixture->collector.catalog, &sample);
}

static char *write_page(struct fixture *fixture)
{
    publish_advance(&fixture->publisher, 0);
    for (size_t i = 0; i < ARRAY_SIZE(fixture->views); i++)
        view_finish(fixture->views[i], &fixture->report.results[i]);
    AUTO_FCLOSE FILE *file = tmpfile();
    html_report_write(file, &fixture->report);
    rewind(file);
    return file_read_fd(fileno(file), NULL);
}

static uint64_t samples_in(const struct heatmap *heatmap, enum heat_band_kind kind)
{
    uint64_t samples = 0;
    for (size_t i = 0; i < heatmap->cells.count; i++)
        if (heatmap->bands.items[heatmap->cells.items[i].band].kind == kind)
            samples += heatmap->cells.items[i].samples;
    return samples;
}

static bool cell_holds(const struct heatmap *heatmap, const struct heat_cell *cell,
                       const struct sample *sample)
{
    const struct heat_band *band = &heatmap->bands.items[cell->band];
    return band->mapping == sample->mapping && cell->row == sample->address >> band->shift &&
           cell->column == sample->time / heatmap->column_time &&
           cell->page_shift == sample->page_shift;
}

static void coarse_cells_hold_exactly_the_samples_that_lie_in_them(void **state)
{
    AUTO(fixture_deinit) struct fixture fixture;
    fixture_init(&fixture, 1000);
    struct sample wide = toy_process(&fixture.publisher, "/", 1, "wide");
    struct sample narrow = toy_process(&fixture.publisher, "/", 2, "narrow");
    static struct sample samples[20000];
    for (uint64_t i = 0; i < ARRAY_SIZE(samples); i++) {
        samples[i] = i % 100 ? wide : narrow;
        samples[i].time = i * 1000;
        samples[i].address += hash_u64(i) % (i % 100 ? GIB : 8 * KIB);
        samples[i].page_shift = i % 7 ? 12 : 21;
        add(&fixture, samples[i]);
        assert_true(fixture.report.heatmap.cells.count <= 1000);
    }
    struct heatmap *heatmap = &fixture.report.heatmap;
    heatmap_finish(heatmap, 10, 1000);
    assert_int_equal(samples_in(heatmap, HEAT_MAPPING), ARRAY_SIZE(samples));
    VECTOR_FOR_EACH(cell, &heatmap->cells) {
        uint64_t expected = 0;
        for (size_t i = 0; i < ARRAY_SIZE(samples); i++)
            expected += cell_holds(heatmap, cell, &samples[i]);
        assert_int_equal(cell->samples, expected);
    }
    VECTOR_FOR_EACH(band, &heatmap->bands)
        if (band->mapping == narrow.mapping)
            assert_int_equal(band->shift, 12);
}

static void a_shared_object_is_one_band_at_the_lowest_pids_addresses(void **state)
{
    AUTO(fixture_deinit) struct fixture fixture;
    fixture_init(&fixture, 1000);
    publish_fact(&fixture.publisher, FACT_SHARED, &(struct shared){.inode = 5});
    for (uint64_t pid = 9; pid >= 7; pid--) {
        struct sample sample = toy_process(&fixture.publisher, "/", pid, "worker");
        struct mapping segment = {.start = pid * GIB, .end = pid * GIB + MIB, .shared = 1};
        sample = toy_mapping(&fixture.publisher, sample, segment);
        sample.address += 8 * KIB;
        add(&fixture, sample);
    }
    const struct heatmap *heatmap = &fixture.report.heatmap;
    assert_int_equal(heatmap->cells.count, 1);
    const struct heat_cell *cell = heatmap->cells.items;
    const struct heat_band *band = &heatmap->bands.items[cell->band];
    assert_int_equal(cell->samples, 3);
    assert_int_equal(band->pid, 7);
    assert_int_equal(band->bias + (cell->row << band->shift), 7 * GIB + 8 * KIB);
}

static void cold_bands_are_folded_together(void **state)
{
    AUTO(fixture_deinit) struct fixture fixture;
    fixture_init(&fixture, 1000);
    struct sample hot = toy_process(&fixture.publisher, "/", 1, "hot");
    for (uint64_t pid = 2; pid <= 5001; pid++) {
        add(&fixture, toy_process(&fixture.publisher, "/", pid, "cold"));
        add(&fixture, hot);
    }
    heatmap_finish(&fixture.report.heatmap, 1, 1000);
    assert_int_equal(fixture.report.heatmap.cells.count, 2);
    assert_int_equal(samples_in(&fixture.report.heatmap, HEAT_MAPPING), 5000);
    assert_int_equal(samples_in(&fixture.report.heatmap, HEAT_REST), 5000);
}

// Many events, long names that grow when escaped, and addresses and times all over their range.
static void the_page_stays_under_5_mb_and_names_stay_data(void **state)
{
    AUTO(fixture_deinit) struct fixture fixture;
    fixture_init(&fixture, HTML_HEAT_CELLS);
    char name[2000];
    for (size_t i = 0; i < sizeof(name); i++)
        name[i] = "</script><!--\x1b\xff"[i % 15];
    name[sizeof(name) - 1] = '\0';
    for (int i = 0; i < 30; i++) {
        publish_fact(&fixture.publisher, FACT_EVENT, &(struct event){.name = name});
        publish_warning(&fixture.publisher, "%d%s", i, name);
    }
    for (uint64_t pid = 1; pid <= 2000; pid++) {
        struct sample sample = toy_process(&fixture.publisher, "/", pid, name);
        sample = toy_mapping(&fixture.publisher, sample,
                             (struct mapping){.end = UINT64_MAX, .name = name});
        AUTO_FREE char *variable = xasprintf("%d%s", (int)pid, name);
        publish_fact(&fixture.publisher, FACT_SYMBOL, &(struct symbol){.name = variable});
        sample.variable = pid;
        sample.event = 1 + pid % 31;
        for (uint64_t i = pid * 30; i < (pid + 1) * 30; i++) {
            sample.address = hash_u64(i);
            sample.time = hash_u64(~i) >> 11;
            sample.period = hash_u64(i + 1) >> i % 64;
            sample.page_shift = i % 64;
            add(&fixture, sample);
        }
    }
    AUTO_FREE char *page = write_page(&fixture);
    assert_in_range(strlen(page), 1000000, 5000000);
    assert_null(strstr(page, "<!--"));
    assert_null(strpbrk(page, "\x1b\xff"));
    const char *first_end = strstr(page, "</script>");
    assert_string_equal(strstr(first_end + 1, "</script>"), "</script>\n</body>\n</html>\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(coarse_cells_hold_exactly_the_samples_that_lie_in_them),
        cmocka_unit_test(a_shared_object_is_one_band_at_the_lowest_pids_addresses),
        cmocka_unit_test(cold_bands_are_folded_together),
        cmocka_unit_test(the_page_stays_under_5_mb_and_names_stay_data),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
