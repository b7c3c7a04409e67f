// Distinct strings in their order of arrival, each with a count. All zeros is an empty table.
#pragma once

#include "pagesnoop/base/map.h"
#include "pagesnoop/base/vector.h"

struct counted_string {
    char *text;
    uint64_t count;
};

struct string_table {
    VECTOR(struct counted_string) strings; // whoever reorders them must add no more
    struct map indexes;                    // (hash, collisions before it) to an index plus 1
};

void string_table_deinit(struct string_table *table);
// Adds to the string's count, and returns its index. A new string is copied.
size_t string_table_add(struct string_table *table, const char *text, uint64_t count);
