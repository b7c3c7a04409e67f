// A hash table of records that start with a fixed number of key words. Records are numbered in
// order of arrival and stored end to end, so that a quarter of a million of them stay small.
#pragma once

#include "pagesnoop/base/map.h"

struct group_slot {
    uint32_t hash;
    uint32_t number; // plus 1
};

// Set the two sizes, in words; the rest start as zeros.
struct groups {
    size_t key_words, record_words;
    uint64_t *records;
    size_t count, records_size;
    struct group_slot *slots;
    size_t slot_count;
};

void groups_deinit(struct groups *groups);
// Finds or adds the record for each of `count` keys, which lie end to end. A new record is all
// zeros after its key. Taking many at once lets their cache misses overlap.
void groups_find(struct groups *groups, const uint64_t *keys, size_t count, uint32_t *numbers);

// Valid until the next groups_find.
static inline uint64_t *groups_record(const struct groups *groups, size_t number)
{
    return groups->records + number * groups->record_words;
}
