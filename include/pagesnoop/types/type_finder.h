// The type and field that an instruction accesses, from a binary's code and debug information.
#pragma once

#include "pagesnoop/model/layout.h"
#include "pagesnoop/model/untyped.h"
#include "pagesnoop/symbols/debug_info.h"

// Everything but `untyped` is 0 where there is no type.
struct typed_access {
    enum untyped untyped;
    char *type, *field;
    const char *alias; // another name of the type, or NULL
    uint64_t type_size;
    uint64_t offset, size; // the bytes of the type that it can touch
    struct type *layout;   // for type_finder_layout; NULL if the type has no members
};

struct type_finder;

// The arguments must outlive it. `info` may be NULL.
struct type_finder *type_finder_create(struct binary *binary, struct debug_info *info);
void type_finder_destroy(struct type_finder *finder);

// `address` is the file's own, and `caller` is as for folding_find. The first access of a function
// works out all of them.
struct typed_access type_finder_find(struct type_finder *finder, uint64_t address, uint64_t caller);
void typed_access_deinit(struct typed_access *access);

// The members by offset, with those of base classes, and of structs nested up to `depth`, in their
// places.
layout type_finder_layout(struct type_finder *finder, struct type *type, unsigned depth);
