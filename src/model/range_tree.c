// A treap with counted references to its nodes.
#include "pagesnoop/model/range_tree.h"

#include "pagesnoop/base/alloc.h"
#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/base/map.h"

enum {
    LOWER,
    HIGHER
};

struct range_node {
    struct range_node *children[2];
    uint32_t references, priority;
    struct mapping_range range;
};

static _Atomic size_t nodes_in_use;
static _Atomic uint64_t insertions, removals;

struct range_tree_totals range_tree_totals(void)
{
    enum {
        OVERHEAD = 16, // the allocator's
    };
    return (struct range_tree_totals){nodes_in_use * (sizeof(struct range_node) + OVERHEAD),
                                      insertions, removals};
}

static struct range_node *retain(struct range_node *node)
{
    if (node)
        node->references++;
    return node;
}

static void release(struct range_node *node)
{
    if (!node || --node->references)
        return;
    release(node->children[LOWER]);
    release(node->children[HIGHER]);
    mapping_release(node->range.mapping);
    free(node);
    nodes_in_use--;
}

static struct range_node *node_create(const struct mapping_range *range, uint32_t priority)
{
    struct range_node *node = xmalloc(sizeof(*node));
    *node = (struct range_node){.references = 1, .priority = priority, .range = *range};
    mapping_retain(range->mapping);
    nodes_in_use++;
    return node;
}

// Makes the node at `link` one that no other tree shares. The link must not be shared itself.
static struct range_node *own(struct range_node **link)
{
    struct range_node *shared = *link;
    if (shared->references == 1) // NOLINT(clang-analyzer-core.NullDereference): paths end at a node
        return shared;
    struct range_node *copy = node_create(&shared->range, shared->priority);
    copy->children[LOWER] = retain(shared->children[LOWER]);
    copy->children[HIGHER] = retain(shared->children[HIGHER]);
    shared->references--;
    return *link = copy;
}

struct range_tree range_tree_copy(const struct range_tree *tree)
{
    return (struct range_tree){retain(tree->root), tree->count};
}

void range_tree_deinit(struct range_tree *tree)
{
    release(tree->root);
    *tree = (struct range_tree){0};
}

const struct mapping_range *range_tree_find(const struct range_tree *tree, uint64_t start,
                                            uint64_t end)
{
    const struct mapping_range *lowest = NULL;
    for (const struct range_node *node = tree->root; node && !(lowest && lowest->start <= start);) {
        bool ends_above = node->range.end > start;
        lowest = ends_above ? &node->range : lowest;
        node = node->children[ends_above ? LOWER : HIGHER];
    }
    return lowest && lowest->start < end && start < end ? lowest : NULL;
}

const struct mapping_range *range_tree_find_before(const struct range_tree *tree, uint64_t address)
{
    const struct mapping_range *highest = NULL;
    for (const struct range_node *node = tree->root; node;) {
        bool is_before = node->range.end <= address;
        highest = is_before ? &node->range : highest;
        node = node->children[is_before ? HIGHER : LOWER];
    }
    return highest;
}

static void walk(const struct range_node *node,
                 void (*visit)(const struct mapping_range *range, void *context), void *context)
{
    for (; node; node = node->children[HIGHER]) {
        walk(node->children[LOWER], visit, context);
        visit(&node->range, context);
    }
}

void range_tree_walk(const struct range_tree *tree,
                     void (*visit)(const struct mapping_range *range, void *context), void *context)
{
    walk(tree->root, visit, context);
}

void range_tree_insert(struct range_tree *tree, const struct mapping_range *range)
{
    // An address of ours is the seed, so that no file can choose the tree's shape.
    struct range_node *node =
        node_create(range, (uint32_t)hash_u64(++insertions + (uintptr_t)&insertions));
    struct range_node **link = &tree->root;
    while (*link && (*link)->priority > node->priority) {
        struct range_node *parent = own(link);
        link = &parent->children[range->start > parent->range.start];
    }
    struct range_node *rest = *link;
    *link = node;
    struct range_node **ends[] = {&node->children[LOWER], &node->children[HIGHER]};
    while (rest) {
        int side = own(&rest)->range.start > range->start ? HIGHER : LOWER;
        *ends[side] = rest;
        ends[side] = &rest->children[!side];
        rest = TAKE(*ends[side]);
    }
    tree->count++;
}

static struct range_node **own_path(struct range_tree *tree, uint64_t start)
{
    struct range_node **link = &tree->root;
    for (struct range_node *node; (node = own(link))->range.start != start;)
        link = &node->children[start > node->range.start];
    return link;
}

struct mapping_range *range_tree_edit(struct range_tree *tree, uint64_t start)
{
    return &(*own_path(tree, start))->range;
}

void range_tree_remove(struct range_tree *tree, uint64_t start)
{
    struct range_node **link = own_path(tree, start);
    struct range_node *node = *link;
    struct range_node *halves[] = {TAKE(node->children[LOWER]), TAKE(node->children[HIGHER])};
    while (halves[LOWER] && halves[HIGHER]) {
        int side = halves[HIGHER]->priority > halves[LOWER]->priority ? HIGHER : LOWER;
        *link = own(&halves[side]);
        link = &halves[side]->children[!side];
        halves[side] = *link;
    }
    *link = halves[LOWER] ? halves[LOWER] : halves[HIGHER];
    release(node);
    tree->count--;
    removals++;
}
