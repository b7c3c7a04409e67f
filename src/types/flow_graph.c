#include "types/flow_graph.h"

#define LARGEST_FUNCTION MIB

enum {
    MOST_STEPS = 1 << 17,
    MOST_BLOCKS = 1 << 15,
    MOST_RANGES = 64,
    STEP_COST = 16,
};

DEFINE_ORDER(by_address, struct placed_step, COMPARE(a->address, b->address))

static bool decode_range(struct flow_graph *graph, struct program *program, uint64_t start,
                         uint64_t size)
{
    if (size > LARGEST_FUNCTION)
        return false;
    AUTO_FREE uint8_t *bytes = xmalloc(size);
    if (elf_file_read_address(program->binary->file, start, bytes, size) != size)
        return false;
    for (size_t at = 0; at < size;) {
        struct placed_step placed = {.address = start + at};
        if (graph->steps.count == MOST_STEPS || !budget_spend(&program->table.budget, STEP_COST) ||
            !program->set->decode(bytes + at, size - at, placed.address, &placed.step))
            return false;
        VECTOR_PUSH(&graph->steps, placed);
        at += placed.step.length;
    }
    return true;
}

static struct placed_step *step_at(const struct flow_graph *graph, uint64_t address)
{
    size_t position = flow_graph_position(graph, address);
    return position < graph->steps.count && graph->steps.items[position].address == address
               ? &graph->steps.items[position]
               : NULL;
}

static bool jumps(const struct step *step)
{
    return step->flow == STEP_JUMP || step->flow == STEP_BRANCH;
}

static bool goes_on(const struct step *step)
{
    return step->flow != STEP_JUMP && step->flow != STEP_INDIRECT_JUMP && step->flow != STEP_STOP;
}

static void describe_call(struct placed_step *call, struct type_table *table,
                          const struct declarations *declarations)
{
    Dwarf_Die *callee = declarations_callee(declarations, call->address + call->step.length);
    if (!callee && call->step.target)
        callee = unit_index_function_starting(table->index, call->step.target);
    if (!callee)
        return;
    struct type *result = type_of(table, callee);
    if (result && result->kind == TYPE_POINTER)
        call->result = type_target(table, result);
    if (die_flag(callee, DW_AT_noreturn))
        call->step.flow = STEP_STOP;
}

static void connect(struct flow_graph *graph, uint32_t from, uint32_t to)
{
    VECTOR_PUSH(&graph->blocks.items[from].successors, to);
}

static void split_blocks(struct flow_graph *graph)
{
    VECTOR_PUSH(&graph->blocks, (struct block){0});
    VECTOR_PUSH(&graph->blocks, (struct block){0});
    bool is_reached = false, is_open = false;
    uint64_t next = 0;
    for (uint32_t i = 0; i < graph->steps.count; i++) {
        const struct placed_step *placed = &graph->steps.items[i];
        is_reached &= placed->address == next;
        next = placed->address + placed->step.length;
        if (!is_reached && !placed->is_target && placed->step.flow == STEP_PADDING)
            continue;
        if (!is_reached || !is_open || placed->is_target) {
            if (is_reached)
                connect(graph, graph->blocks.count - 1, graph->blocks.count);
            VECTOR_PUSH(&graph->blocks, (struct block){.first = i});
        }
        graph->blocks.items[graph->blocks.count - 1].count++;
        is_reached = goes_on(&placed->step);
        is_open = placed->step.flow != STEP_BRANCH;
    }
}

static void connect_to(struct flow_graph *graph, uint32_t from, uint64_t address)
{
    const struct placed_step *target = step_at(graph, address);
    if (target)
        connect(graph, from,
                VECTOR_SEARCH(&graph->blocks, block,
                              block->first <= (size_t)(target - graph->steps.items)) -
                    1);
}

// A jump after the frame has been taken down is a call of another function.
static bool leaves_frame(const struct flow_graph *graph, const struct block *block,
                         uint8_t stack_pointer)
{
    for (uint32_t i = block->first + block->count;
         i-- > block->first && graph->steps.items[i].step.flow != STEP_CALL;) {
        const struct step *step = &graph->steps.items[i].step;
        for (size_t e = 0; e < step->effect_count; e++)
            if (step->effects[e].reg == stack_pointer && step->effects[e].sum.constant > 0)
                return true;
    }
    return false;
}

// Appends what the root leads to and has not been placed, in reverse postorder.
static void place_from(struct flow_graph *graph, uint32_t root, uint32_t *progress)
{
    block_list path = {0};
    size_t start = graph->order.count;
    VECTOR_PUSH(&path, root);
    progress[root] = 1; // one more than the successors that have been tried
    while (path.count) {
        uint32_t block = path.items[path.count - 1];
        const block_list *successors = &graph->blocks.items[block].successors;
        if (progress[block] > successors->count) {
            VECTOR_PUSH(&graph->order, block);
            path.count--;
            continue;
        }
        uint32_t next = successors->items[progress[block]++ - 1];
        if (!progress[next]) {
            progress[next] = 1;
            VECTOR_PUSH(&path, next);
        }
    }
    VECTOR_FREE(&path);
    for (uint32_t *a = graph->order.items + start, *b = graph->order.items + graph->order.count - 1;
         a < b; a++, b--) {
        uint32_t first = *a;
        *a = *b;
        *b = first;
    }
}

static void order_blocks(struct flow_graph *graph)
{
    size_t count = graph->blocks.count;
    AUTO_FREE uint32_t *progress = xcalloc(count, sizeof(*progress));
    AUTO_FREE bool *has_way_in = xcalloc(count, sizeof(*has_way_in));
    VECTOR_FOR_EACH(block, &graph->blocks)
        VECTOR_FOR_EACH(successor, &block->successors)
            has_way_in[*successor] = true;
    progress[INDIRECT_BLOCK] = 1;
    place_from(graph, ENTRY_BLOCK, progress);
    VECTOR_PUSH(&graph->order, INDIRECT_BLOCK);
    // The second round is for loops that only an indirect jump enters.
    for (int round = 0; round < 2; round++) {
        for (uint32_t block = 0; block < count; block++) {
            if (!progress[block] && (round || !has_way_in[block])) {
                connect(graph, INDIRECT_BLOCK, block);
                place_from(graph, block, progress);
            }
        }
    }
    VECTOR_FOR_EACH(block, &graph->order)
        VECTOR_FOR_EACH(successor, &graph->blocks.items[*block].successors)
            VECTOR_PUSH(&graph->blocks.items[*successor].predecessors, *block);
}

static void mark_target(struct flow_graph *graph, uint64_t address)
{
    struct placed_step *target = step_at(graph, address);
    if (target)
        target->is_target = true;
}

bool flow_graph_build(struct flow_graph *graph, struct program *program, Dwarf_Die *function,
                      const struct declarations *declarations)
{
    Dwarf_Addr base, start, end, entry = 0;
    ptrdiff_t at = 0;
    for (int count = 0; (at = dwarf_ranges(function, at, &base, &start, &end)) > 0; count++) {
        if (count == MOST_RANGES || !decode_range(graph, program, start, end - start))
            return false;
        entry = entry ?: start;
    }
    VECTOR_SORT(&graph->steps, by_address);
    mark_target(graph, entry);
    VECTOR_FOR_EACH(placed, &graph->steps) {
        if (placed->step.flow == STEP_CALL)
            describe_call(placed, &program->table, declarations);
        else if (jumps(&placed->step))
            mark_target(graph, placed->step.target);
    }
    split_blocks(graph);
    if (graph->blocks.count > MOST_BLOCKS)
        return false;
    connect_to(graph, ENTRY_BLOCK, entry);
    for (uint32_t i = INDIRECT_BLOCK + 1; i < graph->blocks.count; i++) {
        const struct block *block = &graph->blocks.items[i];
        const struct step *last = &graph->steps.items[block->first + block->count - 1].step;
        if (jumps(last))
            connect_to(graph, i, last->target);
        else if (last->flow == STEP_INDIRECT_JUMP &&
                 !leaves_frame(graph, block, program->set->stack_pointer))
            connect(graph, i, INDIRECT_BLOCK);
    }
    order_blocks(graph);
    return elf_file_intact(program->binary->file);
}

void flow_graph_deinit(struct flow_graph *graph)
{
    VECTOR_FOR_EACH(block, &graph->blocks) {
        VECTOR_FREE(&block->predecessors);
        VECTOR_FREE(&block->successors);
    }
    VECTOR_FREE(&graph->steps);
    VECTOR_FREE(&graph->blocks);
    VECTOR_FREE(&graph->order);
}
