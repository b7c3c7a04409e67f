#include "pagesnoop/query/row_table.h"

#include "pagesnoop/base/alloc.h"

#include <string.h>
#include <sys/mman.h>

enum {
    RUN = 64,
    HUGE_STEP = 2 << 20,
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

void row_table_deinit(struct row_table *table)
{
    release(table->records, table->records_size);
    release(table->slots, table->slot_count * sizeof(*table->slots));
}

static uint32_t hash_key(const uint64_t *key, size_t words)
{
    uint64_t hash = (uintptr_t)hash_key; // differs from run to run, so no file can aim at one slot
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

static void make_room(struct row_table *table, size_t extra)
{
    size_t wanted = table->count + extra;
    if (wanted > INT32_MAX)
        alloc_fail();
    size_t size = wanted * table->record_words * sizeof(uint64_t);
    if (size > table->records_size) {
        size =
            size < HUGE_STEP ? (size_t)2 << log2_u64(size) : align_up(size + size / 4, HUGE_STEP);
        table->records = resize(table->records, table->records_size, size);
        table->records_size = size;
    }
    if (wanted * 8 <= table->slot_count * 5)
        return;
    size_t count = table->slot_count ? table->slot_count * 2 : 4 * RUN;
    struct row_slot *slots = resize(NULL, 0, count * sizeof(*slots));
    for (size_t old = 0; old < table->slot_count; old++) {
        if (!table->slots[old].number)
            continue;
        size_t i = table->slots[old].hash & (count - 1);
        while (slots[i].number)
            i = (i + 1) & (count - 1);
        slots[i] = table->slots[old];
    }
    release(table->slots, table->slot_count * sizeof(*slots));
    table->slots = slots;
    table->slot_count = count;
}

// The first slot from `i` on that is free or has the hash.
static size_t probe(const struct row_table *table, size_t i, uint32_t hash)
{
    size_t mask = table->slot_count - 1;
    for (i &= mask; table->slots[i].number && table->slots[i].hash != hash;)
        i = (i + 1) & mask;
    return i;
}

static uint32_t find(struct row_table *table, const uint64_t *key, uint32_t hash)
{
    for (size_t i = probe(table, hash, hash);; i = probe(table, i + 1, hash)) {
        struct row_slot *slot = &table->slots[i];
        if (!slot->number) {
            uint64_t *record = row_table_record(table, table->count++);
            memcpy(record, key, table->key_words * sizeof(*key));
            *slot = (struct row_slot){hash, (uint32_t)table->count};
            return slot->number - 1;
        }
        if (keys_equal(row_table_record(table, slot->number - 1), key, table->key_words))
            return slot->number - 1;
    }
}

static void find_run(struct row_table *table, const uint64_t *keys, size_t count, uint32_t *numbers)
{
    size_t words = table->key_words;
    uint32_t hashes[RUN];
    uint8_t changes[RUN]; // where the key differs from the one before
    size_t change_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (i && keys_equal(keys + i * words, keys + (i - 1) * words, words))
            continue;
        uint32_t hash = hashes[change_count] = hash_key(keys + i * words, words);
        changes[change_count++] = (uint8_t)i;
        __builtin_prefetch(&table->slots[hash & (table->slot_count - 1)]);
    }
    for (size_t i = 0; i < change_count; i++) {
        uint32_t number = table->slots[probe(table, hashes[i], hashes[i])].number;
        if (number) {
            const uint64_t *record = row_table_record(table, number - 1);
            __builtin_prefetch(record);
            __builtin_prefetch(record + table->record_words / 2);
            __builtin_prefetch(record + table->record_words - 1);
        }
    }
    for (size_t i = 0; i < change_count; i++) {
        uint32_t number = find(table, keys + changes[i] * words, hashes[i]);
        size_t end = i + 1 < change_count ? changes[i + 1] : count;
        for (size_t same = changes[i]; same < end; same++)
            numbers[same] = number;
    }
}

// A program that sweeps its memory again meets the rows in the order in which it made them.
static size_t follow_rows(const struct row_table *table, const uint64_t *keys, size_t count,
                          uint32_t *numbers)
{
    size_t words = table->key_words, i = 0;
    for (uint32_t next = table->last_found + 1;
         i < count && next < table->count &&
         keys_equal(row_table_record(table, next), keys + i * words, words);)
        numbers[i++] = next++;
    return i;
}

void row_table_find(struct row_table *table, const uint64_t *keys, size_t count, uint32_t *numbers)
{
    for (size_t done = 0; done < count; table->last_found = numbers[done - 1]) {
        const uint64_t *rest = keys + done * table->key_words;
        size_t found = follow_rows(table, rest, count - done, numbers + done);
        if (!found) {
            make_room(table, RUN);
            found = min_u64(RUN, count - done);
            find_run(table, rest, found, numbers + done);
        }
        done += found;
    }
}

uint32_t row_table_find_one(struct row_table *table, const uint64_t *key)
{
    make_room(table, 1);
    return find(table, key, hash_key(key, table->key_words));
}
