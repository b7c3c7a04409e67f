// Records that the modelled PMU does not write, from a ring to the report's CSV.
#include "support/fake_kernel.h"
#include "support/perf_file.h"
#include "support/refusal.h"

#include "pagesnoop/output/printer.h"
#include "pagesnoop/perf/ring.h"
#include "pagesnoop/pipeline/pipeline.h"
#include "pagesnoop/query/collector.h"

#define ANON UINT64_C(0x7f0000000000)
#define KERNEL UINT64_C(0xffff888000000000)

enum {
    SIDEBAND_ID = 100,
    RING_SIZE = 512, // a few records, so that many of them wrap
};

struct rig {
    struct sampling_plan plan;
    struct header header;
    struct collector collector;
    struct view *view;
    struct publisher publisher;
    struct pipeline *pipeline;
    struct ring ring;
    uint64_t time;
};

static void drain(struct rig *rig)
{
    AUTO_BUFFER struct buffer records = {0};
    ring_drain(&rig->ring, &records);
    assert_succeeds(pipeline_push(rig->pipeline, records.bytes, records.size));
}

static void write_record(struct rig *rig, struct buffer *record)
{
    while (!ring_memory_write(rig->ring.control, record->bytes, record->size))
        drain(rig);
    record->size = 0;
}

static struct stamp stamp_of(struct rig *rig, uint64_t id)
{
    return (struct stamp){.id = id, .time = rig->time += 1000, .pid = 42};
}

static void announce_process(struct rig *rig)
{
    struct pipeline_event sideband = {0};
    perf_attr_init_sideband(&sideband.attr, SCOPE_TASK);
    pipeline_add_id(rig->pipeline, SIDEBAND_ID, pipeline_add_event(rig->pipeline, &sideband));
    AUTO_BUFFER struct buffer record = {0};
    put_comm(&record, &sideband.attr, stamp_of(rig, SIDEBAND_ID), "subject");
    put_mmap(&record, &sideband.attr, stamp_of(rig, SIDEBAND_ID), ANON, GIB, "//anon");
    write_record(rig, &record);
}

static void rig_init(struct rig *rig, struct fake_kernel kernel, struct sampling_options options,
                     const char *keys)
{
    *rig = (struct rig){
        .header = {.base_page_size = 4 * KIB, .pmd_size = 2 * MIB, .cacheline_size = 64}};
    fake_kernel_install(kernel);
    assert_succeeds(sampling_plan_init(&rig->plan, &options, SCOPE_TASK));
    struct view_spec spec = {.sort = "samples"};
    assert_succeeds(key_list_parse(keys, &spec.keys));
    collector_init(&rig->collector, NULL);
    rig->view = collector_add_view(&rig->collector, &spec);
    publisher_init(&rig->publisher, &rig->collector.sink);
    rig->header.source = rig->plan.source->name;
    publish_fact(&rig->publisher, FACT_HEADER, &rig->header);
    static struct inspector unknown;
    rig->pipeline = pipeline_create(&(struct pipeline_options){
        .publisher = &rig->publisher, .header = &rig->header, .inspector = &unknown});
    for (size_t i = 0; i < rig->plan.event_count; i++) {
        const struct planned_event *planned = &rig->plan.events[i];
        struct pipeline_event event = {planned->attr, rig->plan.source,
                                       .description = planned->description};
        pipeline_add_id(rig->pipeline, i + 1, pipeline_add_event(rig->pipeline, &event));
    }
    ring_over(&rig->ring, ring_memory_create(RING_SIZE));
    announce_process(rig);
}

static void write_samples(struct rig *rig, size_t event, size_t count, struct sample_fields fields)
{
    AUTO_BUFFER struct buffer record = {0};
    fields.period = fields.period ?: 1000;
    while (count--) {
        fields.stamp = stamp_of(rig, event + 1);
        put_sample(&record, &rig->plan.events[event].attr, &fields);
        write_record(rig, &record);
    }
}

// Checks the rows, and how many samples were kept in all. That ends the rig.
static void expect_report(struct rig *rig, uint64_t samples, const char *rows)
{
    drain(rig);
    publish_advance(&rig->publisher, pipeline_finish(rig->pipeline));
    assert_int_equal(rig->publisher.samples, samples);
    struct view_result result;
    view_finish(rig->view, &result);
    AUTO_FREE char *csv = NULL;
    size_t size = 0;
    struct printer printer = {.file = open_memstream(&csv, &size), .format = FORMAT_CSV};
    print_table(&printer, &result.table);
    assert_int_equal(fclose(printer.file), 0);
    assert_mentions(
        csv, ",samples,percent,pages,huge_percent,tlb_misses,mean_latency,tlb_miss_percent\n");
    assert_string_equal(strchr(csv, '\n') + 1, rows);

    view_result_deinit(&result);
    free(rig->ring.control);
    pipeline_destroy(rig->pipeline);
    publisher_deinit(&rig->publisher);
    collector_deinit(&rig->collector);
    sampling_plan_deinit(&rig->plan);
}

static void write_ops(struct rig *rig, size_t count, uint64_t data3, struct sample_fields fields)
{
    struct ibs_raw raw = {.capabilities = 0xbff,
                          .ip = 0x400000,
                          .data2 = 3,
                          .data3 = data3,
                          .address = fields.address};
    fields.raw = &raw;
    fields.raw_size = sizeof(raw);
    fields.address = 0; // as old kernels leave it
    write_samples(rig, 0, count, fields);
}

static const struct fake_kernel zen2 = {.machine = "zen2", .generation = LINUX_6_12};

#define SOURCE(...) ((union perf_mem_data_src){__VA_ARGS__}.val)

static void ibs_filters_keep_a_read_modify_write(void **state)
{
    const uint64_t slow_update = 3 | 1 << 7 | 1 << 17 | 1 << 18 | 1 << 20 | UINT64_C(400) << 32;
    const struct sampling_options filters[] = {
        {.ops = OPS_LOAD}, {.min_latency = 300}, {.ops = OPS_STORE}};
    for (size_t i = 0; i < ARRAY_SIZE(filters); i++) {
        struct rig rig;
        rig_init(&rig, zen2, filters[i], "op");
        write_ops(&rig, 5, slow_update,
                  (struct sample_fields){.address = ANON, .page_size = 4 * KIB});
        expect_report(&rig, 5, "store,5,100.0,1,0.0,0,400.0,0.0\n");
    }
}

static const struct fake_kernel sapphire_rapids = {.machine = "sapphire-rapids",
                                                   .generation = LINUX_6_12};

static struct sample_fields load_with(uint64_t period, uint64_t latency, uint64_t source)
{
    return (struct sample_fields){.address = ANON,
                                  .page_size = 4 * KIB,
                                  .period = period,
                                  .weight = latency,
                                  .data_source = source};
}

static void latency_and_misses_are_weighted_by_period(void **state)
{
    const uint64_t hit = SOURCE(.mem_op = 2, .mem_dtlb = 0x1a),
                   miss = SOURCE(.mem_op = 2, .mem_dtlb = 0x14);
    struct rig rig;
    rig_init(&rig, sapphire_rapids, (struct sampling_options){0}, "op");
    write_samples(&rig, 0, 20, load_with(3000000, 40, hit));
    write_samples(&rig, 0, 16, load_with(100000, 400, hit));
    write_samples(&rig, 0, 4, load_with(100000, 400, miss));
    expect_report(&rig, 40, "load,40,100.0,1,0.0,4,51.6129,0.64516\n");
}

static void a_walker_hit_is_a_hit_and_remote_ram_is_ram(void **state)
{
    struct rig rig;
    rig_init(&rig, sapphire_rapids, (struct sampling_options){0}, "level,tlb");
    write_samples(&rig, 0, 1,
                  load_with(1, 90,
                            SOURCE(.mem_op = 2, .mem_lvl = 0x102, .mem_lvl_num = 3, .mem_remote = 1,
                                   .mem_dtlb = 0x22)));
    expect_report(&rig, 1, "remote-ram,hit,1,100.0,1,0.0,0,90.0,0.0\n");
}

static void a_user_op_on_kernel_data_is_the_kernels(void **state)
{
    const uint64_t cached_load = 0x60001;
    struct rig rig;
    rig_init(&rig, zen2, (struct sampling_options){0}, "op");
    write_ops(&rig, 5, cached_load, (struct sample_fields){.address = KERNEL, .page_size = GIB});
    expect_report(&rig, 0, "");
}

static void a_load_that_only_tells_what_it_missed_has_that_level(void **state)
{
    struct rig rig;
    rig_init(&rig, sapphire_rapids, (struct sampling_options){0}, "level");
    // As kernels old and new report the source 0 of Sandy Bridge to Broadwell.
    write_samples(&rig, 0, 1, load_with(1, 90, SOURCE(.mem_op = 2, .mem_lvl = 0x44)));
    write_samples(&rig, 0, 1,
                  load_with(1, 90, SOURCE(.mem_op = 2, .mem_lvl = 4, .mem_lvl_num = 3)));
    expect_report(&rig, 2, "l3-miss,2,100.0,1,0.0,,90.0,\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_user_op_on_kernel_data_is_the_kernels),
        cmocka_unit_test(a_load_that_only_tells_what_it_missed_has_that_level),
        cmocka_unit_test(ibs_filters_keep_a_read_modify_write),
        cmocka_unit_test(latency_and_misses_are_weighted_by_period),
        cmocka_unit_test(a_walker_hit_is_a_hit_and_remote_ram_is_ram),
    };
    return cmocka_run_group_tests(tests, NULL, fake_kernel_remove);
}
