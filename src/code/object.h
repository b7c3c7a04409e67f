// The ids that one object (a file, a process's generated code or the kernel) has published, so
// that each site and symbol is sent once and can be retired.
#pragma once

#include "pagesnoop/base/map.h"
#include "pagesnoop/model/publisher.h"
#include "pagesnoop/symbols/line_table.h"
#include "pagesnoop/symbols/symbol_table.h"

// All zeros but for `publisher` is an object that has published nothing.
struct code_object {
    struct publisher *publisher;
    uint64_t id;
    struct map sites;   // by offset and caller
    struct map symbols; // (start, size and kind) to an id
};

// Does nothing the second time.
void code_object_publish(struct code_object *object, const char *path, const char *build_id);
// Retires all its ids.
void code_object_deinit(struct code_object *object);

// 0 if there is none yet. `caller` is as in struct site.
uint64_t code_object_site(const struct code_object *object, uint64_t offset, uint64_t caller);
// Publishes a new site of this object, and returns its id.
uint64_t code_object_add_site(struct code_object *object, struct site site);
void code_object_set_function(struct code_object *object, uint64_t offset, uint64_t function);
// Appends a description of each site, without its line.
typedef VECTOR(struct site) site_vector;

void code_object_list_sites(const struct code_object *object, site_vector *sites);
void code_object_retire_site(struct code_object *object, uint64_t offset);
void code_object_retire_sites(struct code_object *object);

// 0 if there is none yet.
uint64_t code_object_symbol(const struct code_object *object, enum symbol_kind kind,
                            struct extent extent);
uint64_t code_object_add_symbol(struct code_object *object, enum symbol_kind kind,
                                struct extent extent, const char *name, uint64_t offset);

// A measure of the memory that it holds.
static inline size_t code_object_entries(const struct code_object *object)
{
    return object->sites.count + object->symbols.count;
}
