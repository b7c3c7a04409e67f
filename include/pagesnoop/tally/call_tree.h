#pragma once

// The samples' stacks merged from their roots, with the page sizes beneath each call.

#include "pagesnoop/base/string_table.h"
#include "pagesnoop/tally/stack_profile.h"

// Its figures take in those of its callees. A parent comes before its children.
struct call_node {
    uint64_t event;
    size_t parent; // an index; its own for the root of an event, which has no name
    size_t name;   // an index
    uint64_t samples;
    double weight;
    VECTOR(struct size_share) sizes; // without their kinds
};

// All zeros is empty.
struct call_tree {
    VECTOR(struct call_node) nodes;
    struct string_table names;
};

// It stays empty unless some sample had a stack. Those that had none go under "[no stack]".
void call_tree_init(struct call_tree *tree, const struct stack_profile *profile);
void call_tree_deinit(struct call_tree *tree);
