// Records built field by field come back the same.
#include "support/check.h"
#include "support/perf_file.h"

#include "pagesnoop/base/map.h"

enum {
    SAMPLE_BITS = 25
};

static const struct stamp stamp = {.id = 11, .time = 12, .pid = 13, .cpu = 14};

static uint64_t if_sampled(const struct perf_event_attr *attr, uint64_t bits, uint64_t value)
{
    return attr->sample_type & bits ? value : 0;
}

static void check_stamp(const struct perf_event_attr *attr, const struct buffer *bytes,
                        const struct perf_record *record)
{
    assert_int_equal(record->id, if_sampled(attr, PERF_SAMPLE_ID | PERF_SAMPLE_IDENTIFIER, 11));
    assert_int_equal(record->time, if_sampled(attr, PERF_SAMPLE_TIME, 12));
    assert_int_equal(record->pid, if_sampled(attr, PERF_SAMPLE_TID, 13));
    assert_int_equal(record->cpu, attr->sample_type & PERF_SAMPLE_CPU ? 14 : PERF_NO_CPU);
    assert_int_equal(perf_record_id(attr, bytes->bytes, bytes->size), record->id);
    assert_int_equal(perf_record_time(attr, bytes->bytes, bytes->size), record->time);
}

static void check_sample(const struct perf_event_attr *attr)
{
    AUTO_BUFFER struct buffer bytes = {0};
    put_sample(
        &bytes, attr,
        &(struct sample_fields){stamp, false, 21, 22, 23, 24, 25, 26, 27, "raw and so.", 12});
    struct perf_record record;
    assert_true(perf_record_parse(attr, bytes.bytes, bytes.size, &record));
    check_stamp(attr, &bytes, &record);
    const struct perf_sample *sample = &record.sample;
    assert_int_equal(sample->ip, if_sampled(attr, PERF_SAMPLE_IP, 21));
    assert_int_equal(sample->address, if_sampled(attr, PERF_SAMPLE_ADDR, 22));
    assert_int_equal(sample->period, attr->sample_type & PERF_SAMPLE_PERIOD ? 23 : 500);
    assert_int_equal(sample->weight, if_sampled(attr, PERF_SAMPLE_WEIGHT_TYPE, 24));
    assert_int_equal(sample->data_source, if_sampled(attr, PERF_SAMPLE_DATA_SRC, 25));
    assert_int_equal(sample->cgroup, if_sampled(attr, PERF_SAMPLE_CGROUP, 26));
    assert_int_equal(sample->data_page_size, if_sampled(attr, PERF_SAMPLE_DATA_PAGE_SIZE, 27));
    assert_int_equal(sample->raw_size, if_sampled(attr, PERF_SAMPLE_RAW, 12));
    if (sample->raw_size)
        assert_string_equal(sample->raw, "raw and so.");
    for (unsigned bit = 0; bit < 66; bit++) {
        uint64_t value = 0;
        bool sampled =
            bit < 64 && if_sampled(attr, PERF_SAMPLE_REGS_USER, attr->sample_regs_user) >> bit & 1;
        assert_int_equal(perf_sample_register(sample, bit, &value), sampled);
        assert_int_equal(value, sampled ? 1000 + bit : 0);
    }

    // Every word is accounted for, so one less is malformed.
    if (bytes.size > 8) {
        bytes.size -= 8;
        end_record(&bytes, 0);
        assert_false(perf_record_parse(attr, bytes.bytes, bytes.size, &record));
    }
}

static struct perf_event_attr attr_for(uint64_t sample_type, uint64_t variety)
{
    if (sample_type & PERF_SAMPLE_WEIGHT)
        sample_type &= ~(uint64_t)PERF_SAMPLE_WEIGHT_STRUCT;
    return (struct perf_event_attr){
        .sample_period = 500,
        .sample_type = sample_type & ((1 << SAMPLE_BITS) - 1),
        .sample_id_all = 1,
        .read_format = variety & 0x1f,
        .branch_sample_type = variety & (PERF_SAMPLE_BRANCH_HW_INDEX | 1 << 19),
        .sample_regs_user = variety & 0x20 ? 0xff0fff : 0,
        .sample_regs_intr = variety & 0x40 ? 0x105 : 0,
        .sample_stack_user = variety & 0x80 ? 32 : 0,
    };
}

static void each_sample_field_alone_and_in_any_company(void **state)
{
    for (uint64_t i = 0; i < 5000; i++) {
        struct perf_event_attr attr =
            attr_for(i < SAMPLE_BITS ? UINT64_C(1) << i : hash_u64(i), hash_u64(~i));
        check_sample(&attr);
    }
}

static void other_records_end_in_any_trailer(void **state)
{
    for (uint64_t i = 0; i < 500; i++) {
        struct perf_event_attr attr = attr_for(hash_u64(i), 0);
        AUTO_BUFFER struct buffer bytes = {0};
        struct perf_record record;
        put_mmap(&bytes, &attr, stamp, 0x7000, 0x3000, "/a/name");
        assert_true(perf_record_parse(&attr, bytes.bytes, bytes.size, &record));
        check_stamp(&attr, &bytes, &record);
        assert_int_equal(record.mmap.start, 0x7000);
        assert_int_equal(record.mmap.length, 0x3000);
        assert_string_equal(record.mmap.name, "/a/name");

        bytes.size = 0;
        put_loss(&bytes, &attr, stamp, i % 2 ? PERF_RECORD_LOST : PERF_RECORD_LOST_SAMPLES, 77);
        assert_true(perf_record_parse(&attr, bytes.bytes, bytes.size, &record));
        assert_int_equal(record.lost, 77);
    }
}

static void a_build_id_replaces_the_inode(void **state)
{
    struct perf_event_attr attr = {0};
    AUTO_BUFFER struct buffer bytes = {0};
    put_mmap(&bytes, &attr, stamp, 0x7000, 0x3000, "/lib");
    bytes.bytes[5] |= PERF_RECORD_MISC_MMAP_BUILD_ID >> 8;
    bytes.bytes[40] = 200; // more than there is room for
    bytes.bytes[44] = 0xab;
    struct perf_record record;
    assert_true(perf_record_parse(&attr, bytes.bytes, bytes.size, &record));
    assert_int_equal(record.mmap.build_id_size, 20);
    assert_int_equal(record.mmap.build_id[0], 0xab);
    assert_int_equal(record.mmap.major, 0);
    assert_string_equal(record.mmap.name, "/lib");
}

static void a_name_may_not_run_into_the_trailer(void **state)
{
    struct perf_event_attr attr = attr_for(PERF_SAMPLE_TIME, 0);
    AUTO_BUFFER struct buffer bytes = {0};
    put_comm(&bytes, &attr, stamp, "1234567");
    struct perf_record record;
    assert_true(perf_record_parse(&attr, bytes.bytes, bytes.size, &record));
    assert_true(record.comm.exec);
    bytes.bytes[16 + 7] = '8';
    assert_false(perf_record_parse(&attr, bytes.bytes, bytes.size, &record));
}

static void a_huge_count_does_not_wrap(void **state)
{
    struct perf_event_attr attr = {.sample_type = PERF_SAMPLE_CALLCHAIN};
    AUTO_BUFFER struct buffer bytes = {0};
    begin_record(&bytes, PERF_RECORD_SAMPLE, 0);
    put_u64(&bytes, UINT64_C(1) << 61);
    end_record(&bytes, 0);
    struct perf_record record;
    assert_false(perf_record_parse(&attr, bytes.bytes, bytes.size, &record));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_sample_field_alone_and_in_any_company),
        cmocka_unit_test(other_records_end_in_any_trailer),
        cmocka_unit_test(a_build_id_replaces_the_inode),
        cmocka_unit_test(a_name_may_not_run_into_the_trailer),
        cmocka_unit_test(a_huge_count_does_not_wrap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
