#include "pagesnoop/analysis/groups.h"

#include "pagesnoop/base/vector.h"

#include <string.h>

enum {
    RUN = 64
};

void groups_deinit(struct groups *groups)
{
    free(groups->records);
    free(groups->slots);
}

static uint32_t hash_key(const uint64_t *key, size_t words)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < words; i++)
        hash = ((hash << 31 | hash >> 33) + key[i]) * UINT64_C(0x9e3779b97f4a7c15);
    return (uint32_t)hash_u64(hash);
}

static bool keys_equal(const uint64_t *a, const uint64_t *b, size_t words)
{
    uint64_t difference = 0;
    for (size_t i = 0; i < words; i++)
        difference |= a[i] ^ b[i];
    return !difference;
}

static void make_room(struct groups *groups, size_t extra)
{
    size_t wanted = groups->count + extra;
    if (wanted > INT32_MAX)
        alloc_fail();
    if (wanted > groups->capacity)
        groups->records = vector_grow(groups->records, &groups->capacity, wanted,
                                      groups->record_words * sizeof(uint64_t));
    if (wanted * 8 <= groups->slot_count * 5)
        return;
    size_t count = groups->slot_count ? groups->slot_count * 2 : 4 * RUN;
    struct group_slot *slots = xcalloc(count, sizeof(*slots));
    for (size_t old = 0; old < groups->slot_count; old++) {
        if (!groups->slots[old].number)
            continue;
        size_t i = groups->slots[old].hash & (count - 1);
        while (slots[i].number)
            i = (i + 1) & (count - 1);
        slots[i] = groups->slots[old];
    }
    free(groups->slots);
    groups->slots = slots;
    groups->slot_count = count;
}

// The first slot from `i` on that is free or has the hash.
static size_t probe(const struct groups *groups, size_t i, uint32_t hash)
{
    size_t mask = groups->slot_count - 1;
    for (i &= mask; groups->slots[i].number && groups->slots[i].hash != hash;)
        i = (i + 1) & mask;
    return i;
}

static uint32_t find(struct groups *groups, const uint64_t *key, uint32_t hash)
{
    for (size_t i = probe(groups, hash, hash);; i = probe(groups, i + 1, hash)) {
        struct group_slot *slot = &groups->slots[i];
        if (!slot->number) {
            uint64_t *record = groups_record(groups, groups->count++);
            memset(record, 0, groups->record_words * sizeof(*record));
            memcpy(record, key, groups->key_words * sizeof(*key));
            *slot = (struct group_slot){hash, (uint32_t)groups->count};
            return slot->number - 1;
        }
        if (keys_equal(groups_record(groups, slot->number - 1), key, groups->key_words))
            return slot->number - 1;
    }
}

static void find_run(struct groups *groups, const uint64_t *keys, size_t count, uint32_t *numbers)
{
    size_t words = groups->key_words;
    uint32_t hashes[RUN];
    uint8_t changes[RUN]; // where the key differs from the one before
    size_t change_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (i && keys_equal(keys + i * words, keys + (i - 1) * words, words))
            continue;
        uint32_t hash = hashes[change_count] = hash_key(keys + i * words, words);
        changes[change_count++] = (uint8_t)i;
        __builtin_prefetch(&groups->slots[hash & (groups->slot_count - 1)]);
    }
    for (size_t i = 0; i < change_count; i++) {
        uint32_t number = groups->slots[probe(groups, hashes[i], hashes[i])].number;
        if (number) {
            __builtin_prefetch(groups_record(groups, number - 1));
            __builtin_prefetch(groups_record(groups, number) - 1);
        }
    }
    for (size_t i = 0; i < change_count; i++) {
        uint32_t number = find(groups, keys + changes[i] * words, hashes[i]);
        size_t end = i + 1 < change_count ? changes[i + 1] : count;
        for (size_t same = changes[i]; same < end; same++)
            numbers[same] = number;
    }
}

void groups_find(struct groups *groups, const uint64_t *keys, size_t count, uint32_t *numbers)
{
    for (size_t done = 0; done < count; done += RUN) {
        make_room(groups, RUN);
        find_run(groups, keys + done * groups->key_words, min_u64(RUN, count - done),
                 numbers + done);
    }
}
