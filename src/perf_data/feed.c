#include "perf_data/feed.h"

#include "pagesnoop/base/buffer.h"
#include "pagesnoop/base/units.h"
#include "perf_data/facts.h"

// The stream starts once this much is known, or at the end.
#define PRELUDE_SIZE (256 * KIB)
// Records wait for perf's round markers to be ordered. A file with too few must not fill memory.
#define LONGEST_ROUND (32 * MIB)
#define ROOM_FOR_A_FILE MIB
#define ROOM_FOR_ALL_FILES (480 * MIB)
#define SHORTEST_ROUND (256 * KIB)
#define QUEUE_COST 32 // bytes that a waiting record takes beside its own

// A small file can describe more tasks and mappings than any machine had.
#define LARGEST_TABLES (128 * MIB)

struct perf_data_feed {
    const struct perf_data_header *file;
    struct inspector inspector; // the machine that recorded the file, of which nothing can be asked
    const char *name;
    struct build_id_filler filler;
    struct publisher publisher;
    struct buffer prelude;
    struct header *header;
    char *cpu_id;              // a copy, because a pipe can replace the header's
    struct pipeline *pipeline; // NULL until the stream starts
    VECTOR(char *) event_names;
    uint64_t round_size, left_over; // bytes queued since the last release, and before it
    uint64_t longest_round;
    uint64_t previous_round_end; // the latest time seen before the last marker
    uint64_t announced_losses, totalled_losses;
};

struct perf_data_feed *perf_data_feed_create(const struct perf_data_header *header,
                                             const char *name, column_set needless,
                                             struct sink *sink)
{
    struct perf_data_feed *feed = xcalloc(1, sizeof(*feed));
    feed->file = header;
    feed->name = name;
    feed->longest_round = LONGEST_ROUND;
    feed->inspector.table_limit = LARGEST_TABLES;
    publisher_init(&feed->publisher, build_id_filler_init(&feed->filler, &header->build_ids, sink));
    feed->filler.relay.sink.columns &= ~needless; // the batches, laid out by now, keep them
    return feed;
}

void perf_data_feed_destroy(struct perf_data_feed *feed)
{
    if (feed->pipeline)
        pipeline_destroy(feed->pipeline);
    publisher_deinit(&feed->publisher);
    VECTOR_FREE_ALL(&feed->event_names);
    buffer_deinit(&feed->prelude);
    free(feed->header);
    free(feed->cpu_id);
    free(feed);
}

// In a pipe, events can be announced at any point.
static void add_new_events(struct perf_data_feed *feed)
{
    for (size_t i = feed->event_names.count; i < feed->file->events.count; i++) {
        struct pipeline_event event = perf_data_describe_event(feed->file, i);
        VECTOR_PUSH(&feed->event_names, (char *)event.description.name);
        size_t index = pipeline_add_event(feed->pipeline, &event);
        VECTOR_FOR_EACH(id, &feed->file->events.items[i].ids)
            pipeline_add_id(feed->pipeline, *id, index);
    }
}

static struct error *start_stream(struct perf_data_feed *feed)
{
    if (!feed->file->events.count)
        return error_new("it describes no event");
    struct cursor prelude = cursor_over(feed->prelude.bytes, feed->prelude.size);
    feed->header = perf_data_publish_header(feed->file, feed->name, prelude, &feed->publisher);
    feed->cpu_id = xstrdup(feed->file->cpu_id ? feed->file->cpu_id : "");
    feed->pipeline = pipeline_create(&(struct pipeline_options){.publisher = &feed->publisher,
                                                                .header = feed->header,
                                                                .cpu_id = feed->cpu_id,
                                                                .inspector = &feed->inspector});
    add_new_events(feed);
    return prelude.left ? pipeline_push(feed->pipeline, prelude.next, prelude.left) : NULL;
}

static void warn_of_disorder(struct perf_data_feed *feed)
{
    publish_warning(&feed->publisher, "perf wrote more at a time than can be put in order: samples "
                                      "taken just as a mapping changed may be misplaced");
}

struct error *perf_data_feed_records(struct perf_data_feed *feed, const uint8_t *records,
                                     size_t size, size_t count)
{
    if (!feed->pipeline) {
        buffer_append(&feed->prelude, records, size);
        return feed->prelude.size < PRELUDE_SIZE ? NULL : start_stream(feed);
    }
    add_new_events(feed);
    TRY(pipeline_push(feed->pipeline, records, size));
    feed->round_size += size + count * QUEUE_COST;
    if (feed->round_size < feed->longest_round)
        return NULL;
    warn_of_disorder(feed);
    return perf_data_feed_round(feed);
}

struct error *perf_data_feed_loss(struct perf_data_feed *feed, const uint8_t *record, size_t size)
{
    enum {
        DROPPED_BY_FILTER = 1 << 15
    };
    struct perf_record loss;
    // Only the trailer depends on the event, and the count comes before it.
    perf_record_parse(&(struct perf_event_attr){0}, record, size, &loss);
    if (loss.type == PERF_RECORD_LOST) {
        feed->announced_losses += loss.lost;
        return perf_data_feed_records(feed, record, size, 1);
    }
    if (loss.misc & DROPPED_BY_FILTER)
        return NULL;
    // At the end perf adds each event's total, with no time. It repeats what the kernel announced.
    const struct perf_event_attr *attr =
        feed->file->events.count ? &feed->file->events.items[0].attr : NULL;
    if (attr && attr->read_format & PERF_FORMAT_LOST && !perf_record_time(attr, record, size)) {
        feed->totalled_losses += loss.lost;
        return NULL;
    }
    return perf_data_feed_records(feed, record, size, 1);
}

// A ring that was read early in one round can hold, in the next, records older than those of a ring
// read after it. So only what precedes the previous round's end is certain to be all there.
struct error *perf_data_feed_round(struct perf_data_feed *feed)
{
    if (!feed->pipeline)
        return NULL;
    pipeline_release(feed->pipeline, feed->previous_round_end);
    feed->previous_round_end = pipeline_latest(feed->pipeline);
    feed->round_size = 0;
    return publisher_take_error(&feed->publisher);
}

void perf_data_feed_expect_files(struct perf_data_feed *feed, size_t count)
{
    feed->longest_round = LONGEST_ROUND + min_u64(count * ROOM_FOR_A_FILE, ROOM_FOR_ALL_FILES);
}

struct error *perf_data_feed_reach(struct perf_data_feed *feed, uint64_t time)
{
    // A release costs as much for the records that stay as for those that go.
    if (!feed->pipeline || feed->round_size < max_u64(SHORTEST_ROUND, feed->left_over / 2))
        return NULL;
    pipeline_release(feed->pipeline, time - 1);
    if (pipeline_queued(feed->pipeline) > feed->longest_round) {
        warn_of_disorder(feed);
        pipeline_release(feed->pipeline, pipeline_latest(feed->pipeline));
    }
    feed->left_over = pipeline_queued(feed->pipeline);
    feed->round_size = 0;
    return publisher_take_error(&feed->publisher);
}

static struct error *no_address_error(uint64_t samples)
{
    struct error *error = samples ? error_new("it holds %s sample%s, but no data address",
                                              format_count(samples).text, plural(samples))
                                  : error_new("its events take no data addresses");
    return error_hint(error, "record them on Intel with `" PERF_FOR_PEBS "`,\n"
                             "on AMD with `" PERF_FOR_IBS "`,\n"
                             "or on any CPU with `" PERF_FOR_FAULTS "`");
}

struct error *perf_data_feed_finish(struct perf_data_feed *feed, bool complete)
{
    struct publisher *publisher = &feed->publisher;
    if (!feed->pipeline)
        TRY(start_stream(feed));
    uint64_t end = pipeline_finish(feed->pipeline);
    // A loss at the very end is in the totals alone.
    if (feed->totalled_losses > feed->announced_losses)
        publish_fact(
            publisher, FACT_LOSS,
            &(struct loss){.time = end, .lost = feed->totalled_losses - feed->announced_losses});
    publish_advance(publisher, end);
    if (!publisher->addressed && (publisher->samples || !perf_data_has_addresses(feed->file)))
        return no_address_error(publisher->samples);
    if (complete)
        publish_fact(publisher, FACT_END, &(struct end){end});
    return publisher_take_error(&feed->publisher);
}
