#include "output/html/flame.h"
#include "output/html/blocks.h"
#include "output/short_names.h"

enum {
    WIDEST_NAME = 60
};

struct ranked_node {
    double weight;
    size_t index;
};

// No callee outweighs its caller, so in this order each node comes after its parent.
DEFINE_ORDER(heaviest_first, struct ranked_node,
             COMPARE(b->weight, a->weight) ?: COMPARE(a->index, b->index))

static void put_names(struct json *out, const struct table *names)
{
    AUTO(short_names_deinit) struct short_names shortened;
    short_names_init(&shortened, names, 0, WIDEST_NAME, true);
    json_open(out, "names", '[');
    VECTOR_FOR_EACH(cell, &names->cells) {
        json_open(out, NULL, '[');
        html_put_text(out, NULL, cell->text);
        html_put_text(out, NULL, short_name_of(&shortened, cell));
        json_close(out, ']');
    }
    json_close(out, ']');
}

void html_put_flame(struct json *out, const struct call_tree *tree, uint64_t event, size_t limit)
{
    VECTOR(struct ranked_node) ranked = {0};
    for (size_t i = 0; i < tree->nodes.count; i++)
        if (tree->nodes.items[i].event == event)
            VECTOR_PUSH(&ranked, (struct ranked_node){tree->nodes.items[i].weight, i});
    VECTOR_SORT(&ranked, heaviest_first);
    size_t count = min_u64(ranked.count, limit);

    AUTO(map_deinit) struct map places = {0}; // a node's, or with 1 a name's, in what is written
    AUTO_TABLE struct table names = {0};
    table_add_columns(&names, &(struct column){.name = "function", .type = CELL_NAME}, 1);
    json_open(out, "flame", '{');
    json_open(out, "calls", '[');
    for (size_t i = 0; i < count; i++) {
        const struct call_node *node = &tree->nodes.items[ranked.items[i].index];
        map_slot(&places, ranked.items[i].index, 0)->number = i;
        if (!map_find(&places, node->name, 1)) {
            map_slot(&places, node->name, 1)->number = names.row_count;
            *table_add_row(&names) = cell_text(tree->names.strings.items[node->name].text);
        }
        json_open(out, NULL, '[');
        html_put_number(out, NULL, map_slot(&places, node->parent, 0)->number);
        html_put_number(out, NULL, map_slot(&places, node->name, 1)->number);
        html_put_number(out, NULL, node->samples);
        html_put_split(out, node->sizes.items, node->sizes.count, ranked.items[0].weight);
        json_close(out, ']');
    }
    json_close(out, ']');
    put_names(out, &names);
    html_put_number(out, "omitted", ranked.count - count);
    json_close(out, '}');
    VECTOR_FREE(&ranked);
}
