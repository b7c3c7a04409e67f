#include "support/kept_stream.h"

#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/file.h"
#include "pagesnoop/store/writer.h"

#include <sys/mman.h>

enum {
    PROCESSES = 3,
    THREADS = 6,
    MAPPINGS = 10,
    SYMBOLS = 5,
    SITES = 8,
};

static struct error *keep_fact(struct sink *sink, enum fact_kind kind, const void *fact)
{
    kept_stream_add(CONTAINER_OF(sink, struct kept_stream, sink), kind, fact);
    return NULL;
}

static struct error *keep_samples(struct sink *sink, const struct batch *batch)
{
    for (size_t i = 0; i < batch->count; i++)
        VECTOR_PUSH(&CONTAINER_OF(sink, struct kept_stream, sink)->samples, batch_sample(batch, i));
    return NULL;
}

void kept_stream_init(struct kept_stream *stream)
{
    *stream = (struct kept_stream){.sink = {.columns = SAMPLE_ALL_COLUMNS,
                                            .snapshots = true,
                                            .fact = keep_fact,
                                            .samples = keep_samples}};
}

void kept_stream_deinit(struct kept_stream *stream)
{
    VECTOR_FOR_EACH(kept, &stream->facts)
        free(kept->fact);
    VECTOR_FREE(&stream->facts);
    VECTOR_FREE(&stream->samples);
    catalog_deinit(&stream->catalog);
}

void kept_stream_add(struct kept_stream *stream, enum fact_kind kind, const void *fact)
{
    // The fact may lie in the catalog, which replaces it.
    void *copy = fact_copy(kind, fact);
    catalog_add(&stream->catalog, kind, copy);
    VECTOR_PUSH(&stream->facts, (struct kept_fact){kind, copy, stream->samples.count});
}

struct error *kept_stream_play(const struct kept_stream *stream, size_t batch_size,
                               struct sink *sink)
{
    AUTO(batch_deinit) struct batch batch;
    batch_init(&batch, sink->columns, batch_size);
    size_t played = 0;
    for (size_t i = 0; i <= stream->facts.count; i++) {
        const struct kept_fact *kept = i < stream->facts.count ? &stream->facts.items[i] : NULL;
        size_t end = kept ? kept->samples_before : stream->samples.count;
        while (played < end) {
            for (batch.count = 0; batch.count < batch_size && played < end; played++)
                batch_append(&batch, &stream->samples.items[played]);
            TRY(sink->samples(sink, &batch));
            if (sink->advance)
                TRY(sink->advance(sink, stream->samples.items[played - 1].time * MICROSECOND));
        }
        if (kept)
            TRY(sink->fact(sink, kept->kind, kept->fact));
    }
    return NULL;
}

struct buffer kept_stream_record(const struct kept_stream *stream, size_t batch_size)
{
    AUTO_CLOSE int fd = memfd_create("recording", MFD_CLOEXEC);
    struct writer *writer = writer_create(fd, "the recording");
    struct error *error = kept_stream_play(stream, batch_size, writer_sink(writer));
    if (error) {
        (void)fprintf(stderr, "%s\n", error->message);
        abort();
    }
    writer_destroy(writer);
    lseek(fd, 0, SEEK_SET);
    struct buffer file = {0};
    file.bytes = (uint8_t *)file_read_fd(fd, &file.size);
    file.capacity = file.size;
    return file;
}

uint64_t seeded_next(uint64_t *state)
{
    return hash_u64(*state += UINT64_C(0x9e3779b97f4a7c15));
}

uint64_t seeded_below(uint64_t *state, uint64_t limit)
{
    return seeded_next(state) % limit;
}

void kept_stream_start(struct kept_stream *stream)
{
    kept_stream_add(stream, FACT_HEADER,
                    &(struct header){.architecture = "x86_64",
                                     .base_page_size = 4 * KIB,
                                     .pmd_size = 2 * MIB,
                                     .cacheline_size = 64,
                                     .source = "pebs",
                                     .target = "invented"});
}

static const char *some_name(uint64_t *state)
{
    static const char *const names[] = {"", "alpha", "beta", "/usr/lib/gamma", "[heap]"};
    return names[seeded_below(state, ARRAY_SIZE(names))];
}

static void invent_mapping(struct kept_stream *stream, uint64_t *state, uint64_t id)
{
    // Processes reuse each other's addresses, and map shared objects at different ones.
    struct mapping mapping = {.id = id,
                              .process = 1 + id % PROCESSES,
                              .start = (1 + id / PROCESSES) * GIB,
                              .name = some_name(state),
                              .backing = BACKING_ANON,
                              .bulk = seeded_below(state, BULK_COUNT)};
    if (id == MAPPINGS) {
        mapping.process = 0;
        mapping.start = UINT64_C(0xffff888000000000);
        mapping.backing = BACKING_KERNEL;
    } else if (seeded_below(state, 2)) {
        mapping.shared = 1 + seeded_below(state, 2);
        mapping.name = catalog_shared(&stream->catalog, mapping.shared)->name;
        mapping.offset = seeded_below(state, 2) * 2 * MIB;
        mapping.backing = BACKING_SHMEM;
    }
    mapping.end = mapping.start + (seeded_below(state, 3) ? 6 * MIB : 64 * KIB);
    kept_stream_add(stream, FACT_MAPPING, &mapping);
}

static void invent_facts(struct kept_stream *stream, uint64_t *state)
{
    static const char *const events[] = {"loads", "stores", "faults"};
    for (uint64_t id = 1, count = 1 + seeded_below(state, 3); id <= count; id++)
        kept_stream_add(stream, FACT_EVENT,
                        &(struct event){.id = id,
                                        .name = events[id - 1],
                                        .meaning = id < 3 ? MEANING_ACCESS : MEANING_FAULT});
    for (uint64_t id = 1; id <= PROCESSES; id++)
        kept_stream_add(stream, FACT_PROCESS, &(struct process){.id = id, .pid = 100 + id * 2 % 5});
    for (uint64_t id = 1; id <= THREADS; id++)
        kept_stream_add(stream, FACT_THREAD,
                        &(struct thread){id, 1 + id % PROCESSES, 200 + id, some_name(state)});
    for (uint64_t id = 1; id <= 2; id++) {
        kept_stream_add(stream, FACT_CGROUP, &(struct cgroup){id, id == 1 ? "/" : "/a.slice"});
        kept_stream_add(stream, FACT_SHARED, &(struct shared){id, 1, id, some_name(state)});
        kept_stream_add(stream, FACT_OBJECT,
                        &(struct object){id, id == 1 ? "/bin/a" : "/b.so", ""});
    }
    for (uint64_t id = 1; id <= MAPPINGS; id++)
        invent_mapping(stream, state, id);
    for (uint64_t id = 1; id <= SYMBOLS; id++)
        kept_stream_add(stream, FACT_SYMBOL, &(struct symbol){id, 1, some_name(state), 8, id});
    for (uint64_t id = 1; id <= SITES; id++) {
        struct site site = {id, 1 + id % 2, id * 16, seeded_below(state, SYMBOLS + 1),
                            .instruction = "nop"};
        site.object = site.function ? 1 : site.object; // its function's
        static const char *const lines[] = {"", "a.c:1", "a.c:2", "b.c:1", "b.c:30"};
        site.line = lines[seeded_below(state, ARRAY_SIZE(lines))];
        kept_stream_add(stream, FACT_SITE, &site);
    }
}

static void invent_place(const struct catalog *catalog, uint64_t *state, struct sample *sample)
{
    const struct mapping *mapping = catalog_mapping(catalog, 1 + seeded_below(state, MAPPINGS));
    sample->thread = 1 + seeded_below(state, THREADS);
    while (mapping->process && catalog_thread(catalog, sample->thread)->process != mapping->process)
        sample->thread = 1 + sample->thread % THREADS;
    sample->mapping = mapping->id;
    sample->address =
        mapping->start + (seeded_below(state, mapping->end - mapping->start) & UINT64_C(0x743048));
    sample->accuracy = ACCURACY_EXACT + seeded_below(state, 3);
    sample->cause = seeded_below(state, 4) ? CAUSE_NONE : seeded_below(state, CAUSE_COUNT);
    if (sample->cause == CAUSE_UNDECODABLE) // only the timer decodes
        sample->cause = CAUSE_UNREPORTED;
    if (sample->cause) {
        bool located = sample->cause == CAUSE_MAPPING_ONLY;
        sample->address = 0;
        sample->mapping = located ? sample->mapping : 0;
        sample->accuracy = located ? ACCURACY_MAPPING : ACCURACY_NONE;
    } else if (!seeded_below(state, 10)) {
        sample->mapping = 0;
    }
    static const uint64_t shifts[] = {0, 12, 12, 12, 16, 21};
    sample->page_shift = shifts[seeded_below(state, mapping->end - mapping->start < MIB ? 5 : 6)];
    sample->page_kind = seeded_below(state, PAGE_KIND_COUNT);
}

void kept_stream_invent(struct kept_stream *stream, uint64_t seed, size_t sample_count)
{
    uint64_t *state = &seed;
    kept_stream_start(stream);
    invent_facts(stream, state);
    struct sample sample = {0};
    for (size_t i = 0; i < sample_count; i++) {
        // Real samples come in runs, which have code paths of their own.
        if (!i || seeded_below(state, 2)) {
            invent_place(&stream->catalog, state, &sample);
            sample.event = 1 + seeded_below(state, stream->catalog.last_id[FACT_EVENT]);
        } else if (!sample.cause) {
            sample.address ^= seeded_next(state) & 0x3048;
        }
        sample.time += seeded_below(state, 8000000 / sample_count + 2);
        sample.period = 1 + seeded_below(state, 1000);
        sample.cgroup = seeded_below(state, 3);
        sample.cpu = seeded_below(state, 4);
        sample.site = seeded_below(state, SITES + 1);
        sample.ip = 0x400000 + sample.site * 16;
        sample.variable = seeded_below(state, SYMBOLS + 1);
        sample.folio_shift = seeded_below(state, 2) * 21;
        sample.node = seeded_below(state, 3);
        sample.op = seeded_below(state, OP_COUNT);
        sample.level = seeded_below(state, LEVEL_COUNT);
        sample.tlb = seeded_below(state, TLB_COUNT);
        sample.latency = seeded_below(state, 3) * seeded_below(state, 500);
        VECTOR_PUSH(&stream->samples, sample);
    }
    uint64_t end = (sample.time + 1) * MICROSECOND;
    kept_stream_add(stream, FACT_TOTALS, &(struct totals){.time = end, .faults = optional_of(0)});
    kept_stream_add(stream, FACT_END, &(struct end){end});
}
