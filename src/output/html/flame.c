#include "output/html/flame.h"
#include "output/html/blocks.h"
#include "output/short_names.h"
#include "pagesnoop/tally/call_tree.h"

enum {
    WIDEST_NAME = 60
};

struct ranked_name {
    bool is_drawn;
    double weight;
    size_t index;
};

DEFINE_ORDER(drawn_first, struct ranked_name,
             COMPARE(b->is_drawn, a->is_drawn) ?: COMPARE(b->weight, a->weight) ?: COMPARE(a->index, b->index))

// The names of the nodes, and the heaviest others up to the limit, so that a search finds those
// too. Fills in where each is written.
static void put_names(struct json *out, const struct call_tree *tree, size_t limit, size_t *places)
{
    size_t count = tree->names.strings.count;
    AUTO_FREE struct ranked_name *ranked = xcalloc(count + 1, sizeof(*ranked));
    for (size_t i = 0; i < count; i++)
        ranked[i] = (struct ranked_name){.weight = tree->functions[i].weight, .index = i};
    VECTOR_FOR_EACH(node, &tree->nodes)
        ranked[node->name].is_drawn = true;
    qsort(ranked, count, sizeof(*ranked), drawn_first);

    AUTO_TABLE struct table names = {0};
    table_add_columns(&names, &(struct column){.name = "function", .type = CELL_NAME}, 1);
    for (size_t i = 0; i < min_u64(count, limit); i++)
        *table_add_row(&names) = cell_text(tree->names.strings.items[ranked[i].index].text);
    AUTO(short_names_deinit) struct short_names shortened;
    short_names_init(&shortened, &names, 0, WIDEST_NAME, true);
    json_open(out, "functions", '[');
    for (size_t i = 0; i < names.row_count; i++) {
        const struct function_share *share = &tree->functions[ranked[i].index];
        places[ranked[i].index] = i;
        json_open(out, NULL, '[');
        html_put_text(out, NULL, table_row(&names, i)->text);
        html_put_text(out, NULL,
                      ranked[i].is_drawn ? short_name_of(&shortened, table_row(&names, i)) : NULL);
        json_cell(out, NULL, CELL_PERCENT, cell_percent(share->weight, tree->nodes.items->weight));
        json_cell(out, NULL, CELL_PERCENT, cell_percent(share->hidden, tree->nodes.items->weight));
        json_close(out, ']');
    }
    json_close(out, ']');
    html_put_number(out, "omittedFunctions", count - names.row_count);
}

void html_put_flame(struct json *out, const struct stack_profile *stacks, uint64_t event,
                    size_t limit)
{
    AUTO(call_tree_deinit) struct call_tree tree;
    call_tree_init(&tree, stacks, event, limit);
    AUTO_FREE size_t *places = xcalloc(tree.names.strings.count + 1, sizeof(*places));
    json_open(out, "flame", '{');
    put_names(out, &tree, limit, places);
    json_open(out, "calls", '[');
    VECTOR_FOR_EACH(node, &tree.nodes) {
        json_open(out, NULL, '[');
        html_put_number(out, NULL, node->parent);
        html_put_number(out, NULL, places[node->name]);
        html_put_number(out, NULL, node->samples);
        html_put_split(out, node->sizes.items, node->sizes.count, tree.nodes.items->weight);
        json_close(out, ']');
    }
    json_close(out, ']');
    json_cell(out, "isPartial", CELL_BOOLEAN, cell_number(tree.is_partial));
    json_close(out, '}');
}
