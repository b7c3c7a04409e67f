// A hash map from two words to one word or pointer. All zeros is an empty map. Pointers to values
// are valid until the next insertion or removal.
#pragma once

#include "pagesnoop/base/util.h"

union map_value {
    uint64_t number;
    void *pointer;
};

struct map_entry {
    uint64_t key, subkey;
    union map_value value;
    bool used;
};

struct map {
    struct map_entry *entries;
    size_t count, capacity;
    size_t recent; // where map_pointer_again last found a key; only a guess
};

// The body must not insert or remove.
#define MAP_FOR_EACH(entry, map) \
    for (struct map_entry * (entry) = map_next(map, NULL); (entry); (entry) = map_next(map, entry))

// Removes the entries for which `is_kept`, an expression in the pointer `entry`, is false.
#define MAP_KEEP_IF(entry, map_, is_kept)                                          \
    do {                                                                           \
        struct map kept_ = {0};                                                    \
        map_reserve(&kept_, (map_)->count);                                        \
        MAP_FOR_EACH(entry, map_)                                                  \
            if (is_kept)                                                           \
                *map_slot(&kept_, (entry)->key, (entry)->subkey) = (entry)->value; \
        map_deinit(map_);                                                          \
        *(map_) = kept_;                                                           \
    } while (0)

static inline uint64_t hash_u64(uint64_t value)
{
    value = (value ^ (value >> 32)) * UINT64_C(0x9e3779b97f4a7c15);
    value = (value ^ (value >> 29)) * UINT64_C(0xd6e8feb86659fd93);
    return value ^ (value >> 32);
}

uint64_t hash_bytes(const void *bytes, size_t size);
// NULL gives 0.
uint64_t hash_text(const char *text);

void map_deinit(struct map *map);
// The same for a map of pointers, which it frees too.
void map_free_all(struct map *map);
union map_value *map_find(const struct map *map, uint64_t key, uint64_t subkey);
// Makes room for this many entries in all. Entries that come in the order of a larger map would
// otherwise pile up at one end.
void map_reserve(struct map *map, size_t count);
// Finds the value, or adds it as 0.
union map_value *map_slot(struct map *map, uint64_t key, uint64_t subkey);
// For a map of pointers: finds the record, or adds one of this size that is all zeros.
void *map_record(struct map *map, uint64_t key, uint64_t subkey, size_t size);
// Returns whether the key was there.
bool map_remove(struct map *map, uint64_t key, uint64_t subkey);
struct map_entry *map_next(const struct map *map, const struct map_entry *after);

static inline void *map_pointer(const struct map *map, uint64_t key, uint64_t subkey)
{
    union map_value *value = map_find(map, key, subkey);
    return value ? value->pointer : NULL;
}

static inline uint64_t map_number(const struct map *map, uint64_t key, uint64_t subkey)
{
    union map_value *value = map_find(map, key, subkey);
    return value ? value->number : 0;
}

// As map_pointer, and faster where the same key comes many times in a row.
static inline void *map_pointer_again(struct map *map, uint64_t key, uint64_t subkey)
{
    const struct map_entry *entry = map->count ? &map->entries[map->recent] : NULL;
    if (entry && entry->used && entry->key == key && entry->subkey == subkey)
        return entry->value.pointer;
    union map_value *value = map_find(map, key, subkey);
    if (!value)
        return NULL;
    map->recent = (size_t)(CONTAINER_OF(value, struct map_entry, value) - map->entries);
    return value->pointer;
}
