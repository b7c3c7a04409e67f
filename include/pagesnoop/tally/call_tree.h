#pragma once

// One event's stacks merged from their roots, with the page sizes beneath each call. Only the
// heaviest calls are made, so its cost follows the distinct frames and not their inlined calls.

#include "pagesnoop/base/string_table.h"
#include "pagesnoop/tally/size_shares.h"
#include "pagesnoop/tally/stack_profile.h"

// Its figures take in those of its callees.
struct call_node {
    size_t parent; // an index; 0 for the root, which has no name
    size_t name;   // an index
    uint64_t samples;
    double weight;
    size_share_list sizes;
};

// Of the samples with this function on their stack, each counted once.
struct function_share {
    double weight;
    double hidden; // the part whose outermost call of it has no node
};

// All zeros is empty.
struct call_tree {
    VECTOR(struct call_node) nodes; // the heaviest first, so a parent before its children
    struct string_table names;
    struct function_share *functions; // for each name
    bool is_partial;
};

// It has at most `limit` nodes, and none unless some sample had a stack. Those that had none go
// under "[no stack]".
void call_tree_init(struct call_tree *tree, const struct stack_profile *profile, uint64_t event,
                    size_t limit);
void call_tree_deinit(struct call_tree *tree);
