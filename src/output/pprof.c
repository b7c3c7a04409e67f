// The messages and field numbers are those of pprof's profile.proto.

#include <libdeflate.h>
#include <stdlib.h>

#include "pagesnoop/base/alloc.h"
#include "pagesnoop/base/buffer.h"
#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/string_table.h"
#include "pagesnoop/base/units.h"
#include "pagesnoop/output/escape.h"
#include "pagesnoop/output/stack_formats.h"
#include "pagesnoop/query/keys.h"
#include "pagesnoop/query/stacks.h"
#include "pagesnoop/runtime/runtime.h"

enum {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE,
    PROFILE_MAPPING,
    PROFILE_LOCATION,
    PROFILE_FUNCTION,
    PROFILE_STRING,
    PROFILE_TIME = 9,
    PROFILE_DURATION,
    PROFILE_PERIOD_TYPE,
    PROFILE_PERIOD,
};

// Ids count from 1 in the order of writing, as Parca and Pyroscope need.
struct pprof {
    const struct catalog *catalog;
    struct buffer out;
    struct string_table strings;
    struct map functions, locations, mappings; // to ids
};

static void put_number(struct buffer *out, unsigned field, uint64_t value)
{
    varint_append(out, field << 3);
    varint_append(out, value);
}

static void put_bytes(struct buffer *out, unsigned field, const void *bytes, size_t size)
{
    varint_append(out, field << 3 | 2);
    varint_append(out, size);
    buffer_append(out, bytes, size);
}

// A message of numbers, which are its fields from 1 on.
#define PUT_NUMBERS(out, field, ...) \
    put_numbers(out, field, (uint64_t[]){__VA_ARGS__}, ARRAY_SIZE(((uint64_t[]){__VA_ARGS__})))

static void put_numbers(struct buffer *out, unsigned field, const uint64_t *values, size_t count)
{
    AUTO_BUFFER struct buffer message = {0};
    for (unsigned i = 0; i < count; i++)
        put_number(&message, i + 1, values[i]);
    put_bytes(out, field, message.bytes, message.size);
}

static uint64_t string_id(struct pprof *pprof, const char *name)
{
    AUTO_FREE char *text = escape(name ? name : "", 0);
    size_t known = pprof->strings.strings.count, id = string_table_add(&pprof->strings, text, 0);
    if (id == known)
        put_bytes(&pprof->out, PROFILE_STRING, text, strlen(text));
    return id;
}

static uint64_t function_id(struct pprof *pprof, const struct call *call)
{
    uint64_t name = string_id(pprof, call->function), file = string_id(pprof, call->file);
    uint64_t *id = &map_slot(&pprof->functions, name, file)->number;
    if (!*id) {
        *id = pprof->functions.count;
        // With the same name as its system name, pprof would shorten it again.
        PUT_NUMBERS(&pprof->out, PROFILE_FUNCTION, *id, name, 0, file);
    }
    return *id;
}

// Addresses are offsets in the file, so a mapping starts at 0. Its last four fields say that
// functions, files, lines and inlined calls are all there.
static uint64_t mapping_id(struct pprof *pprof, const struct object *object)
{
    uint64_t path = string_id(pprof, object ? object->path : "[unknown]");
    uint64_t build_id = string_id(pprof, object ? object->build_id : "");
    uint64_t *id = &map_slot(&pprof->mappings, path, build_id)->number;
    if (!*id) {
        *id = pprof->mappings.count;
        PUT_NUMBERS(&pprof->out, PROFILE_MAPPING, *id, 0, UINT64_MAX, 0, path, build_id, 1, 1, 1,
                    1);
    }
    return *id;
}

// The calls are those of one site, or one that stands in for a missing site.
static uint64_t location_id(struct pprof *pprof, const struct call *calls, size_t count)
{
    uint64_t *id = &map_slot(&pprof->locations, calls->site,
                             calls->site ? 0 : string_id(pprof, calls->function))
                        ->number;
    if (*id)
        return *id;
    *id = pprof->locations.count;
    const struct site *site = catalog_site(pprof->catalog, calls->site);
    AUTO_BUFFER struct buffer location = {0};
    put_number(&location, 1, *id);
    put_number(&location, 2,
               mapping_id(pprof, site ? catalog_object(pprof->catalog, site->object) : NULL));
    put_number(&location, 3, site ? site->offset : 0);
    for (size_t i = 0; i < count; i++)
        PUT_NUMBERS(&location, 4, function_id(pprof, &calls[i]), calls[i].line);
    put_bytes(&pprof->out, PROFILE_LOCATION, location.bytes, location.size);
    return *id;
}

static void put_label(struct pprof *pprof, struct buffer *sample, const char *key,
                      const char *value)
{
    uint64_t key_id = string_id(pprof, key);
    PUT_NUMBERS(sample, 3, key_id, string_id(pprof, value ? value : "unknown"));
}

static void put_sample(struct pprof *pprof, const struct stack_row *row)
{
    AUTO(stack_deinit) struct stack stack;
    stack_init(&stack, pprof->catalog, row->site, row->site ? row->stack : 0);
    if (stack.is_cut || !row->site)
        VECTOR_PUSH(&stack.calls,
                    (struct call){.function = xstrdup(row->site ? "[cut]" : "[unknown]")});
    AUTO_BUFFER struct buffer sample = {0};
    for (size_t first = 0, i = 0; i < stack.calls.count; i++) {
        if (stack.calls.items[i].is_inlined)
            continue;
        put_number(&sample, 1, location_id(pprof, stack.calls.items + first, i + 1 - first));
        first = i + 1;
    }
    put_number(&sample, 2, row->samples);
    for (uint64_t event = 1; event <= pprof->catalog->last_id[FACT_EVENT]; event++)
        put_number(&sample, 2, event == row->event ? row->weight : 0);
    put_label(pprof, &sample, "page_size",
              row->page_shift ? format_size(shift_size(row->page_shift)).text : NULL);
    put_label(pprof, &sample, "page_kind", page_kind_names[row->page_kind]);
    put_label(pprof, &sample, "owner", row->owner);
    put_bytes(&pprof->out, PROFILE_SAMPLE, sample.bytes, sample.size);
}

// No type says "cpu", or the servers would merge it with their CPU profiles.
static void put_type(struct pprof *pprof, unsigned field, const struct event *event)
{
    bool is_time = !strcmp(event->period_unit, "ns");
    AUTO_FREE char *name = xstrdup(!is_time                               ? event->name
                                   : pprof->catalog->header->is_of_code   ? "code_time"
                                   : pprof->catalog->header->is_of_stalls ? "stall_time"
                                                                          : "access_time");
    for (char *word; (word = strstr(name, "cpu"));)
        memcpy(word, (char[]){'p', 'm'}, 2); // cpu_core/mem-loads/ is pmu_core/mem-loads/
    uint64_t type = string_id(pprof, name);
    PUT_NUMBERS(&pprof->out, field, type, string_id(pprof, is_time ? "nanoseconds" : "count"));
}

static void write_gzipped(struct buffer *data, FILE *file)
{
    enum {
        USUAL_LEVEL = 6
    };
    struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(USUAL_LEVEL);
    if (!compressor)
        alloc_fail();
    size_t room = libdeflate_gzip_compress_bound(compressor, data->size);
    AUTO_FREE uint8_t *packed = xmalloc(room);
    (void)fwrite(packed, 1,
                 libdeflate_gzip_compress(compressor, data->bytes, data->size, packed, room), file);
    libdeflate_free_compressor(compressor);
}

void write_pprof(const struct stack_profile *profile, FILE *file)
{
    const struct catalog *catalog = profile->catalog;
    struct pprof pprof = {.catalog = catalog};
    string_id(&pprof, "");
    put_type(&pprof, PROFILE_SAMPLE_TYPE, &(struct event){.name = "samples", .period_unit = ""});
    for (uint64_t id = 1; id <= catalog->last_id[FACT_EVENT]; id++)
        put_type(&pprof, PROFILE_SAMPLE_TYPE, catalog_event(catalog, id));
    const struct event *first = catalog_event(catalog, 1);
    if (first) {
        put_type(&pprof, PROFILE_PERIOD_TYPE, first);
        bool is_timed = first->frequency && !strcmp(first->period_unit, "ns");
        put_number(&pprof.out, PROFILE_PERIOD,
                   max_u64(is_timed ? SECOND / first->frequency : first->period, 1));
    }
    put_number(&pprof.out, PROFILE_TIME, catalog->header ? catalog->header->start_time : 0);
    put_number(&pprof.out, PROFILE_DURATION, catalog->duration);
    VECTOR_FOR_EACH(row, &profile->rows)
        put_sample(&pprof, row);
    write_gzipped(&pprof.out, file);

    buffer_deinit(&pprof.out);
    string_table_deinit(&pprof.strings);
    map_deinit(&pprof.functions);
    map_deinit(&pprof.locations);
    map_deinit(&pprof.mappings);
}
