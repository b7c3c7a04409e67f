#include "pagesnoop/tally/call_tree.h"

#include "pagesnoop/query/stacks.h"

#include <string.h>

void call_tree_deinit(struct call_tree *tree)
{
    VECTOR_FOR_EACH(node, &tree->nodes)
        VECTOR_FREE(&node->sizes);
    VECTOR_FREE(&tree->nodes);
    string_table_deinit(&tree->names);
}

static void add_share(struct call_node *node, const struct size_share *share)
{
    node->samples += share->samples;
    node->weight += share->weight;
    VECTOR_FOR_EACH(size, &node->sizes) {
        if (size->page_size == share->page_size) {
            size->samples += share->samples;
            size->weight += share->weight;
            return;
        }
    }
    VECTOR_PUSH(&node->sizes, *share);
}

// Counts the samples in a callee of `parent`, or without a name in their event's root. Returns that
// node. `indexes` has each one's index plus 1, by (parent plus 1, name), or (0, event) for a root.
static size_t descend(struct call_tree *tree, struct map *indexes, size_t parent, const char *name,
                      const struct stack_row *row)
{
    struct call_node node = {.event = row->event,
                             .parent = name ? parent : tree->nodes.count,
                             .name = string_table_add(&tree->names, name ?: "", 0)};
    union map_value *index =
        map_slot(indexes, name ? parent + 1 : 0, name ? node.name : row->event);
    if (!index->number) {
        VECTOR_PUSH(&tree->nodes, node);
        index->number = tree->nodes.count;
    }
    add_share(&tree->nodes.items[index->number - 1],
              &(struct size_share){.page_size = shift_size(row->page_shift),
                                   .samples = row->samples,
                                   .weight = (double)row->weight});
    return index->number - 1;
}

void call_tree_init(struct call_tree *tree, const struct stack_profile *profile)
{
    *tree = (struct call_tree){0};
    bool has_stacks = false;
    VECTOR_FOR_EACH(row, &profile->rows)
        has_stacks |= row->stack != 0;
    if (!has_stacks)
        return;
    AUTO(map_deinit) struct map indexes = {0};
    VECTOR_FOR_EACH(row, &profile->rows) {
        AUTO(stack_deinit) struct stack stack;
        stack_init(&stack, profile->catalog, row->stack ? row->site : 0, row->stack);
        size_t node = descend(tree, &indexes, 0, NULL, row);
        if (stack.is_cut || !stack.calls.count)
            node = descend(tree, &indexes, node, stack.calls.count ? "[cut]" : "[no stack]", row);
        for (size_t i = stack.calls.count; i-- > 0;)
            node = descend(tree, &indexes, node, stack.calls.items[i].function, row);
    }
}
