// The kernel's symbols, from the text of /proc/kallsyms. It gives no sizes, so a symbol is taken to
// end where the next begins.
#pragma once

#include "pagesnoop/symbols/symbol_table.h"

#include <stdio.h>

struct kallsyms;

// NULL if the list has no addresses, which is how the kernel withholds them.
struct kallsyms *kallsyms_create(FILE *list);
void kallsyms_destroy(struct kallsyms *symbols);
// The mangled name, valid as long as `symbols`, or NULL.
const char *kallsyms_find(const struct kallsyms *symbols, enum symbol_kind kind, uint64_t address,
                          struct extent *found);
