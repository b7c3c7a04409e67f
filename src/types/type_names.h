// Types as the source names them, without `struct` or qualifiers.
#pragma once

#include "types/type_table.h"

// A struct goes by its tag however it was reached, so that it makes one row. In C, a typedef
// stands in for a tag that starts with an underscore. Free the result.
char *type_name(struct type_table *table, struct type *type);

// The other of a struct's tag and typedef, or NULL.
const char *type_alias(struct type_table *table, struct type *type);
