// The perf.data reader, on files built here: layouts, ordering, naming, damage and limits.
#include "support/kept_stream.h"
#include "support/perf_file.h"
#include "support/refusal.h"

#include "pagesnoop/base/file.h"
#include "pagesnoop/output/report_header.h"
#include "pagesnoop/perf_data/reader.h"

#include <errno.h>
#include <sys/mman.h>

#define FIELDS                                                                      \
    (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | \
     PERF_SAMPLE_ADDR | PERF_SAMPLE_DATA_PAGE_SIZE)
#define REGION UINT64_C(0x7f0000000000)

enum {
    FEATURE_ARCHITECTURE = 6,
    FEATURE_CPU_ID = 9,
};

static const struct perf_event_attr faults = {.type = PERF_TYPE_SOFTWARE,
                                              .config = PERF_COUNT_SW_PAGE_FAULTS_MIN,
                                              .sample_period = 1,
                                              .sample_type = FIELDS,
                                              .read_format = PERF_FORMAT_LOST,
                                              .sample_id_all = 1};

static struct stamp at(uint64_t microseconds)
{
    return (struct stamp){.id = 1, .time = microseconds * 1000, .pid = 42};
}

static void put_fault(struct buffer *out, uint64_t microseconds, uint64_t page_size)
{
    put_sample(out, &faults,
               &(struct sample_fields){.stamp = at(microseconds),
                                       .address = REGION + microseconds,
                                       .page_size = page_size});
}

static struct buffer some_records(size_t count)
{
    struct buffer records = {0};
    put_comm(&records, &faults, at(1), "subject");
    put_mmap(&records, &faults, at(2), REGION, GIB, "//anon");
    for (size_t i = 0; i < count; i++)
        put_fault(&records, 10 + i, i % 2 ? 2 * MIB : 4 * KIB);
    return records;
}

static struct buffer pipe_start(const struct perf_event_attr *attr)
{
    struct buffer file = {0};
    put_pipe_header(&file);
    put_event(&file, attr, 1);
    return file;
}

static struct error *read_bytes(struct kept_stream *stream, const void *bytes, size_t size)
{
    kept_stream_init(stream);
    AUTO_CLOSE int fd = memfd_create("perf.data", MFD_CLOEXEC);
    assert_true(file_write_all(fd, bytes, size));
    assert_int_equal(lseek(fd, 0, SEEK_SET), 0);
    return perf_data_read(0, fd, "perf.data", NULL, 0, &stream->sink);
}

static bool warns(const struct kept_stream *stream, const char *part)
{
    VECTOR_FOR_EACH(warning, &stream->catalog.warnings)
        if (strstr((*warning)->text, part))
            return true;
    return false;
}

static void check_some_records(const struct kept_stream *stream, size_t count)
{
    assert_int_equal(stream->samples.count, count);
    for (size_t i = 0; i < count; i++) {
        const struct sample *sample = &stream->samples.items[i];
        assert_int_equal(sample->address, REGION + 10 + i);
        assert_int_equal(sample->page_kind, i % 2 ? PAGE_KIND_THP : PAGE_KIND_BASE);
    }
}

static void check_file(const struct buffer *file, size_t count)
{
    AUTO_KEPT_STREAM struct kept_stream stream;
    assert_succeeds(read_bytes(&stream, file->bytes, file->size));
    check_some_records(&stream, count);
    assert_true(stream.catalog.complete);
    assert_int_equal(stream.catalog.warnings.count, 0);
    assert_string_equal(stream.catalog.header->source, "faults");
    assert_string_equal(catalog_thread(&stream.catalog, stream.samples.items[0].thread)->comm,
                        "subject");
}

static struct error *refusal_of(const struct buffer *file)
{
    AUTO_KEPT_STREAM struct kept_stream stream;
    return read_bytes(&stream, file->bytes, file->size);
}

static void attrs_of_any_size_are_read(void **state)
{
    AUTO_BUFFER struct buffer records = some_records(20000);
    const size_t sizes[] = {64, 96, 128, 144, 1000};
    for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
        AUTO_BUFFER struct buffer file = {0};
        put_seekable_file(&file, &faults, sizes[i], &records);
        check_file(&file, 20000);
    }
}

static void records_may_straddle_compressed_pieces(void **state)
{
    AUTO_BUFFER struct buffer records = some_records(20000);
    const size_t pieces[] = {7, 1001, 60000};
    for (size_t i = 0; i < 2 * ARRAY_SIZE(pieces); i++) {
        AUTO_BUFFER struct buffer file = pipe_start(&faults);
        put_compressed(&file, i % 2 ? 81 : 83, &records, pieces[i / 2]);
        check_file(&file, 20000);
    }
}

// What does inflate may well end between two records.
static void a_compressed_stream_without_its_end_is_incomplete(void **state)
{
    AUTO_BUFFER struct buffer records = some_records(20);
    AUTO_BUFFER struct buffer file = pipe_start(&faults);
    put_compressed(&file, 81, &records, 60000);
    size_t start = file.size;
    put_compressed(&file, 81, &records, 40);
    file.size = start + sizeof(struct perf_event_header) + 40;
    AUTO_KEPT_STREAM struct kept_stream stream;
    assert_succeeds(read_bytes(&stream, file.bytes, file.size));
    check_some_records(&stream, 20);
    assert_false(stream.catalog.complete);
}

static void both_layouts_come_through_a_pipe_after_any_prefix(void **state)
{
    AUTO_BUFFER struct buffer records = some_records(20);
    AUTO_BUFFER struct buffer seekable = {0};
    AUTO_BUFFER struct buffer piped = pipe_start(&faults);
    put_seekable_file(&seekable, &faults, 128, &records);
    buffer_append(&piped, records.bytes, records.size);
    const size_t prefixes[] = {0, 8, 16, 301};
    for (size_t i = 0; i < 2 * ARRAY_SIZE(prefixes); i++) {
        const struct buffer *file = i % 2 ? &piped : &seekable;
        size_t prefix = prefixes[i / 2];
        int ends[2];
        assert_int_equal(pipe(ends), 0);
        assert_true(file_write_all(ends[1], file->bytes + prefix, file->size - prefix));
        close(ends[1]);
        AUTO_KEPT_STREAM struct kept_stream stream;
        kept_stream_init(&stream);
        assert_succeeds(perf_data_read(0, ends[0], "-", file->bytes, prefix, &stream.sink));
        close(ends[0]);
        check_some_records(&stream, 20);
    }
}

static void a_mapping_may_come_one_round_late(void **state)
{
    AUTO_BUFFER struct buffer file = pipe_start(&faults);
    for (size_t i = 0; i < 10000; i++) // enough to have the stream running
        put_comm(&file, &faults, at(1), "subject");
    put_round(&file);
    put_fault(&file, 30, 4 * KIB);
    put_round(&file);
    put_mmap(&file, &faults, at(20), REGION, GIB, "[heap]");
    put_fault(&file, 25, 4 * KIB);
    put_round(&file);
    AUTO_KEPT_STREAM struct kept_stream stream;
    assert_succeeds(read_bytes(&stream, file.bytes, file.size));
    assert_int_equal(stream.samples.count, 2);
    assert_int_equal(stream.samples.items[1].address, REGION + 30);
    assert_string_equal(catalog_mapping(&stream.catalog, stream.samples.items[1].mapping)->name,
                        "[heap]");
}

static void perfs_totals_do_not_count_losses_twice(void **state)
{
    for (uint64_t total = 7; total < 10; total += 2) {
        AUTO_BUFFER struct buffer file = pipe_start(&faults);
        put_fault(&file, 10, 4 * KIB);
        put_loss(&file, &faults, at(11), PERF_RECORD_LOST, 7);
        put_loss(&file, &faults, at(12), PERF_RECORD_LOST_SAMPLES, 100);
        put_loss(&file, &faults, at(0), PERF_RECORD_LOST_SAMPLES, total);
        AUTO_KEPT_STREAM struct kept_stream stream;
        assert_succeeds(read_bytes(&stream, file.bytes, file.size));
        assert_int_equal(stream.catalog.lost, 100 + total);
        assert_int_equal(stream.catalog.dropped, 100);
    }
}

static void samples_that_the_cpu_dropped_are_no_ring_overflow(void **state)
{
    AUTO_BUFFER struct buffer file = pipe_start(&faults);
    put_fault(&file, 10, 4 * KIB);
    put_loss(&file, &faults, at(12), PERF_RECORD_LOST_SAMPLES, 3);
    AUTO_KEPT_STREAM struct kept_stream stream;
    assert_succeeds(read_bytes(&stream, file.bytes, file.size));
    AUTO_FREE char *warning = report_warning(&stream.catalog, 0);
    assert_mentions(warning, "the CPU dropped 3 samples");
    assert_null(strstr(warning, "ring"));
}

static void put_words(struct buffer *out, uint32_t type, const uint64_t *words, size_t count)
{
    size_t start = begin_record(out, type, PERF_RECORD_MISC_USER);
    buffer_append(out, words, count * sizeof(*words));
    end_record(out, start);
}

static void deferred_call_chains_join_their_samples(void **state)
{
    const uint64_t kernel = 0xffffffff81000000, user = 0x400000, task = 42;
    struct perf_event_attr attr = faults;
    attr.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR |
                       PERF_SAMPLE_CALLCHAIN;
    AUTO_BUFFER struct buffer file = pipe_start(&attr);
    const uint64_t text[] = {
        task | task << 32, user, MIB, 0, 0, 0, 0, PROT_EXEC | (uint64_t)MAP_PRIVATE << 32, 'x',
        task | task << 32, 1};
    put_words(&file, PERF_RECORD_MMAP2, text, ARRAY_SIZE(text));
    for (uint64_t cookie = 1; cookie <= 2; cookie++) {
        const uint64_t sample[] = {
            kernel, task | task << 32,     1000 * cookie, REGION, 4, PERF_CONTEXT_KERNEL,
            kernel, CONTEXT_USER_DEFERRED, cookie};
        put_words(&file, PERF_RECORD_SAMPLE, sample, ARRAY_SIZE(sample));
    }
    put_round(&file);
    const uint64_t chain[] = {1, 1, user, task | task << 32, 3000};
    put_words(&file, RECORD_DEFERRED_CHAIN, chain, ARRAY_SIZE(chain));
    AUTO_KEPT_STREAM struct kept_stream stream;
    assert_succeeds(read_bytes(&stream, file.bytes, file.size));
    assert_int_equal(stream.samples.count, 2);
    assert_int_equal(catalog_frame(&stream.catalog, stream.samples.items[0].stack)->kind,
                     FRAME_CALL);
    assert_int_equal(catalog_frame(&stream.catalog, stream.samples.items[1].stack)->kind,
                     FRAME_CUT);
}

static void only_like_events_share_a_name(void **state)
{
    static const struct {
        uint32_t type;
        uint64_t config, floor;
        const char *name;
    } events[] = {{1, PERF_COUNT_SW_PAGE_FAULTS_MIN, 0, "faults"},
                  {1, PERF_COUNT_SW_PAGE_FAULTS_MAJ, 0, "faults"},
                  {1, PERF_COUNT_SW_PAGE_FAULTS, 0, "event-3"},
                  {4, 0x1cd, 30, "loads"},
                  {10, 0x5d0, 30, "loads"},
                  {4, 0x1cd, 300, "event-6"},
                  {4, 0x2cd, 0, "stores"}};
    AUTO_BUFFER struct buffer file = {0};
    put_pipe_header(&file);
    put_string_feature(&file, FEATURE_CPU_ID, "GenuineIntel,6,151,2");
    put_pmu_feature(&file, 10, "cpu_atom");
    for (size_t i = 0; i < ARRAY_SIZE(events); i++) {
        struct perf_event_attr attr = faults;
        attr.type = events[i].type;
        attr.config = events[i].config;
        attr.config1 = events[i].floor;
        attr.precise_ip = 2;
        put_event(&file, &attr, i + 1);
        put_sample(&file, &attr,
                   &(struct sample_fields){{.id = i + 1, .time = 1000 * (i + 1)}, .address = 8});
    }
    AUTO_KEPT_STREAM struct kept_stream stream;
    assert_succeeds(read_bytes(&stream, file.bytes, file.size));
    assert_int_equal(stream.samples.count, ARRAY_SIZE(events));
    for (size_t i = 0; i < ARRAY_SIZE(events); i++)
        assert_string_equal(catalog_event(&stream.catalog, stream.samples.items[i].event)->name,
                            events[i].name);
    assert_int_equal(stream.samples.items[3].event, stream.samples.items[4].event);
}

static void raw_ibs_gives_addresses_and_known_page_sizes(void **state)
{
    struct perf_event_attr attr = {
        .type = 11, .sample_period = 65536, .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_RAW};
    AUTO_BUFFER struct buffer file = pipe_start(&attr);
    put_pmu_feature(&file, 11, "ibs_op");
    const uint64_t data3[] = {0x31960092, 0x6000d, 0};
    for (size_t i = 0; i < ARRAY_SIZE(data3); i++) {
        struct ibs_raw raw = {.capabilities = 0xbff, .data3 = data3[i], .address = REGION};
        put_sample(&file, &attr, &(struct sample_fields){.kernel = true, .raw = &raw, sizeof(raw)});
    }
    AUTO_KEPT_STREAM struct kept_stream stream;
    assert_succeeds(read_bytes(&stream, file.bytes, file.size));
    assert_string_equal(stream.catalog.header->source, "ibs");
    assert_int_equal(stream.samples.count, 3);
    assert_int_equal(stream.samples.items[0].page_shift, 21);
    assert_int_equal(stream.samples.items[1].address, REGION);
    assert_int_equal(stream.samples.items[1].page_shift, 0);
    assert_int_equal(stream.samples.items[2].cause, CAUSE_NO_ACCESS);
    assert_true(warns(&stream, "TLB entries"));
}

// Reads a file of one sample, from a machine with this CPU on which type 11 is IBS.
static struct sample read_one(struct kept_stream *stream, const char *cpu_id,
                              struct perf_event_attr attr, struct sample_fields fields)
{
    AUTO_BUFFER struct buffer file = pipe_start(&attr);
    put_string_feature(&file, FEATURE_CPU_ID, cpu_id);
    put_pmu_feature(&file, 11, "ibs_op");
    put_sample(&file, &attr, &fields);
    // A file without any address would be refused.
    struct ibs_raw raw = {.data3 = 0x20001, .address = REGION};
    put_sample(&file, &attr, &(struct sample_fields){.address = REGION, .raw = &raw, sizeof(raw)});
    assert_succeeds(read_bytes(stream, file.bytes, file.size));
    return stream->samples.items[0];
}

static struct perf_event_attr memory_event(uint32_t type, uint64_t config, uint64_t config1)
{
    return (struct perf_event_attr){.type = type,
                                    .config = config,
                                    .config1 = config1,
                                    .precise_ip = 2,
                                    .sample_period = 1000,
                                    .sample_type =
                                        FIELDS | PERF_SAMPLE_WEIGHT | PERF_SAMPLE_DATA_SRC};
}

#define INTEL "GenuineIntel,6,106,6"
#define AMD "AuthenticAMD,26,2,1"

static void only_timed_intel_events_have_a_latency(void **state)
{
    static const struct {
        uint64_t config, floor, op, tlb, latency;
    } cases[] = {{0x1cd, 30, PERF_MEM_OP_LOAD, 0x1a, 77}, {0x100b, 30, PERF_MEM_OP_LOAD, 1, 77},
                 {0x2cd, 0, PERF_MEM_OP_STORE, 0x14, 77}, {0x81d0, 0, PERF_MEM_OP_LOAD, 1, 0},
                 {0x82d0, 0, PERF_MEM_OP_STORE, 1, 0},    {0x20d1, 0, PERF_MEM_OP_LOAD, 1, 0}};
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_KEPT_STREAM struct kept_stream stream;
        union perf_mem_data_src source = {.mem_op = cases[i].op, .mem_dtlb = cases[i].tlb};
        struct sample sample = read_one(
            &stream, INTEL, memory_event(PERF_TYPE_RAW, cases[i].config, cases[i].floor),
            (struct sample_fields){.address = REGION, .weight = 77, .data_source = source.val});
        assert_int_equal(sample.latency, cases[i].latency);
    }
}

static void an_access_without_its_address_is_still_an_access(void **state)
{
    AUTO_KEPT_STREAM struct kept_stream pebs;
    struct sample sample =
        read_one(&pebs, INTEL, memory_event(PERF_TYPE_RAW, 0x1cd, 30), (struct sample_fields){0});
    assert_int_equal(sample.cause, CAUSE_UNREPORTED);
    for (uint64_t op = PERF_MEM_OP_NA; op <= PERF_MEM_OP_LOAD; op++) {
        AUTO_KEPT_STREAM struct kept_stream ibs;
        struct perf_event_attr attr = memory_event(11, 0, 0);
        attr.sample_type |= PERF_SAMPLE_RAW;
        sample = read_one(&ibs, AMD, attr, (struct sample_fields){.data_source = op});
        assert_int_equal(sample.cause, op == PERF_MEM_OP_NA ? CAUSE_NO_ACCESS : CAUSE_UNREPORTED);
    }
}

static void ibs_that_the_hardware_filtered_comes_with_a_warning(void **state)
{
    const uint64_t configs[][2] = {{0, 0}, {1 << 16, 0}, {0, 256}};
    for (size_t i = 0; i < ARRAY_SIZE(configs); i++) {
        AUTO_KEPT_STREAM struct kept_stream stream;
        read_one(&stream, AMD, memory_event(11, configs[i][0], configs[i][1]),
                 (struct sample_fields){.address = REGION, .data_source = PERF_MEM_OP_LOAD});
        assert_int_equal(warns(&stream, "l3missonly"), i > 0);
        assert_int_equal(catalog_event(&stream.catalog, 1)->op, i == 2 ? OP_LOAD : OP_UNKNOWN);
    }
}

static void page_sizes_that_were_asked_for_without_addresses_are_the_tlbs(void **state)
{
    struct perf_event_attr attr = memory_event(11, 0, 0);
    attr.sample_type ^= PERF_SAMPLE_ADDR | PERF_SAMPLE_RAW;
    AUTO_KEPT_STREAM struct kept_stream stream;
    read_one(&stream, AMD, attr, (struct sample_fields){0});
    assert_true(warns(&stream, "TLB entries"));
}

static void files_without_times_or_with_overwritten_rings_say_so(void **state)
{
    for (int overwrites = 0; overwrites < 2; overwrites++) {
        struct perf_event_attr attr = faults;
        attr.write_backward = overwrites;
        attr.sample_type ^= overwrites ? 0 : PERF_SAMPLE_TIME;
        AUTO_KEPT_STREAM struct kept_stream stream;
        read_one(&stream, AMD, attr, (struct sample_fields){0});
        assert_int_equal(warns(&stream, "--overwrite"), overwrites);
        assert_int_equal(warns(&stream, "no times"), !overwrites);
    }
}

static void a_pipe_may_describe_itself_anew_at_any_point(void **state)
{
    AUTO_BUFFER struct buffer records = some_records(10000);
    AUTO_BUFFER struct buffer file = pipe_start(&faults);
    struct perf_event_attr loads = faults;
    loads.type = PERF_TYPE_RAW;
    loads.config = 0x1cd;
    loads.precise_ip = 2;
    put_string_feature(&file, FEATURE_CPU_ID, "GenuineIntel,6,85,4");
    buffer_append(&file, records.bytes, records.size);
    put_string_feature(&file, FEATURE_CPU_ID, "GenuineIntel,6,85,7");
    put_event(&file, &loads, 2);
    put_sample(&file, &loads, &(struct sample_fields){{.id = 2, .time = 1 << 30}, .address = 8});
    AUTO_KEPT_STREAM struct kept_stream stream;
    assert_succeeds(read_bytes(&stream, file.bytes, file.size));
    assert_int_equal(stream.samples.count, 10001);
    assert_int_equal(stream.samples.items[10000].op, OP_LOAD);
}

static void page_sizes_are_never_looked_up_here(void **state)
{
    struct perf_event_attr attr = faults;
    attr.sample_type &= ~(uint64_t)PERF_SAMPLE_DATA_PAGE_SIZE;
    AUTO_BUFFER struct buffer file = pipe_start(&attr);
    struct stamp self = {.id = 1, .time = 1, .pid = (uint32_t)getpid()};
    put_mmap(&file, &attr, self, align_down((uintptr_t)&attr, 4096), 4096, "[stack]");
    put_sample(&file, &attr, &(struct sample_fields){self, .address = (uintptr_t)&attr});
    AUTO_KEPT_STREAM struct kept_stream stream;
    assert_succeeds(read_bytes(&stream, file.bytes, file.size));
    assert_int_equal(stream.samples.items[0].page_shift, 0);
    assert_true(warns(&stream, "perf record -e minor-faults -c 1 -d --data-page-size"));
}

static void arm64s_page_size_shows_in_its_mappings(void **state)
{
    AUTO_BUFFER struct buffer file = pipe_start(&faults);
    put_string_feature(&file, FEATURE_ARCHITECTURE, "aarch64");
    put_mmap(&file, &faults, at(1), REGION, 48 * KIB, "//anon");
    put_fault(&file, 10, 16 * KIB);
    AUTO_KEPT_STREAM struct kept_stream stream;
    assert_succeeds(read_bytes(&stream, file.bytes, file.size));
    assert_int_equal(stream.catalog.header->base_page_size, 16 * KIB);
    assert_int_equal(stream.catalog.header->pmd_size, 32 * MIB);
    assert_int_equal(stream.samples.items[0].page_kind, PAGE_KIND_BASE);
}

static void a_cut_at_any_byte_keeps_what_is_whole(void **state)
{
    AUTO_BUFFER struct buffer records = some_records(5);
    AUTO_BUFFER struct buffer file = {0};
    put_seekable_file(&file, &faults, 128, &records);
    const size_t sample_size = 56;
    for (size_t size = 0; size < file.size; size++) {
        AUTO_KEPT_STREAM struct kept_stream stream;
        AUTO_ERROR struct error *error = read_bytes(&stream, file.bytes, size);
        assert_int_equal(error != NULL, size < file.size - records.size);
        assert_false(stream.catalog.complete);
        check_some_records(&stream, 5 - min_u64(5, (file.size - size - 1) / sample_size + 1));
    }

    memset(file.bytes + 48, 0, 8); // the size of the records, which a killed perf never writes
    AUTO_KEPT_STREAM struct kept_stream stream;
    assert_succeeds(read_bytes(&stream, file.bytes, file.size));
    check_some_records(&stream, 5);
    assert_false(stream.catalog.complete);
}

static void what_cannot_be_read_is_refused_by_name(void **state)
{
    AUTO_BUFFER struct buffer file = {0};
    buffer_append(&file, "2ELIFREP\0\0\0\0\0\0\0\x68", 16);
    assert_true(perf_data_has_magic(file.bytes, file.size));
    assert_refused(refusal_of(&file), "other byte order", "machine of that byte order");

    AUTO_BUFFER struct buffer spe = pipe_start(&faults);
    size_t start = begin_record(&spe, 70, 0);
    put_u64(&spe, 4);
    end_record(&spe, start);
    assert_refused(refusal_of(&spe), "Arm SPE", "perf mem report");

    AUTO_BUFFER struct buffer zeros = pipe_start(&faults);
    put_sample(&zeros, &faults, &(struct sample_fields){.stamp = at(1)});
    assert_refused(refusal_of(&zeros), "1 sample, but no data address", "perf mem record");

    AUTO_BUFFER struct buffer damaged = pipe_start(&faults);
    AUTO_FREE char *where = xasprintf("damaged at offset %zu", damaged.size);
    buffer_printf(&damaged, "Hello, World!\n");
    assert_refused(refusal_of(&damaged), where, "nothing but perf");
}

static void check_bomb(size_t record_size)
{
    AUTO_BUFFER struct buffer records = {0};
    while (records.size < 8 * MIB) {
        size_t start = begin_record(&records, 67, 0);
        while (records.size - start < record_size)
            put_u64(&records, 0);
        end_record(&records, start);
    }
    AUTO_BUFFER struct buffer piece = {0};
    AUTO_BUFFER struct buffer file = pipe_start(&faults);
    put_compressed(&piece, 81, &records, 60000);
    while (file.size < MIB)
        buffer_append(&file, piece.bytes, piece.size);
    assert_refused(refusal_of(&file), "inflates to more", "");
}

static void files_past_a_limit_are_refused(void **state)
{
    check_bomb(8);
    check_bomb(65528);

    AUTO_BUFFER struct buffer many = pipe_start(&faults);
    for (uint64_t id = 2; id < 1100; id++)
        put_event(&many, &faults, id);
    assert_refused(refusal_of(&many), "more than 1024 events", "");

    AUTO_BUFFER struct buffer file = {0};
    put_seekable_file(&file, &faults, 128, &(struct buffer){0});
    memset(file.bytes + file.size - 8, 0x7f, 8); // the size of the ids
    assert_refused(refusal_of(&file), "runs past the end", "");
}

static void an_error_names_its_record(void **state)
{
    AUTO_BUFFER struct buffer records = some_records(3);
    size_t start = begin_record(&records, PERF_RECORD_SAMPLE, 0);
    put_u64(&records, 1);
    end_record(&records, start);

    AUTO_BUFFER struct buffer plain = pipe_start(&faults);
    AUTO_FREE char *place =
        xasprintf("the SAMPLE record at offset %zu: its 16 bytes", plain.size + start);
    buffer_append(&plain, records.bytes, records.size);
    assert_refused(refusal_of(&plain), place, "");

    AUTO_BUFFER struct buffer packed = pipe_start(&faults);
    AUTO_FREE char *outer = xasprintf("at offset %zu: a SAMPLE record within it", packed.size);
    put_compressed(&packed, 81, &records, 4096);
    assert_refused(refusal_of(&packed), outer, "");
}

static void mmap2_records_may_lack_protection_and_flags(void **state)
{
    const char *names[] = {"[heap]", "/usr/lib64/libc-2.17.so"};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        enum {
            PROTECTION_AT = 64,
            OMITTED = 8
        };
        AUTO_BUFFER struct buffer file = pipe_start(&faults);
        size_t start = file.size;
        put_mmap(&file, &faults, at(2), REGION, GIB, names[i]);
        file.size -= OMITTED;
        uint8_t *gap = file.bytes + start + PROTECTION_AT;
        memmove(gap, gap + OMITTED, file.size - start - PROTECTION_AT);
        end_record(&file, start);
        put_fault(&file, 10, 4 * KIB);

        AUTO_KEPT_STREAM struct kept_stream stream;
        assert_succeeds(read_bytes(&stream, file.bytes, file.size));
        assert_string_equal(catalog_mapping(&stream.catalog, stream.samples.items[0].mapping)->name,
                            names[i]);
    }
}

static void write_file(int directory, const char *name, const struct buffer *contents)
{
    AUTO_CLOSE int fd = openat(directory, name, O_WRONLY | O_CREAT, 0600);
    assert_true(file_write_all(fd, contents->bytes, contents->size));
}

// data.0 holds two rings, a long burst of each in turn. data.1 is compressed, and data.7 has only
// the mmap records that the others' samples need.
static void a_directorys_files_are_merged_by_time(void **state)
{
    enum {
        SAMPLES = 60000,
        BURST = 6000,
        MAPPING_LIFE = 1000
    };
    struct buffer parts[4] = {0};
    AUTO_BUFFER struct buffer late = {0};
    AUTO_BUFFER struct buffer plain = {0};
    for (uint64_t i = 0; i < SAMPLES; i++) {
        if (i % MAPPING_LIFE == 0)
            put_mmap(&parts[3], &faults, (struct stamp){1, (10 + i) * 1000 - 1, 42, 0}, REGION, GIB,
                     i / MAPPING_LIFE % 2 ? "/odd" : "/even");
        put_fault(i % 3 == 0   ? &parts[1]
                  : i % 3 == 1 ? &late
                               : &plain,
                  10 + i, i % 2 ? 2 * MIB : 4 * KIB);
        if ((i + 1) % BURST == 0) {
            buffer_append(&parts[1], late.bytes, late.size);
            late.size = 0;
        }
    }
    put_compressed(&parts[2], 81, &plain, 1000);
    put_seekable_file(&parts[0], &faults, sizeof(faults), &(struct buffer){0});

    char path[] = "/tmp/pagesnoop-test-XXXXXX";
    AUTO_CLOSE int directory = open(mkdtemp(path), O_RDONLY | O_DIRECTORY);
    const char *names[] = {"data", "data.0", "data.1", "data.7"};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        write_file(directory, names[i], &parts[i]);
    AUTO_KEPT_STREAM struct kept_stream stream;
    kept_stream_init(&stream);
    struct error *error = perf_data_read(0, directory, path, NULL, 0, &stream.sink);
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        unlinkat(directory, names[i], 0);
        buffer_deinit(&parts[i]);
    }
    rmdir(path);

    assert_succeeds(error);
    assert_int_equal(stream.samples.count, SAMPLES);
    for (size_t i = 0; i < SAMPLES; i++) {
        const struct sample *sample = &stream.samples.items[i];
        assert_int_equal(sample->address, REGION + 10 + i);
        assert_string_equal(catalog_mapping(&stream.catalog, sample->mapping)->name,
                            i / MAPPING_LIFE % 2 ? "/odd" : "/even");
    }
}

static struct error *refuse_samples(struct sink *sink, const struct batch *batch)
{
    return error_errno(ENOSPC, "cannot write");
}

static void the_sinks_error_comes_back_unchanged(void **state)
{
    AUTO_BUFFER struct buffer records = some_records(5);
    AUTO_BUFFER struct buffer file = pipe_start(&faults);
    buffer_append(&file, records.bytes, records.size);
    AUTO_CLOSE int empty = open("/dev/null", O_RDONLY);
    AUTO_KEPT_STREAM struct kept_stream stream;
    kept_stream_init(&stream);
    stream.sink.samples = refuse_samples;
    AUTO_ERROR struct error *error =
        perf_data_read(0, empty, "-", file.bytes, file.size, &stream.sink);
    assert_string_equal(error ? error->message : "", "cannot write: No space left on device");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(attrs_of_any_size_are_read),
        cmocka_unit_test(records_may_straddle_compressed_pieces),
        cmocka_unit_test(a_compressed_stream_without_its_end_is_incomplete),
        cmocka_unit_test(both_layouts_come_through_a_pipe_after_any_prefix),
        cmocka_unit_test(a_mapping_may_come_one_round_late),
        cmocka_unit_test(perfs_totals_do_not_count_losses_twice),
        cmocka_unit_test(samples_that_the_cpu_dropped_are_no_ring_overflow),
        cmocka_unit_test(deferred_call_chains_join_their_samples),
        cmocka_unit_test(only_like_events_share_a_name),
        cmocka_unit_test(raw_ibs_gives_addresses_and_known_page_sizes),
        cmocka_unit_test(only_timed_intel_events_have_a_latency),
        cmocka_unit_test(an_access_without_its_address_is_still_an_access),
        cmocka_unit_test(ibs_that_the_hardware_filtered_comes_with_a_warning),
        cmocka_unit_test(page_sizes_that_were_asked_for_without_addresses_are_the_tlbs),
        cmocka_unit_test(files_without_times_or_with_overwritten_rings_say_so),
        cmocka_unit_test(a_pipe_may_describe_itself_anew_at_any_point),
        cmocka_unit_test(page_sizes_are_never_looked_up_here),
        cmocka_unit_test(arm64s_page_size_shows_in_its_mappings),
        cmocka_unit_test(a_cut_at_any_byte_keeps_what_is_whole),
        cmocka_unit_test(what_cannot_be_read_is_refused_by_name),
        cmocka_unit_test(files_past_a_limit_are_refused),
        cmocka_unit_test(an_error_names_its_record),
        cmocka_unit_test(mmap2_records_may_lack_protection_and_flags),
        cmocka_unit_test(a_directorys_files_are_merged_by_time),
        cmocka_unit_test(the_sinks_error_comes_back_unchanged),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
