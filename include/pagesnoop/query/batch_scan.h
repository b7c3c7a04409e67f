// Most columns have one value throughout a batch. Finding that out takes a few cycles for a hundred
// samples, and spares the work for each.
#pragma once

#include "pagesnoop/model/sample.h"

#include <string.h>

static inline bool column_is_constant(const struct batch *batch, enum sample_column column)
{
    const uint64_t *values = batch->columns[column];
    return batch->constant & SAMPLE_BIT(column) || batch->count < 2 ||
           !memcmp(values, values + 1, (batch->count - 1) * sizeof(*values));
}

static inline bool column_is_zero(const struct batch *batch, enum sample_column column)
{
    return !batch->count || (!batch->columns[column][0] && column_is_constant(batch, column));
}

static inline column_set varying_columns(const struct batch *batch, column_set among)
{
    column_set varying = 0;
    for (column_set rest = among & batch->present; rest; rest &= rest - 1)
        varying |= column_is_constant(batch, __builtin_ctzll(rest)) ? 0 : rest & -rest;
    return varying;
}
