#include "source/recovery/formula.h"

#include <sys/mman.h>

void formula_deinit(struct formula *formula)
{
    VECTOR_FREE(&formula->nodes);
}

void formula_trim(struct formula *formula)
{
    if (!formula->nodes.count)
        return;
    formula->nodes.capacity = formula->nodes.count;
    formula->nodes.items =
        xreallocarray(formula->nodes.items, formula->nodes.count, sizeof(struct formula_node));
}

static uint64_t result_flags(uint64_t result, unsigned bits)
{
    return (low_bits(result, bits) ? 0 : RESULT_ZERO) |
           (result >> (bits - 1) & 1 ? RESULT_SIGN : 0) |
           (__builtin_parity(result & 0xff) ? 0 : RESULT_PARITY);
}

static uint64_t calculate(const struct formula_node *node, uint64_t left, uint64_t right,
                          const struct registers *registers)
{
    switch ((enum operation)node->operation) {
    case TERM_OPAQUE:
    case TERM_CONSTANT:
    case TERM_LOADED:
        break;
    case TERM_SAMPLED:
        return registers->values[node->constant];
    case TERM_ADD:
        return left + right;
    case TERM_SUBTRACT:
        return left - right;
    case TERM_MULTIPLY:
        return left * right;
    case TERM_AND:
        return left & right;
    case TERM_OR:
        return left | right;
    case TERM_XOR:
        return left ^ right;
    case TERM_SHIFT_LEFT:
        return left << (right & 63);
    case TERM_SHIFT_RIGHT:
        return left >> (right & 63);
    case TERM_SHIFT_SIGNED:
        return (uint64_t)((int64_t)sign_extend(left, registers->bits) >> (right & 63));
    case TERM_BELOW:
        return left < right;
    case TERM_SIGN_EXTEND:
        return sign_extend(left, right);
    case TERM_RESULT_FLAGS:
        return result_flags(left, right);
    }
    return node->constant;
}

static bool load(struct target_view *view, uint64_t address, size_t size, uint64_t *value)
{
    const struct mapping_range *range = view ? view->find_range(view, address) : NULL;
    return range && (range->protection & PROT_READ) &&
           view->read_data(view, address, value, size) == size;
}

bool formula_run_reading(const struct formula *formula, const struct registers *registers,
                         struct target_view *view, struct results *results)
{
    uint64_t *slots = results->slots;
    uint64_t mask = low_bits(UINT64_MAX, registers->bits);
    bool passed = true;
    slots[0] = 0;
    for (size_t i = 0; i < formula->nodes.count; i++) {
        const struct formula_node *node = &formula->nodes.items[i];
        slots[i + 1] = calculate(node, slots[node->left], slots[node->right], registers) & mask;
        if (node->operation == TERM_LOADED)
            passed = passed && load(view, slots[node->left], slots[node->right] / 8, &slots[i + 1]);
        passed &= !(node->is_check && slots[i + 1]);
    }
    return passed;
}

bool formula_run(const struct formula *formula, const struct registers *registers,
                 struct results *results)
{
    return formula_run_reading(formula, registers, NULL, results);
}
