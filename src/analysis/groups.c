#include "pagesnoop/analysis/groups.h"

#include "pagesnoop/base/alloc.h"

#include <string.h>
#include <sys/mman.h>

enum {
    RUN = 64
};

// Large tables are read at random, so they deserve huge pages, and malloc cannot grow memory that
// has been advised so without copying it. New bytes are zeros.
static void *resize(void *memory, size_t size, size_t new_size)
{
    memory = memory
                 ? mremap(memory, size, new_size, MREMAP_MAYMOVE)
                 : mmap(NULL, new_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        alloc_fail();
    (void)madvise(memory, new_size, MADV_HUGEPAGE);
    return memory;
}

static void release(void *memory, size_t size)
{
    if (memory)
        munmap(memory, size);
}

void groups_deinit(struct groups *groups)
{
    release(groups->records, groups->records_size);
    release(groups->slots, groups->slot_count * sizeof(*groups->slots));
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
    size_t size = wanted * groups->record_words * sizeof(uint64_t);
    if (size > groups->records_size) {
        size = (size_t)2 << log2_u64(size);
        groups->records = resize(groups->records, groups->records_size, size);
        groups->records_size = size;
    }
    if (wanted * 8 <= groups->slot_count * 5)
        return;
    size_t count = groups->slot_count ? groups->slot_count * 2 : 4 * RUN;
    struct group_slot *slots = resize(NULL, 0, count * sizeof(*slots));
    for (size_t old = 0; old < groups->slot_count; old++) {
        if (!groups->slots[old].number)
            continue;
        size_t i = groups->slots[old].hash & (count - 1);
        while (slots[i].number)
            i = (i + 1) & (count - 1);
        slots[i] = groups->slots[old];
    }
    release(groups->slots, groups->slot_count * sizeof(*slots));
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
            const uint64_t *record = groups_record(groups, number - 1);
            __builtin_prefetch(record);
            __builtin_prefetch(record + groups->record_words / 2);
            __builtin_prefetch(record + groups->record_words - 1);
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
