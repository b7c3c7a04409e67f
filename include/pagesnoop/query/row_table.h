// A hash table of records that start with a fixed number of key words. Records are numbered in
// order of arrival and stored end to end, so that a quarter of a million of them stay small.
#pragma once

#include "pagesnoop/base/map.h"

struct row_slot {
    uint32_t hash;
    uint32_t number; // plus 1
};

// Set the two sizes, in words; the rest start as zeros.
struct row_table {
    size_t key_words, record_words;
    uint64_t *records;
    size_t count, records_size;
    struct row_slot *slots;
    size_t slot_count;
    uint32_t last_found;
};

void row_table_deinit(struct row_table *table);
// Finds or adds the record for each of `count` keys, which lie end to end. A new record is all
// zeros after its key. Taking many at once lets their cache misses overlap.
void row_table_find(struct row_table *table, const uint64_t *keys, size_t count, uint32_t *numbers);
uint32_t row_table_find_one(struct row_table *table, const uint64_t *key);

// Valid until the next row_table_find.
static inline uint64_t *row_table_record(const struct row_table *table, size_t number)
{
    return table->records + number * table->record_words;
}
