// A sample's value for a key as one word, equal for equal values and 0 for the unknown.
#pragma once

#include "pagesnoop/model/sample.h"
#include "pagesnoop/query/keys.h"

// Set `catalog`; the rest start as zeros.
struct lookup {
    const struct catalog *catalog;
    struct map words;     // (key, id) to its word
    struct map numbering; // (hash of a name, collisions before it) to its word
    VECTOR(char *) names; // by word, less 1
};

void lookup_deinit(struct lookup *lookup);
// For any key but the address keys and `time`. A mapping's word is that of its name.
void lookup_words(struct lookup *lookup, enum key key, const struct batch *batch,
                  const uint32_t *indexes, size_t count, uint64_t *words);
// Its text lives as long as the lookup.
struct cell lookup_cell(const struct lookup *lookup, enum key key, uint64_t word);

// The site's function, or OBJECT+0xOFFSET, or NULL. Free it.
char *site_function_name(const struct catalog *catalog, uint64_t id);
