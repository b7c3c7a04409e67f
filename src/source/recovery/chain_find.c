// Proves that a load feeds its own next address.
#include "source/recovery/chain.h"

enum {
    MOST_VISITS = 96
};

struct loop {
    size_t offsets[MOST_VISITS]; // in the order that they run; the load is last
    size_t count;
};

struct search {
    struct {
        size_t offset, parent;
    } visits[MOST_VISITS];
    size_t count;
};

static void visit(struct search *search, size_t offset, size_t parent)
{
    for (size_t i = 0; i < search->count; i++)
        if (search->visits[i].offset == offset)
            return;
    if (search->count == MOST_VISITS)
        return;
    search->visits[search->count].offset = offset;
    search->visits[search->count++].parent = parent;
}

static void collect_loop(const struct search *search, size_t last, struct loop *loop)
{
    loop->count = 1;
    for (size_t i = last; i; i = search->visits[i].parent)
        loop->count++;
    for (size_t i = last, position = loop->count; position; i = search->visits[i].parent)
        loop->offsets[--position] = search->visits[i].offset;
}

// Breadth first, from the instruction after the load back to the load.
static bool find_shortest_loop(const struct listing *listing,
                               const struct instruction_summary *load, struct loop *loop)
{
    struct search search = {.count = 0};
    visit(&search, load->offset + load->length, 0);
    for (size_t i = 0; i < search.count; i++) {
        size_t offset = search.visits[i].offset;
        if (offset == load->offset) {
            collect_loop(&search, i, loop);
            return true;
        }
        struct instruction_summary instruction;
        if (!listing->isa->summarize(listing, offset, &instruction))
            continue;
        enum flow flow = instruction.flow;
        if (flow == FLOW_BRANCH || flow == FLOW_JUMP)
            visit(&search, instruction.target, i);
        if (flow != FLOW_JUMP && flow != FLOW_AWAY)
            visit(&search, offset + instruction.length, i);
    }
    return false;
}

// How an address is computed from the link before it.
struct shape {
    uint64_t hash;
    uint32_t other_registers; // a bit for each sampled register that it also uses
    bool uses_link;
};

static struct shape shape_of(const struct trace *trace, term_id address, term_id link)
{
    struct shape shapes[MOST_TERMS];
    shapes[0] = (struct shape){0};
    for (term_id id = 1; id <= address; id++) {
        const struct term *term = &trace->terms[id];
        const struct shape *left = &shapes[term->left], *right = &shapes[term->right];
        uint64_t own = term->operation == TERM_OPAQUE ? id : term->constant;
        struct shape shape = {
            .hash = hash_u64(hash_u64(hash_u64(hash_u64(own) + term->operation) + left->hash) +
                             right->hash),
            .other_registers = left->other_registers | right->other_registers,
            .uses_link = left->uses_link || right->uses_link,
        };
        if (term->operation == TERM_SAMPLED && term->constant < trace->general_count)
            shape.other_registers = 1U << term->constant;
        shapes[id] = id == link ? (struct shape){.hash = 1, .uses_link = true} : shape;
    }
    return shapes[address];
}

static bool loads_alike(const struct plain_load *a, const struct plain_load *b)
{
    return a->memory_bits == b->memory_bits && a->register_bits == b->register_bits &&
           a->is_signed == b->is_signed && a->displacement == b->displacement;
}

static bool are_unchanged(const struct trace *trace, uint32_t registers)
{
    for (unsigned number = 0; number < trace->general_count; number++) {
        const struct term *term = &trace->terms[trace->registers[number]];
        if ((registers >> number & 1) &&
            (term->operation != TERM_SAMPLED || term->constant != number))
            return false;
    }
    return true;
}

// Runs the loop once and returns the first link's address. An unrolled loop holds several copies of
// the load: each must take its address from the one before in the same way.
static term_id trace_loop(struct trace *trace, const struct listing *listing,
                          const struct loop *loop, const struct instruction_summary *load)
{
    term_id link = trace->registers[load->load.number];
    term_id first = 0;
    struct shape first_shape = {0};
    for (size_t i = 0; i < loop->count; i++) {
        struct instruction_summary instruction;
        if (!listing->isa->summarize(listing, loop->offsets[i], &instruction))
            return 0;
        struct shape shape = {0};
        if (loads_alike(&instruction.load, &load->load)) {
            term_id address =
                listing->isa->trace_access(trace, listing, instruction.offset).address;
            shape = shape_of(trace, address, link);
            if (shape.uses_link && !first) {
                first = address;
                first_shape = shape;
            }
        }
        if (shape.uses_link && shape.hash != first_shape.hash)
            return 0;
        if (i + 1 == loop->count)
            return shape.uses_link && are_unchanged(trace, shape.other_registers) ? first : 0;
        listing->isa->trace_run(trace, listing, instruction.offset, loop->offsets[i + 1], NULL);
        if (shape.uses_link)
            link = trace->registers[instruction.load.number];
    }
    return 0;
}

void chain_find(const struct listing *listing, const struct instruction_summary *load,
                struct chain *chain)
{
    struct loop loop = {.count = 0};
    if (!load->load.memory_bits || !find_shortest_loop(listing, load, &loop))
        return;
    struct trace trace;
    trace_init_at_sample(&trace, listing, loop.offsets[0]);
    term_id next = trace_loop(&trace, listing, &loop, load);

    uint64_t mask = listing->isa->address_mask;
    if (~mask)
        next = trace_with_constant(&trace, TERM_AND, next, mask);

    struct solver solver;
    solver_init(&solver, &trace, &chain->formula);
    chain->next = solver_emit(&solver, next);
    chain->load = load->load;
}
