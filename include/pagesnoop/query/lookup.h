// Works out something for each sample from a key's value, once for each distinct input.
#pragma once

#include "pagesnoop/query/keys.h"
#include "pagesnoop/query/row_table.h"

typedef uint64_t key_function(void *context, const struct key_input *input,
                              const struct cell *value);

// Sets `results` for the samples at `indexes`. `cache` belongs to this key and function.
void key_apply(enum key key, struct key_input *input, const struct batch *batch,
               const uint32_t *indexes, size_t count, key_function *function, void *context,
               struct map *cache, uint64_t *results);

// A name that is unique only within its home.
struct local_name {
    enum key key;
    const char *name, *home;
    uint64_t word;
    bool collides; // a row of it would read like one of a namesake
    size_t depth;  // of the path that its cell shows
};

// Numbers the values of keys: equal values get equal words, and the unknown gets 0. Set
// `input.catalog` and `input.interval`; the rest start as zeros.
struct lookup {
    struct key_input input;
    struct map caches[MOST_KEYS];
    struct map numbering;      // (hash of a value, key and collisions before it) to its word
    VECTOR(struct cell) cells; // by word, less 1
    VECTOR(struct local_name) local_names; // in the order of their words
    VECTOR(char *) strings;
};

void lookup_deinit(struct lookup *lookup);
void lookup_words(struct lookup *lookup, enum key key, const struct batch *batch,
                  const uint32_t *indexes, size_t count, uint64_t *words);

// Finds the rows that differ only in the homes of their names. The keys' words start at `first`.
void lookup_find_collisions(struct lookup *lookup, const struct row_table *rows,
                            const struct key_list *keys, size_t first);
// Gives a name that collides in one of the lookups, in all of them, as much of the path as tells
// its homes apart.
void lookups_qualify(struct lookup *const *lookups, size_t count);
// Its strings live as long as the lookup.
static inline struct cell lookup_cell(const struct lookup *lookup, uint64_t word)
{
    return word ? lookup->cells.items[word - 1] : CELL_EMPTY;
}
