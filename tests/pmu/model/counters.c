#include "model.h"

bool counter_add(struct counter *counter, uint64_t amount, const struct instruction *instruction)
{
    if (!(counter->select & (instruction->is_kernel ? SELECT_KERNEL : SELECT_USER)))
        return false;
    uint64_t sum = counter->value + amount;
    counter->value = sum & COUNTER_MASK;
    return sum > COUNTER_MASK;
}
