// The rows of a data_type's `members`.
#pragma once

#include "pagesnoop/base/buffer.h"
#include "pagesnoop/base/vector.h"

struct laid_out_member {
    char *name, *type;
    uint64_t offset, size;
    unsigned first_bit, bits; // of a bit-field
};

typedef VECTOR(struct laid_out_member) layout;

void layout_deinit(layout *members);

void layout_encode(const layout *members, struct buffer *text);
// Stops at a row that is malformed, out of order or outside an object of this size.
layout layout_decode(const char *text, uint64_t size);
