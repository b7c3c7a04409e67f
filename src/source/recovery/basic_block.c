#include "source/recovery/basic_block.h"

void basic_block_collect(const struct listing *listing, size_t offset, size_t most,
                         struct basic_block *block)
{
    block->starts_at_entry = false;
    for (block->count = 0; block->count < most;) {
        struct instruction_summary *instruction = &block->instructions[block->count];
        if (!listing->isa->summarize(listing, offset, instruction))
            return;
        if (block->count && (instruction->is_nop || instruction->is_landing_mark)) {
            block->starts_at_entry = instruction->is_landing_mark;
            return;
        }
        block->count++;
        struct predecessors before;
        listing_predecessors(listing, offset, &before);
        block->starts_at_entry = before.called;
        if (before.count != 1 || before.called || before.incomplete)
            return;
        offset = before.offsets[0];
    }
}

// The first instruction after a call waits for the pipeline to refill. If it writes beside the
// return address, that is all it waits for.
static bool is_first_stack_store(const struct basic_block *block)
{
    const struct instruction_summary *last = &block->instructions[0];
    return block->count == 1 && block->starts_at_entry && last->op == OP_STORE && last->is_on_stack;
}

const struct instruction_summary *basic_block_accessor(const struct listing *listing,
                                                       const struct basic_block *block)
{
    if (!block->count)
        return NULL;
    if (block->instructions[0].op != OP_UNKNOWN)
        return is_first_stack_store(block) ? NULL : &block->instructions[0];
    return listing->isa->earlier_accessor ? listing->isa->earlier_accessor(listing, block) : NULL;
}
