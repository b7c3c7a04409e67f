#include "perf_data/header.h"

#include <inttypes.h>

enum feature {
    FEATURE_BUILD_IDS = 2,
    FEATURE_HOSTNAME = 3,
    FEATURE_KERNEL_RELEASE = 4,
    FEATURE_PERF_VERSION = 5,
    FEATURE_ARCHITECTURE = 6,
    FEATURE_CPU_ID = 9,
    FEATURE_COMMAND_LINE = 11,
    FEATURE_EVENT_NAMES = 12,
    FEATURE_PMU_NAMES = 16,
    FEATURE_DIRECTORY = 24,
};

void perf_data_header_deinit(struct perf_data_header *header)
{
    perf_build_ids_deinit(&header->build_ids);
    VECTOR_FOR_EACH(event, &header->events) {
        VECTOR_FREE(&event->ids);
        free(event->name);
    }
    MAP_FOR_EACH(pmu, &header->pmus)
        free(pmu->value.pointer);
    VECTOR_FREE(&header->events);
    map_deinit(&header->pmus);
    map_deinit(&header->event_of_id);
    free(header->hostname);
    free(header->kernel_release);
    free(header->perf_version);
    free(header->architecture);
    free(header->cpu_id);
    free(header->command);
    *header = (struct perf_data_header){0};
}

// Whether the id of a record can be found before its event is known.
static bool ids_lie_alike(const struct perf_event_attr *a, const struct perf_event_attr *b)
{
    uint64_t layout = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
                      PERF_SAMPLE_ADDR | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU;
    return a->sample_id_all == b->sample_id_all &&
           ((a->sample_type & b->sample_type & PERF_SAMPLE_IDENTIFIER) ||
            !((a->sample_type ^ b->sample_type) & layout));
}

struct error *perf_data_add_event(struct perf_data_header *header, struct cursor attr,
                                  struct cursor ids)
{
    if (attr.failed || attr.left < PERF_ATTR_SIZE_VER0)
        return error_new("the description of an event is damaged");
    if (header->events.count == PERF_DATA_MOST_EVENTS)
        return error_new("it has more than %d events", PERF_DATA_MOST_EVENTS);
    header->id_count += ids.left / sizeof(uint64_t);
    if (header->id_count > PERF_DATA_MOST_IDS)
        return error_new("it has more than %d event ids", PERF_DATA_MOST_IDS);

    struct perf_data_event event = {0};
    cursor_read(&attr, &event.attr, min_u64(attr.left, sizeof(event.attr)));
    if (header->events.count && !ids_lie_alike(&header->events.items[0].attr, &event.attr))
        return error_new("the records of its events cannot be told apart");
    while (ids.left >= sizeof(uint64_t))
        VECTOR_PUSH(&event.ids, cursor_u64(&ids));
    VECTOR_FOR_EACH(id, &event.ids)
        map_slot(&header->event_of_id, *id, 0)->number = header->events.count;
    VECTOR_PUSH(&header->events, event);
    return NULL;
}

// Replaces `text` with the next string, which is NULL if that is empty.
static void take_string(struct cursor *in, char **text)
{
    struct cursor padded = cursor_slice(in, cursor_u32(in));
    free(*text);
    *text = padded.left && padded.next[0]
                ? xstrndup((const char *)padded.next, min_u64(padded.left, PERF_DATA_LONGEST_NAME))
                : NULL;
}

static void take_command(struct cursor *in, struct perf_data_header *header)
{
    AUTO_FREE char *word = NULL;
    for (uint32_t left = cursor_u32(in); left > 1 && !in->failed; left--) {
        take_string(in, &word);
        if (word && !strcmp(word, "--")) {
            take_string(in, &header->command);
            return;
        }
    }
}

static void take_event_names(struct cursor *in, struct perf_data_header *header)
{
    uint32_t count = cursor_u32(in);
    uint32_t attr_size = cursor_u32(in);
    for (size_t i = 0; count == header->events.count && i < count && !in->failed; i++) {
        cursor_take(in, attr_size);
        uint64_t id_count = cursor_u32(in);
        take_string(in, &header->events.items[i].name);
        cursor_take(in, id_count * sizeof(uint64_t));
    }
}

static void take_pmu_names(struct cursor *in, struct perf_data_header *header)
{
    for (uint32_t left = cursor_u32(in); left && !in->failed; left--) {
        union map_value *slot = map_slot(&header->pmus, cursor_u32(in), 0);
        char *name = slot->pointer;
        take_string(in, &name);
        slot->pointer = name;
        if (header->pmus.count > PERF_DATA_MOST_PMUS)
            cursor_fail(in);
    }
}

bool perf_data_wants_feature(uint64_t feature)
{
    return (feature >= FEATURE_BUILD_IDS && feature <= FEATURE_ARCHITECTURE) ||
           feature == FEATURE_CPU_ID || feature == FEATURE_COMMAND_LINE ||
           feature == FEATURE_EVENT_NAMES || feature == FEATURE_PMU_NAMES ||
           feature == FEATURE_DIRECTORY;
}

struct error *perf_data_add_feature(struct perf_data_header *header, uint64_t feature,
                                    struct cursor content)
{
    char **strings[] = {[FEATURE_HOSTNAME] = &header->hostname,
                        [FEATURE_KERNEL_RELEASE] = &header->kernel_release,
                        [FEATURE_PERF_VERSION] = &header->perf_version,
                        [FEATURE_ARCHITECTURE] = &header->architecture,
                        [FEATURE_CPU_ID] = &header->cpu_id};
    if (!content.left)
        return NULL;
    if (feature < ARRAY_SIZE(strings) && strings[feature])
        take_string(&content, strings[feature]);
    else if (feature == FEATURE_BUILD_IDS)
        perf_build_ids_add(&header->build_ids, content);
    else if (feature == FEATURE_COMMAND_LINE)
        take_command(&content, header);
    else if (feature == FEATURE_EVENT_NAMES)
        take_event_names(&content, header);
    else if (feature == FEATURE_PMU_NAMES)
        take_pmu_names(&content, header);
    else if (feature == FEATURE_DIRECTORY) // version 0 keeps the samples in this file
        header->is_split = cursor_u64(&content);
    return content.failed ? error_new("header section %" PRIu64 " is damaged", feature) : NULL;
}

const char *perf_data_pmu_name(const struct perf_data_header *header,
                               const struct perf_data_event *event)
{
    const char *name = map_pointer(&header->pmus, event->attr.type, 0);
    return name ? name : "";
}
