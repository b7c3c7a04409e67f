// Facts to bytes and back, by their schemas.
#pragma once

#include "pagesnoop/model/fact.h"
#include "store/format.h"

// Appends the fact's fields. A string past the limit is cut short.
void fact_encode(const struct fact_schema *schema, const void *fact, struct buffer *out);
// The fact and its strings live in `storage`, at its start.
MUST_CHECK struct error *fact_decode(const struct fact_schema *schema, struct cursor in,
                                     struct buffer *storage);
