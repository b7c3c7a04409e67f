#include "pagesnoop/base/map.h"

#include "pagesnoop/base/alloc.h"

#include <string.h>

enum {
    SMALLEST_CAPACITY = 8
};

uint64_t hash_bytes(const void *bytes, size_t size)
{
    uint64_t hash = hash_u64(size);
    for (size_t done = 0; done < size; done += sizeof(uint64_t)) {
        uint64_t word = 0;
        memcpy(&word, (const char *)bytes + done, min_u64(sizeof(word), size - done));
        hash = hash_u64(hash ^ word);
    }
    return hash;
}

uint64_t hash_text(const char *text)
{
    return text ? hash_bytes(text, strlen(text)) : 0;
}

void map_deinit(struct map *map)
{
    free(map->entries);
    *map = (struct map){0};
}

static size_t home_of(const struct map *map, uint64_t key, uint64_t subkey)
{
    return hash_u64(key + subkey * UINT64_C(0xc2b2ae3d27d4eb4f)) & (map->capacity - 1);
}

// The entry with this key, or the free one where it belongs.
static struct map_entry *probe(const struct map *map, uint64_t key, uint64_t subkey)
{
    for (size_t i = home_of(map, key, subkey);; i = (i + 1) & (map->capacity - 1)) {
        struct map_entry *entry = &map->entries[i];
        if (!entry->used || (entry->key == key && entry->subkey == subkey))
            return entry;
    }
}

static void resize(struct map *map, size_t capacity)
{
    struct map old = *map;
    map->capacity = capacity;
    map->recent = 0;
    map->entries = xcalloc(map->capacity, sizeof(*map->entries));
    MAP_FOR_EACH(entry, &old)
        *probe(map, entry->key, entry->subkey) = *entry;
    free(old.entries);
}

void map_reserve(struct map *map, size_t count)
{
    if (count * 4 > map->capacity * 3)
        resize(map, max_u64(SMALLEST_CAPACITY, UINT64_C(2) << log2_u64(count * 4 / 3)));
}

union map_value *map_find(const struct map *map, uint64_t key, uint64_t subkey)
{
    if (!map->count)
        return NULL;
    struct map_entry *entry = probe(map, key, subkey);
    return entry->used ? &entry->value : NULL;
}

union map_value *map_slot(struct map *map, uint64_t key, uint64_t subkey)
{
    if (map->count * 4 >= map->capacity * 3)
        resize(map, max_u64(SMALLEST_CAPACITY, map->capacity * 2));
    struct map_entry *entry = probe(map, key, subkey);
    if (!entry->used) {
        *entry = (struct map_entry){.key = key, .subkey = subkey, .used = true};
        map->count++;
    }
    return &entry->value;
}

void *map_record(struct map *map, uint64_t key, uint64_t subkey, size_t size)
{
    union map_value *slot = map_slot(map, key, subkey);
    if (!slot->pointer)
        slot->pointer = xcalloc(1, size);
    return slot->pointer;
}

bool map_remove(struct map *map, uint64_t key, uint64_t subkey)
{
    union map_value *value = map_find(map, key, subkey);
    if (!value)
        return false;
    // Pull later entries into the hole, so that no probe ends early at it.
    size_t mask = map->capacity - 1;
    size_t hole = (size_t)(CONTAINER_OF(value, struct map_entry, value) - map->entries);
    for (size_t i = (hole + 1) & mask; map->entries[i].used; i = (i + 1) & mask) {
        size_t home = home_of(map, map->entries[i].key, map->entries[i].subkey);
        if (((i - home) & mask) >= ((i - hole) & mask)) {
            map->entries[hole] = map->entries[i];
            hole = i;
        }
    }
    map->entries[hole].used = false;
    map->count--;
    if (map->capacity > SMALLEST_CAPACITY && map->count * 8 < map->capacity)
        resize(map, map->capacity / 2);
    return true;
}

struct map_entry *map_next(const struct map *map, const struct map_entry *after)
{
    for (size_t i = after ? (size_t)(after - map->entries) + 1 : 0; i < map->capacity; i++)
        if (map->entries[i].used)
            return &map->entries[i];
    return NULL;
}

void map_free_all(struct map *map)
{
    MAP_FOR_EACH(entry, map)
        free(entry->value.pointer);
    map_deinit(map);
}
