// Which member of an object an access reaches.
#pragma once

#include "pagesnoop/types/instruction_set.h"
#include "types/value.h"

enum {
    DEEPEST_PATH = 24,
    MOST_CANDIDATES = 4
};

struct member_path {
    const struct type_member *members[DEEPEST_PATH]; // from the outside in
    size_t depth;
    // Below those, the members of a union that it may mean, or the neighbours that it covers.
    const struct type_member *candidates[MOST_CANDIDATES];
    size_t candidate_count; // may be more than are listed
    uint64_t offset, size;  // the bytes of the object that it can touch: an array counts whole
    struct type *pointer;   // the member's type, if it is a pointer and is accessed whole
};

// False if the access does not fit the type, as after a cast. `size` is 0 if it is not known.
bool member_path_find(struct type_table *table, struct value pointer, unsigned size, bool is_float,
                      struct member_path *path);

// Appends ".member.member", and ".{a|b}" for candidates.
void member_path_print(const struct member_path *path, struct buffer *text);

// Given two views of one address, whether the object of `inner` is that of `outer` or part of it.
bool pointer_encloses(struct type_table *table, struct value outer, struct value inner);
