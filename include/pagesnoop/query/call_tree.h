#pragma once

// The samples' stacks merged from their roots, with the page sizes beneath each call.

#include "pagesnoop/query/view.h"

#define CALL_TREE_COLUMNS                                                             \
    (SAMPLE_BIT(SAMPLE_EVENT) | SAMPLE_BIT(SAMPLE_PERIOD) | SAMPLE_BIT(SAMPLE_SITE) | \
     SAMPLE_BIT(SAMPLE_STACK) | SAMPLE_BIT(SAMPLE_PAGE_SHIFT))

// Its figures take in those of its callees. A parent comes before its children.
struct call_node {
    uint64_t event;
    size_t parent; // an index; its own for the root of an event, which has no name
    size_t name;   // an index
    uint64_t samples;
    double weight;
    VECTOR(struct size_share) sizes; // without their kinds
};

// The samples that are alike in all that matters here.
struct call_count {
    struct size_share share;
    uint64_t event, site, frame;
};

// All zeros is empty.
struct call_tree {
    VECTOR(struct call_node) nodes;
    VECTOR(char *) names;

    VECTOR(struct call_count) counts;
    struct map count_index; // to an index plus 1
};

void call_tree_deinit(struct call_tree *tree);
void call_tree_add(struct call_tree *tree, const struct sample *sample);

// Builds the nodes, if any sample had a stack. Those that had none go under "[no stack]".
void call_tree_finish(struct call_tree *tree, const struct catalog *catalog);
