// What a consumer remembers of a stream's facts. All zeros is an empty catalog.
#pragma once

#include "pagesnoop/base/map.h"
#include "pagesnoop/base/vector.h"
#include "pagesnoop/model/duty.h"

enum {
    FRAMES_A_BLOCK = 128
};

// Deep stacks bring millions of frames, and an entry for each would treble their memory.
struct frame_block {
    size_t count;
    struct frame frames[FRAMES_A_BLOCK]; // an id of 0 is none
};

struct catalog {
    struct header *header; // NULL until the stream starts
    struct totals totals;
    uint64_t lost, throttled, dropped;
    struct duty duty;
    uint64_t duration; // the latest time seen; the owner raises it as the stream advances
    bool complete;
    VECTOR(struct warning *) warnings;
    uint64_t last_id[FACT_KIND_COUNT];
    struct map described; // (kind, id) to a copy of the fact, for all but frames
    struct map frames;    // (id / FRAMES_A_BLOCK) to a struct frame_block
};

// The kinds that come and go with the target's work, and that a reader forgets once retired.
static inline bool fact_is_transient(enum fact_kind kind)
{
    return kind == FACT_PROCESS || kind == FACT_THREAD || kind == FACT_SHARED ||
           kind == FACT_MAPPING;
}

// The value of a field of type FIELD_NUMBER.
static inline uint64_t fact_number(const void *fact, const struct fact_field *field)
{
    return *(const uint64_t *)(const void *)((const char *)fact + field->offset);
}

void catalog_deinit(struct catalog *catalog);
// Keeps a copy. Snapshot facts are ignored: their consumer keeps what it needs of them.
void catalog_add(struct catalog *catalog, enum fact_kind kind, const void *fact);
void catalog_forget(struct catalog *catalog, enum fact_kind kind, uint64_t id);
// Adds all of another catalog's facts that have an id.
void catalog_add_all(struct catalog *catalog, const struct catalog *other);
// How many facts with an id it has room for.
size_t catalog_size(const struct catalog *catalog);

// NULL for 0 and for a forgotten id. Valid until that id is added again or forgotten.
static inline const void *catalog_find(const struct catalog *catalog, enum fact_kind kind,
                                       uint64_t id)
{
    if (kind != FACT_FRAME)
        return map_pointer(&catalog->described, kind, id);
    const struct frame_block *block = map_pointer(&catalog->frames, id / FRAMES_A_BLOCK, 0);
    return block && block->frames[id % FRAMES_A_BLOCK].id ? &block->frames[id % FRAMES_A_BLOCK]
                                                          : NULL;
}

#define DEFINE_CATALOG_GETTER(type, kind)                                                       \
    static inline const struct type *catalog_##type(const struct catalog *catalog, uint64_t id) \
    {                                                                                           \
        return catalog_find(catalog, kind, id);                                                 \
    }
DEFINE_CATALOG_GETTER(event, FACT_EVENT)
DEFINE_CATALOG_GETTER(process, FACT_PROCESS)
DEFINE_CATALOG_GETTER(thread, FACT_THREAD)
DEFINE_CATALOG_GETTER(cgroup, FACT_CGROUP)
DEFINE_CATALOG_GETTER(shared, FACT_SHARED)
DEFINE_CATALOG_GETTER(mapping, FACT_MAPPING)
DEFINE_CATALOG_GETTER(object, FACT_OBJECT)
DEFINE_CATALOG_GETTER(symbol, FACT_SYMBOL)
DEFINE_CATALOG_GETTER(site, FACT_SITE)
DEFINE_CATALOG_GETTER(frame, FACT_FRAME)
DEFINE_CATALOG_GETTER(data_type, FACT_DATA_TYPE)
