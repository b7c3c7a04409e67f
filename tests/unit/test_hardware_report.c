// IBS and PEBS from end to end: planned events, records through a ring, and the report's CSV.
#include "support/fake_kernel.h"
#include "support/perf_file.h"
#include "support/refusal.h"

#include "pagesnoop/output/printer.h"
#include "pagesnoop/perf/ring.h"
#include "pagesnoop/pipeline/pipeline.h"
#include "pagesnoop/query/collector.h"

#define ANON UINT64_C(0x7f0000000000)
#define HUGETLB UINT64_C(0x7e0000000000)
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
    put_mmap(&record, &sideband.attr, stamp_of(rig, SIDEBAND_ID), HUGETLB, GIB,
             "/anon_hugepage (deleted)");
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

static void write_ibs_mix(struct rig *rig)
{
    const uint64_t cached_load = 0x60001;
    const uint64_t cached_store = 0x60002;
    const uint64_t walked_load_from_ram = UINT64_C(0x28012c0016008d); // 300 cycles
    write_ops(rig, 50, walked_load_from_ram,
              (struct sample_fields){.address = ANON, .page_size = 4 * KIB});
    write_ops(rig, 30, cached_load,
              (struct sample_fields){.address = ANON + 2 * MIB, .page_size = 2 * MIB});
    write_ops(rig, 20, cached_store, (struct sample_fields){.address = HUGETLB, .page_size = GIB});
    write_ops(rig, 200, 0, (struct sample_fields){.address = ANON});
    write_ops(rig, 60, cached_load,
              (struct sample_fields){.kernel = true, .address = KERNEL, .page_size = GIB});
    write_ops(rig, 40, cached_load, (struct sample_fields){.address = KERNEL, .page_size = GIB});
}

static const struct fake_kernel zen4 = {.machine = "zen4", .generation = LINUX_6_12};

static void ibs_reports_user_accesses_and_counts_other_ops(void **state)
{
    struct rig rig;
    rig_init(&rig, zen4, (struct sampling_options){0}, "page-size,page-kind,op,level,tlb");
    write_ibs_mix(&rig);
    expect_report(&rig, 300,
                  "4096,base,load,ram,miss,50,50.0,1,0.0,50,300.0,100.0\n"
                  "2097152,thp,load,l1,hit,30,30.0,1,100.0,0,,0.0\n"
                  "1073741824,hugetlb,store,l1,hit,20,20.0,1,100.0,0,,0.0\n");
}

static void ibs_keeps_the_kernel_when_asked(void **state)
{
    struct rig rig;
    rig_init(&rig, zen4, (struct sampling_options){.kernel = true, .ops = OPS_LOAD}, "page-kind");
    write_ibs_mix(&rig);
    expect_report(&rig, 180,
                  "other,100,55.5556,1,,0,,0.0\n"
                  "base,50,27.7778,1,0.0,50,300.0,100.0\n"
                  "thp,30,16.6667,1,100.0,0,,0.0\n");
}

static void ibs_filters_in_software(void **state)
{
    const struct sampling_options filters[] = {{.tlb_misses = true}, {.min_latency = 300}};
    struct rig rig;
    for (size_t i = 0; i < ARRAY_SIZE(filters); i++) {
        rig_init(&rig, zen4, filters[i], "event");
        write_ibs_mix(&rig);
        expect_report(&rig, 50, "ibs-op,50,100.0,1,0.0,50,300.0,100.0\n");
    }
    rig_init(&rig, zen4, (struct sampling_options){.min_latency = 301}, "event");
    write_ibs_mix(&rig);
    expect_report(&rig, 0, "");
}

#define SOURCE(...) ((union perf_mem_data_src){__VA_ARGS__}.val)

static void pebs_joins_hybrid_cores_and_keeps_stores_apart(void **state)
{
    struct rig rig;
    rig_init(&rig, (struct fake_kernel){.machine = "alder-lake", .generation = LINUX_6_12},
             (struct sampling_options){.ops = OPS_BOTH}, "level,tlb");
    struct sample_fields load = {
        .address = ANON,
        .page_size = 4 * KIB,
        .weight = 100,
        .data_source = SOURCE(.mem_op = 2, .mem_lvl = 0x42, .mem_lvl_num = 3, .mem_dtlb = 0x14)};
    write_samples(&rig, 0, 10, load);
    load.weight = 200;
    write_samples(&rig, 2, 10, load);
    load.data_source =
        SOURCE(.mem_op = 2, .mem_lvl = 0x102, .mem_lvl_num = 13, .mem_remote = 1, .mem_dtlb = 0x1a);
    load.period = 6000;
    write_samples(&rig, 0, 10, load);
    // A store that missed L1, with nothing known of the TLB or the page.
    write_samples(
        &rig, 1, 5,
        (struct sample_fields){.address = ANON + 4096,
                               .data_source = SOURCE(.mem_op = 4, .mem_lvl = 0xc, .mem_dtlb = 1)});
    expect_report(&rig, 35,
                  "l3,miss,loads,20,25.0,1,0.0,20,150.0,100.0\n"
                  "remote-ram,hit,loads,10,75.0,1,0.0,0,200.0,0.0\n"
                  ",,stores,5,100.0,,,,,\n");
}

static void pebs_tlb_events_are_misses_by_definition(void **state)
{
    struct rig rig;
    rig_init(&rig, (struct fake_kernel){.machine = "sierra-forest", .generation = LINUX_6_12},
             (struct sampling_options){.tlb_misses = true}, "op,level,tlb");
    write_samples(
        &rig, 0, 8,
        (struct sample_fields){
            .address = ANON, .page_size = 4 * KIB, .weight = 99, .data_source = 0x1e05080021});
    write_samples(&rig, 0, 2, (struct sample_fields){0});
    expect_report(&rig, 10, "load,,miss,8,100.0,1,0.0,8,,100.0\n");
}

static void ibs_filters_keep_a_read_modify_write(void **state)
{
    const uint64_t slow_update = 3 | 1 << 7 | 1 << 17 | 1 << 18 | 1 << 20 | UINT64_C(400) << 32;
    const struct sampling_options filters[] = {
        {.ops = OPS_LOAD}, {.min_latency = 300}, {.ops = OPS_STORE}};
    for (size_t i = 0; i < ARRAY_SIZE(filters); i++) {
        struct rig rig;
        rig_init(&rig, zen4, filters[i], "op");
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ibs_filters_keep_a_read_modify_write),
        cmocka_unit_test(latency_and_misses_are_weighted_by_period),
        cmocka_unit_test(a_walker_hit_is_a_hit_and_remote_ram_is_ram),
        cmocka_unit_test(ibs_reports_user_accesses_and_counts_other_ops),
        cmocka_unit_test(ibs_keeps_the_kernel_when_asked),
        cmocka_unit_test(ibs_filters_in_software),
        cmocka_unit_test(pebs_joins_hybrid_cores_and_keeps_stores_apart),
        cmocka_unit_test(pebs_tlb_events_are_misses_by_definition),
    };
    return cmocka_run_group_tests(tests, NULL, fake_kernel_remove);
}
