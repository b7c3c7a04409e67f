#include "perf_data/build_ids.h"

#include "pagesnoop/base/alloc.h"

#include <linux/perf_event.h>
#include <stdio.h>

enum {
    MOST_PATHS = 1 << 16,
    ID_ROOM = 20,
    MISC_HAS_ID_SIZE = 1 << 15,
};

struct listed {
    char id[2 * ID_ROOM + 1]; // in hex; "" where the path has several
    char path[];
};

void perf_build_ids_deinit(struct perf_build_ids *ids)
{
    map_free_all(&ids->by_path);
}

static void add_path(struct perf_build_ids *ids, const char *path, const uint8_t *id, size_t size)
{
    size_t length = strlen(path);
    struct listed *listed = xcalloc(1, sizeof(*listed) + length + 1);
    memcpy(listed->path, path, length + 1);
    for (size_t i = 0; i < size; i++)
        snprintf(listed->id + 2 * i, 3, "%02x", id[i]);
    union map_value *slot = map_slot(&ids->by_path, hash_bytes(path, length), 0);
    struct listed *earlier = slot->pointer;
    // Containers can have different files at one path, and nothing says which was whose.
    if (earlier && strcmp(earlier->id, listed->id) != 0)
        listed->id[0] = '\0';
    free(earlier);
    slot->pointer = listed;
}

void perf_build_ids_add(struct perf_build_ids *ids, struct cursor section)
{
    while (section.left && ids->by_path.count < MOST_PATHS) {
        struct perf_event_header header;
        cursor_read(&section, &header, sizeof(header));
        struct cursor entry = cursor_slice(&section, (uint64_t)header.size - sizeof(header));
        cursor_u32(&entry); // the machine's pid
        const uint8_t *id = cursor_take(&entry, ID_ROOM);
        size_t size = cursor_u8(&entry);
        cursor_take(&entry, 3);
        const char *path = cursor_string(&entry);
        if (entry.failed)
            return;
        if (!(header.misc & MISC_HAS_ID_SIZE)) // then a shorter id is padded with zeros
            for (size = ID_ROOM; size && !memcmp(id + size - 4, "\0\0\0", 4);)
                size -= 4;
        if ((header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_USER)
            add_path(ids, path, id, min_u64(size, ID_ROOM));
    }
}

static struct error *pass_fact(struct sink *sink, enum fact_kind kind, const void *fact)
{
    struct build_id_filler *filler = CONTAINER_OF(sink, struct build_id_filler, relay.sink);
    if (kind != FACT_OBJECT)
        return filler->relay.next->fact(filler->relay.next, kind, fact);
    struct object object = *(const struct object *)fact;
    const struct listed *listed =
        map_pointer(&filler->ids->by_path, hash_bytes(object.path, strlen(object.path)), 0);
    if (listed && !strcmp(listed->path, object.path) && !(object.build_id && object.build_id[0]))
        object.build_id = listed->id;
    return filler->relay.next->fact(filler->relay.next, kind, &object);
}

struct sink *build_id_filler_init(struct build_id_filler *filler, const struct perf_build_ids *ids,
                                  struct sink *next)
{
    *filler = (struct build_id_filler){relay_to(next, pass_fact), ids};
    return &filler->relay.sink;
}
