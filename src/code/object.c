#include "code/object.h"

void code_object_publish(struct code_object *object, const char *path, const char *build_id)
{
    if (object->id)
        return;
    struct object fact = {.path = path, .build_id = build_id};
    publish_fact(object->publisher, FACT_OBJECT, &fact);
    object->id = fact.id;
}

void code_object_deinit(struct code_object *object)
{
    code_object_retire_sites(object);
    MAP_FOR_EACH(entry, &object->symbols)
        publish_retirement(object->publisher, FACT_SYMBOL, entry->value.number);
    map_deinit(&object->symbols);
    publish_retirement(object->publisher, FACT_OBJECT, object->id);
    object->id = 0;
}

uint64_t code_object_site(const struct code_object *object, uint64_t offset, uint64_t caller)
{
    const struct site *site = map_pointer(&object->sites, offset, caller);
    return site ? site->id : 0;
}

uint64_t code_object_add_site(struct code_object *object, struct site site)
{
    site.object = object->id;
    publish_fact(object->publisher, FACT_SITE, &site);
    map_slot(&object->sites, site.offset, site.caller)->pointer = fact_copy(FACT_SITE, &site);
    return site.id;
}

void code_object_set_function(struct code_object *object, uint64_t offset, uint64_t function)
{
    struct site *kept = map_pointer(&object->sites, offset, 0);
    kept->function = function;
    publish_fact(object->publisher, FACT_SITE, kept);
}

void code_object_list_sites(const struct code_object *object, site_vector *sites)
{
    MAP_FOR_EACH(entry, &object->sites)
        VECTOR_PUSH(sites, *(const struct site *)entry->value.pointer);
}

void code_object_retire_site(struct code_object *object, uint64_t offset)
{
    publish_retirement(object->publisher, FACT_SITE, code_object_site(object, offset, 0));
    free(map_pointer(&object->sites, offset, 0));
    map_remove(&object->sites, offset, 0);
}

void code_object_retire_sites(struct code_object *object)
{
    MAP_FOR_EACH(entry, &object->sites)
        publish_retirement(object->publisher, FACT_SITE,
                           ((const struct site *)entry->value.pointer)->id);
    map_free_all(&object->sites);
}

static uint64_t symbol_subkey(enum symbol_kind kind, struct extent extent)
{
    return extent.size * SYMBOL_KIND_COUNT + kind;
}

uint64_t code_object_symbol(const struct code_object *object, enum symbol_kind kind,
                            struct extent extent)
{
    return map_number(&object->symbols, extent.start, symbol_subkey(kind, extent));
}

uint64_t code_object_add_symbol(struct code_object *object, enum symbol_kind kind,
                                struct extent extent, const char *name, uint64_t offset)
{
    struct symbol symbol = {
        .object = object->id, .name = name, .size = extent.size, .offset = offset};
    publish_fact(object->publisher, FACT_SYMBOL, &symbol);
    map_slot(&object->symbols, extent.start, symbol_subkey(kind, extent))->number = symbol.id;
    return symbol.id;
}
