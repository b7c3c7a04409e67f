#include "pagesnoop/tally/call_tree.h"

#include "pagesnoop/query/stacks.h"

#define PATH_END UINT32_MAX

// The indexes of the stops. Frames follow by their ids, and then one stop for each row. So a caller
// comes before its callees, and a link of 0 is none.
enum {
    ROOT,
    CUT,
    NO_STACK
};

// A site on the way of some stacks. With its inlined calls, it is a path of several names.
struct stop {
    double weight;
    uint32_t caller, first_callee, sibling;
    uint32_t path, undrawn; // indexes in `paths`: its first name, and the first without a node
    union {
        uint32_t next; // while it is in a candidate
        uint32_t node; // afterwards: the innermost that it is part of
    };
};

// A call that may get a node: the stops that have the same name next, under one parent.
struct candidate {
    double weight;
    uint32_t parent, stops;
};

struct growth {
    struct call_tree *tree;
    const struct catalog *catalog;
    struct stop *stops;
    size_t stop_count, first_row;
    VECTOR(uint32_t) paths; // names, the outermost first, each path up to a PATH_END
    struct map path_of_site;
    VECTOR(struct candidate) heap;
};

void call_tree_deinit(struct call_tree *tree)
{
    VECTOR_FOR_EACH(node, &tree->nodes)
        VECTOR_FREE(&node->sizes);
    VECTOR_FREE(&tree->nodes);
    string_table_deinit(&tree->names);
    free(TAKE(tree->functions));
}

static void add_name(struct growth *growth, const char *name)
{
    VECTOR_PUSH(&growth->paths, (uint32_t)string_table_add(&growth->tree->names, name, 0));
}

static uint32_t path_of_name(struct growth *growth, const char *name)
{
    add_name(growth, name);
    VECTOR_PUSH(&growth->paths, PATH_END);
    return (uint32_t)growth->paths.count - 2;
}

// It is empty for no site.
static uint32_t path_of_site(struct growth *growth, uint64_t site)
{
    uint64_t *path = &map_slot(&growth->path_of_site, site, 0)->number;
    if (!*path) {
        *path = growth->paths.count;
        AUTO(stack_deinit) struct stack stack;
        stack_init(&stack, growth->catalog, site, 0);
        for (size_t i = stack.calls.count; i-- > 0;)
            add_name(growth, stack.calls.items[i].function);
        VECTOR_PUSH(&growth->paths, PATH_END);
    }
    return (uint32_t)*path;
}

static uint32_t stop_of_frame(const struct catalog *catalog, const struct frame *frame)
{
    if (frame_is_call(catalog, frame))
        return (uint32_t)(NO_STACK + frame->id);
    return frame_is_outermost(frame) ? ROOT : CUT;
}

static void place_rows(struct growth *growth, const struct stack_profile *profile, uint64_t event)
{
    const struct catalog *catalog = growth->catalog;
    for (size_t i = 0; i < profile->rows.count; i++) {
        const struct stack_row *row = &profile->rows.items[i];
        if (row->event != event)
            continue;
        growth->stops[growth->first_row + i] = (struct stop){
            .weight = (double)row->weight,
            .caller = row->stack ? stop_of_frame(catalog,
                                                 stack_first_frame(catalog, row->site, row->stack))
                                 : NO_STACK,
            .path = path_of_site(growth, row->stack ? row->site : 0)};
    }
}

// Joins the stops that the rows lead through to their callers, and gives them their weights.
static void link_stops(struct growth *growth)
{
    for (size_t i = growth->stop_count - 1; i > ROOT; i--) {
        struct stop *stop = &growth->stops[i];
        if (stop->weight <= 0)
            continue;
        if (i <= NO_STACK) {
            stop->path = path_of_name(growth, i == CUT ? "[cut]" : "[no stack]");
        } else if (i < growth->first_row) {
            const struct frame *frame = catalog_frame(growth->catalog, i - NO_STACK);
            uint64_t parent = frame->parent < frame->id ? frame->parent : 0;
            stop->caller = stop_of_frame(growth->catalog, catalog_frame(growth->catalog, parent));
            stop->path = path_of_site(growth, frame->site);
        }
        stop->undrawn = stop->path;
        struct stop *caller = &growth->stops[stop->caller];
        caller->weight += stop->weight;
        stop->sibling = caller->first_callee;
        caller->first_callee = (uint32_t)i;
    }
}

// Among equals, the older parent's goes first, so that no one deep stack takes all the nodes.
static bool is_before(const struct candidate *a, const struct candidate *b)
{
    return (COMPARE(b->weight, a->weight)
                ?: COMPARE(a->parent, b->parent) ?: COMPARE(a->stops, b->stops)) < 0;
}

static void push_candidate(struct growth *growth, struct candidate new)
{
    VECTOR_PUSH(&growth->heap, new);
    struct candidate *heap = growth->heap.items;
    size_t at = growth->heap.count - 1;
    for (; at && is_before(&new, &heap[(at - 1) / 2]); at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = new;
}

static struct candidate pop_candidate(struct growth *growth)
{
    struct candidate *heap = growth->heap.items, first = heap[0], last = heap[--growth->heap.count];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < growth->heap.count; at = child) {
        child += child + 1 < growth->heap.count && is_before(&heap[child + 1], &heap[child]);
        if (!is_before(&heap[child], &last))
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return first;
}

// `callees` has a struct candidate for each name.
static void offer(struct growth *growth, struct map *callees, uint32_t parent, uint32_t index)
{
    struct stop *stop = &growth->stops[index];
    uint32_t name = growth->paths.items[stop->undrawn];
    if (name == PATH_END)
        return;
    struct candidate *candidate = map_record(callees, name, 0, sizeof(*candidate));
    stop->next = candidate->stops;
    *candidate = (struct candidate){candidate->weight + stop->weight, parent, index};
}

static void add_node(struct growth *growth, struct candidate chosen)
{
    uint32_t node = (uint32_t)growth->tree->nodes.count, index = chosen.stops;
    VECTOR_PUSH(&growth->tree->nodes,
                (struct call_node){.parent = chosen.parent,
                                   .name = growth->paths.items[growth->stops[index].undrawn]});
    AUTO(map_free_all) struct map callees = {0};
    do {
        struct stop *stop = &growth->stops[index];
        uint32_t next = stop->next;
        stop->node = node;
        if (growth->paths.items[++stop->undrawn] != PATH_END)
            offer(growth, &callees, node, index);
        else
            for (uint32_t i = stop->first_callee; i; i = growth->stops[i].sibling)
                offer(growth, &callees, node, i);
        index = next;
    } while (index);
    MAP_FOR_EACH(entry, &callees)
        push_candidate(growth, *(struct candidate *)entry->value.pointer);
}

static void add_share(struct call_node *node, const struct size_share *share)
{
    node->samples += share->samples;
    node->weight += share->weight;
    size_shares_add(&node->sizes, share);
}

static void split_sizes(struct growth *growth, const struct stack_profile *profile, uint64_t event)
{
    struct call_node *nodes = growth->tree->nodes.items;
    VECTOR_FOR_EACH(left, &growth->heap) {
        for (uint32_t at = left->stops, next; at; at = next) {
            next = growth->stops[at].next;
            growth->stops[at].node = left->parent;
        }
    }
    for (struct stop *stop = growth->stops + 1; stop < growth->stops + growth->stop_count; stop++)
        if (stop->weight > 0 && stop->undrawn == stop->path)
            stop->node = growth->stops[stop->caller].node;
    for (size_t i = 0; i < profile->rows.count; i++) {
        const struct stack_row *row = &profile->rows.items[i];
        if (row->event == event)
            add_share(&nodes[growth->stops[growth->first_row + i].node],
                      &(struct size_share){.page_size = shift_size(row->page_shift),
                                           .samples = row->samples,
                                           .weight = (double)row->weight});
    }
    for (size_t i = growth->tree->nodes.count - 1; i > 0; i--)
        VECTOR_FOR_EACH(size, &nodes[i].sizes)
            add_share(&nodes[nodes[i].parent], size);
}

// `depths` says for each name how often it is on the way to the stop.
static void enter(struct growth *growth, const struct stop *stop, uint32_t *depths)
{
    for (uint32_t at = stop->path, name; (name = growth->paths.items[at]) != PATH_END; at++) {
        if (depths[name]++)
            continue;
        growth->tree->functions[name].weight += stop->weight;
        growth->tree->functions[name].hidden += at >= stop->undrawn ? stop->weight : 0;
    }
}

static void sum_functions(struct growth *growth)
{
    size_t count = growth->tree->names.strings.count;
    growth->tree->functions = xcalloc(count, sizeof(*growth->tree->functions));
    AUTO_FREE uint32_t *depths = xcalloc(count, sizeof(*depths));
    const struct stop *stops = growth->stops;
    for (uint32_t at = stops[ROOT].first_callee; at;) {
        enter(growth, &stops[at], depths);
        uint32_t next = stops[at].first_callee;
        for (; !next && at; at = stops[at].caller) {
            for (const uint32_t *name = &growth->paths.items[stops[at].path]; *name != PATH_END;)
                depths[*name++]--;
            next = stops[at].sibling;
        }
        at = next;
    }
}

void call_tree_init(struct call_tree *tree, const struct stack_profile *profile, uint64_t event,
                    size_t limit)
{
    *tree = (struct call_tree){0};
    bool has_stacks = false;
    VECTOR_FOR_EACH(row, &profile->rows)
        has_stacks |= row->stack && row->event == event;
    if (!has_stacks || !limit)
        return;
    struct growth growth = {tree, profile->catalog,
                            .first_row = NO_STACK + 1 + profile->catalog->last_id[FACT_FRAME]};
    growth.stop_count = growth.first_row + profile->rows.count;
    growth.stops = xcalloc(growth.stop_count, sizeof(*growth.stops));
    path_of_name(&growth, ""); // the root's
    place_rows(&growth, profile, event);
    link_stops(&growth);
    for (push_candidate(&growth, (struct candidate){0});
         growth.heap.count && tree->nodes.count < limit;)
        add_node(&growth, pop_candidate(&growth));
    tree->is_partial = growth.heap.count;
    split_sizes(&growth, profile, event);
    sum_functions(&growth);
    free(growth.stops);
    VECTOR_FREE(&growth.paths);
    map_deinit(&growth.path_of_site);
    VECTOR_FREE(&growth.heap);
}
