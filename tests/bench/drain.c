// What the recorder sustains on a large host. Real samples of this program are replayed into 256
// rings in memory, as 256 busy CPUs at 4 kHz would fill them, and the CPU time of the drain and of
// the worker's stages is measured apart.
#include "capture/live_inspector.h"
#include "capture/rings.h"
#include "pagesnoop/base/clock.h"
#include "pagesnoop/host/machine.h"
#include "pagesnoop/pipeline/pipeline.h"
#include "pagesnoop/store/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>

enum {
    CPUS = 256,
    RATE = 4000,
    RING_PAGES = 128,
    ROUNDS = 200,
    SAMPLES_A_ROUND = 48
};

// IDENTIFIER, IP and TID come before the time, which the CPU follows.
enum {
    TIME_OFFSET = sizeof(struct perf_event_header) + 3 * sizeof(uint64_t)
};

#define TABLE_SIZE (256 * MIB)

static void require(struct error *error)
{
    if (error) {
        fprintf(stderr, "%s\n", error->message);
        exit(1);
    }
}

static void sample_ourselves(const struct perf_event_attr *planned, const uint64_t *table,
                             struct buffer *records)
{
    struct perf_event_attr attr = *planned;
    attr.inherit = 0;
    struct perf_target place = {.scope = SCOPE_TASK, .cpu = -1};
    AUTO_CLOSE int fd = perf_open(&attr, &place, -1);
    struct ring ring;
    require(fd < 0 ? perf_open_error(errno, &attr, &place, "the timer")
                   : ring_map(&ring, fd, RING_PAGES));
    ioctl(fd, PERF_EVENT_IOC_ENABLE, 0);
    uint64_t index = 0;
    for (uint64_t end = clock_cpu_time() + 2 * SECOND; clock_cpu_time() < end;
         ring_drain(&ring, records))
        for (unsigned i = 0; i < 100000; i++)
            index =
                hash_u64(index + i +
                         ((const volatile uint64_t *)table)[index % (TABLE_SIZE / sizeof(*table))]);
    ring_unmap(&ring);
}

static void replay(struct ring *ring, const struct buffer *records, size_t *next, uint64_t time)
{
    struct perf_event_mmap_page *control = ring->control;
    struct perf_event_header header;
    const uint8_t *record = NULL;
    do {
        record = records->bytes + *next;
        memcpy(&header, record, sizeof(header));
        *next = (*next + header.size) % records->size;
    } while (header.type != PERF_RECORD_SAMPLE);
    for (size_t at = 0; at < header.size; at += sizeof(uint64_t)) {
        uint8_t *to = (uint8_t *)control + control->data_offset +
                      (control->data_head + at) % control->data_size;
        memcpy(to, at == TIME_OFFSET ? (const void *)&time : record + at, sizeof(uint64_t));
    }
    control->data_head += header.size;
}

static void make_rings(struct rings *rings)
{
    uint64_t page = machine_base_page_size();
    for (unsigned cpu = 0; cpu < CPUS; cpu++) {
        struct perf_event_mmap_page *control = xcalloc(1 + RING_PAGES, page);
        control->data_offset = page;
        control->data_size = RING_PAGES * page;
        struct cpu_ring ring = {.cpu = cpu, .fd = -1};
        ring_over(&ring.ring, control);
        VECTOR_PUSH(&rings->all, ring);
    }
}

static void report(const char *who, uint64_t samples, uint64_t time)
{
    double rate = (double)samples * SECOND / (double)time;
    printf("%s: %.2f million samples a second, %.1f times %d CPUs at %d Hz\n", who, rate / 1e6,
           rate / (CPUS * RATE), CPUS, RATE);
}

int main(void)
{
    struct sampling_plan plan;
    require(sampling_plan_init(&plan, &(struct sampling_options){.frequency = RATE}, SCOPE_TASK));
    const struct planned_event *event = &plan.events[0];
    struct buffer recorded = {0};
    sample_ourselves(&event->attr, memset(xmalloc(TABLE_SIZE), 1, TABLE_SIZE), &recorded);
    if (!recorded.bytes || !recorded.size) {
        fprintf(stderr, "the %s source took no samples\n", plan.source->name);
        return 1;
    }

    struct writer *writer = writer_create(open("/dev/null", O_WRONLY), "/dev/null");
    struct header header = {.base_page_size = machine_base_page_size(),
                            .pmd_size = machine_pmd_size(),
                            .cacheline_size = machine_cacheline_size(),
                            .source = plan.source->name};
    struct publisher publisher;
    publisher_init(&publisher, writer_sink(writer));
    publish_fact(&publisher, FACT_HEADER, &header);
    uint64_t start = clock_now();
    struct target_filter filter = {0};
    struct live_inspector *live =
        live_inspector_create(&system_clock, &filter, publisher.sink->columns);
    struct pipeline *pipeline =
        pipeline_create(&(struct pipeline_options){.publisher = &publisher,
                                                   .header = &header,
                                                   .start_time = start,
                                                   .inspector = &live->inspector});
    pipeline_add_event(pipeline, &(struct pipeline_event){event->attr, plan.source,
                                                          .description = event->description});

    struct rings rings = {0};
    make_rings(&rings);
    struct buffer queue = {0};
    size_t next = 0;
    uint64_t drain_time = 0;
    uint64_t worker_time = 0;
    for (unsigned round = 0; round < ROUNDS; round++) {
        uint64_t now = clock_now();
        VECTOR_FOR_EACH(ring, &rings.all)
            for (uint64_t i = 0; i < SAMPLES_A_ROUND; i++)
                replay(&ring->ring, &recorded, &next, now + i * CPUS + hash_u64(ring->cpu) % CPUS);
        uint64_t begun = clock_cpu_time();
        queue.size = 0;
        rings_drain(&rings, &queue);
        uint64_t drained = clock_cpu_time();
        require(pipeline_push(pipeline, queue.bytes, queue.size));
        pipeline_release(pipeline, clock_now());
        publish_advance(&publisher, now - start);
        drain_time += drained - begun;
        worker_time += clock_cpu_time() - drained;
    }
    require(publisher.error);
    report("drain thread", publisher.samples, drain_time);
    report("worker (order, decode, place, compress)", publisher.samples, worker_time);
    return 0;
}
