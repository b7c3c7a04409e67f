#include "pagesnoop/source/recovery/trace.h"

#include "pagesnoop/source/recovery/isa.h"

static void start(struct trace *trace, const struct listing *listing, size_t sampled_offset,
                  enum operation leaves)
{
    trace->bits = listing->bits;
    trace->general_count = listing->isa->general_count;
    trace->sampled_offset = sampled_offset;
    trace->result_flags = 0;
    trace->conditions = 0;
    trace->comparison = (struct comparison){0};
    trace->assertion_count = 0;
    trace->terms[0] = (struct term){.operation = TERM_OPAQUE};
    trace->count = 1;
    for (unsigned i = 0; i < trace->general_count; i++)
        trace->registers[i] = trace_leaf(trace, leaves, i);
}

void trace_init(struct trace *trace, const struct listing *listing, size_t sampled_offset)
{
    start(trace, listing, sampled_offset, TERM_OPAQUE);
}

void trace_init_at_sample(struct trace *trace, const struct listing *listing, size_t sampled_offset)
{
    start(trace, listing, sampled_offset, TERM_SAMPLED);
}

static term_id append(struct trace *trace, struct term term)
{
    if (trace->count == MOST_TERMS)
        return 0;
    trace->terms[trace->count] = term;
    return trace->count++;
}

term_id trace_leaf(struct trace *trace, enum operation operation, uint64_t constant)
{
    return append(trace, (struct term){.operation = operation, .constant = constant});
}

term_id trace_opaque(struct trace *trace)
{
    return trace_leaf(trace, TERM_OPAQUE, 0);
}

term_id trace_constant(struct trace *trace, uint64_t value)
{
    return trace_leaf(trace, TERM_CONSTANT, value);
}

term_id trace_combine(struct trace *trace, enum operation operation, term_id left, term_id right)
{
    if (!left || !right)
        return 0;
    if (left == right && (operation == TERM_XOR || operation == TERM_SUBTRACT))
        return trace_constant(trace, 0);
    return append(trace, (struct term){.operation = operation, .left = left, .right = right});
}

term_id trace_with_constant(struct trace *trace, enum operation operation, term_id left,
                            uint64_t constant)
{
    return trace_combine(trace, operation, left, trace_constant(trace, constant));
}

term_id trace_truncate(struct trace *trace, term_id value, unsigned bits)
{
    const struct term *term = &trace->terms[value];
    const struct term *mask = &trace->terms[term->right];
    bool fits = term->operation == TERM_AND && mask->operation == TERM_CONSTANT &&
                mask->constant == low_bits(mask->constant, bits);
    if (bits >= trace->bits || fits)
        return value;
    return trace_with_constant(trace, TERM_AND, value, low_bits(UINT64_MAX, bits));
}

term_id trace_sign_extend(struct trace *trace, term_id value, unsigned bits)
{
    return bits >= trace->bits ? value : trace_with_constant(trace, TERM_SIGN_EXTEND, value, bits);
}

void trace_assert_zero(struct trace *trace, term_id value)
{
    if (trace->assertion_count < MOST_ASSERTIONS)
        trace->assertions[trace->assertion_count++] = value;
}
