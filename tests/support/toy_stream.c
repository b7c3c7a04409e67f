#include "support/toy_stream.h"

void toy_begin(struct publisher *publisher, struct sink *sink)
{
    publisher_init(publisher, sink);
    publish_fact(publisher, FACT_HEADER,
                 &(struct header){.architecture = "x86_64",
                                  .base_page_size = 4 * KIB,
                                  .pmd_size = 2 * MIB,
                                  .cacheline_size = 64,
                                  .source = "timer",
                                  .target = "toy"});
    publish_fact(publisher, FACT_EVENT,
                 &(struct event){.name = "cpu-clock",
                                 .meaning = MEANING_CPU_TIME,
                                 .period_unit = "ns",
                                 .frequency = 1000});
}

struct sample toy_mapping(struct publisher *publisher, struct sample sample, struct mapping mapping)
{
    mapping.process = publisher->last_id[FACT_PROCESS];
    publish_fact(publisher, FACT_MAPPING, &mapping);
    sample.mapping = mapping.id;
    sample.address = mapping.start;
    return sample;
}

struct sample toy_process(struct publisher *publisher, const char *cgroup, uint64_t pid,
                          const char *name)
{
    struct cgroup group = {.path = cgroup};
    publish_fact(publisher, FACT_CGROUP, &group);
    struct process process = {.pid = pid, .name = name};
    publish_fact(publisher, FACT_PROCESS, &process);
    struct thread thread = {.process = process.id, .tid = pid, .comm = name};
    publish_fact(publisher, FACT_THREAD, &thread);
    struct sample sample = {.event = 1,
                            .period = 1000,
                            .thread = thread.id,
                            .cgroup = group.id,
                            .accuracy = ACCURACY_DECODED,
                            .page_shift = 12,
                            .page_kind = PAGE_KIND_BASE};
    struct mapping heap = {
        .start = TOY_START, .end = TOY_START + GIB, .name = "[heap]", .backing = BACKING_ANON};
    return toy_mapping(publisher, sample, heap);
}

void toy_repeat(struct publisher *publisher, struct sample sample, size_t count)
{
    for (size_t i = 0; i < count; i++)
        publish_sample(publisher, &sample);
}

static bool has_room(struct interval_consumer *consumer)
{
    return !CONTAINER_OF(consumer, struct toy_stream, consumer)->full;
}

static void take(struct interval_consumer *consumer, struct interval *interval)
{
    VECTOR_PUSH(&CONTAINER_OF(consumer, struct toy_stream, consumer)->intervals, interval);
}

void toy_stream_init(struct toy_stream *stream, const struct interval_options *options)
{
    *stream = (struct toy_stream){.consumer = {.has_room = has_room, .take = take}};
    stream->cutter = interval_cutter_create(options, &stream->consumer);
    toy_begin(&stream->publisher, interval_cutter_sink(stream->cutter));
}

void toy_stream_deinit(struct toy_stream *stream)
{
    publisher_deinit(&stream->publisher);
    interval_cutter_destroy(stream->cutter);
    VECTOR_FOR_EACH(interval, &stream->intervals)
        interval_destroy(*interval);
    VECTOR_FREE(&stream->intervals);
}
