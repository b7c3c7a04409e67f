// A set of ranges that do not overlap, in address order. A copy shares its nodes with the original,
// and a change to either duplicates only the path to it: so forking a large table costs little.
#pragma once

#include "pagesnoop/model/address_space.h"

// All zeros is an empty tree. Its ranges hold references to their mappings.
struct range_tree {
    struct range_node *root;
    size_t count;
};

struct range_tree range_tree_copy(const struct range_tree *tree);
void range_tree_deinit(struct range_tree *tree);

// Pointers to ranges are valid until the tree next changes.
// The lowest range that overlaps [start, end), or NULL.
const struct mapping_range *range_tree_find(const struct range_tree *tree, uint64_t start,
                                            uint64_t end);
// The highest range that ends at or below the address, or NULL.
const struct mapping_range *range_tree_find_before(const struct range_tree *tree, uint64_t address);
void range_tree_walk(const struct range_tree *tree,
                     void (*visit)(const struct mapping_range *range, void *context),
                     void *context);

// It must overlap no other.
void range_tree_insert(struct range_tree *tree, const struct mapping_range *range);
// These two take the start of a range that is there. An edit must not make it overlap another.
struct mapping_range *range_tree_edit(struct range_tree *tree, uint64_t start);
void range_tree_remove(struct range_tree *tree, uint64_t start);

// Of all trees in the program.
struct range_tree_totals {
    size_t bytes; // in use, roughly
    uint64_t insertions, removals;
};
struct range_tree_totals range_tree_totals(void);
