// The symbols at one address. They may be names of one function, or functions that the compiler or
// the linker has folded into one because their code is the same.
#pragma once

#include "pagesnoop/base/vector.h"

struct alias {
    char *name; // mangled
    bool is_local, is_weak, has_size;
};

typedef VECTOR(struct alias) alias_list;

#define AUTO_ALIASES AUTO(aliases_deinit)

void aliases_deinit(alias_list *aliases);
// Puts the name that people know first: malloc, not __libc_malloc.
void aliases_sort(alias_list *aliases);
// Leaves one name for each function of a sorted list.
void aliases_keep_functions(alias_list *aliases);
// The demangled name, or "{one|other}" where they differ. NULL for an empty list. Free it.
char *aliases_name(const alias_list *aliases);
// Whether all are instances of one template or generic function, and so share their source.
bool aliases_share_source(const alias_list *aliases);

// A mangled name without what tells the versions and copies of one function apart. Free it.
char *symbol_stem(const char *name);
