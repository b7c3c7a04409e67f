#include "pagesnoop/source/recovery/formula.h"

void formula_deinit(struct formula *formula)
{
    VECTOR_FREE(&formula->steps);
}

void formula_trim(struct formula *formula)
{
    if (!formula->steps.count)
        return;
    formula->steps.capacity = formula->steps.count;
    formula->steps.items =
        xreallocarray(formula->steps.items, formula->steps.count, sizeof(struct step));
}

static uint64_t result_flags(uint64_t result, unsigned bits)
{
    return (low_bits(result, bits) ? 0 : RESULT_ZERO) |
           (result >> (bits - 1) & 1 ? RESULT_SIGN : 0) |
           (__builtin_parity(result & 0xff) ? 0 : RESULT_PARITY);
}

static uint64_t calculate(const struct step *step, uint64_t left, uint64_t right,
                          const struct registers *registers)
{
    switch ((enum operation)step->operation) {
    case TERM_OPAQUE:
    case TERM_CONSTANT:
        break;
    case TERM_SAMPLED:
        return registers->values[step->constant];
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
    return step->constant;
}

bool formula_run(const struct formula *formula, const struct registers *registers,
                 struct results *results)
{
    uint64_t *slots = results->slots;
    uint64_t mask = low_bits(UINT64_MAX, registers->bits);
    bool passed = true;
    slots[0] = 0;
    for (size_t i = 0; i < formula->steps.count; i++) {
        const struct step *step = &formula->steps.items[i];
        slots[i + 1] = calculate(step, slots[step->left], slots[step->right], registers) & mask;
        passed &= !(step->is_check && slots[i + 1]);
    }
    return passed;
}
