#include "pagesnoop/code/site_resolver.h"

#include "code/type_resolver.h"
#include "pagesnoop/symbols/line_table.h"

enum {
    MOST_WARNINGS = 5,
};

struct site_resolver {
    struct relay relay;
    unsigned details;
    bool is_quiet;
    struct known_objects objects;
    struct sink *types;       // or NULL
    struct map symbols;       // (object, address) to an id
    VECTOR(uint64_t) missing; // objects that are still to be explained
    unsigned warnings;
    struct map bare_sites; // those without a line for want of debug information, to their objects
    uint64_t samples;
};

static struct error *explain_missing(struct site_resolver *resolver, struct known_object *object)
{
    const struct object *fact = object->fact;
    bool names = resolver->details & RESOLVE_FUNCTIONS;
    // A recording holds the lines of a file that has no build id; perf.data holds nothing.
    bool worth_a_word = fact->path[0] == '/' && (fact->build_id[0] || names);
    if (!worth_a_word || resolver->is_quiet || object->has_stored_lines ||
        resolver->warnings == MOST_WARNINGS)
        return NULL;
    resolver->warnings++;
    AUTO_FREE char *why = known_object_why_missing(object);
    AUTO_FREE char *text =
        fact->build_id[0]
            ? xasprintf("no %s for %s: %s", names ? "names" : "lines", fact->path, why)
            : xasprintf("no names for %s: perf listed no build id for it; record with "
                        "--buildid-mmap",
                        fact->path);
    return resolver->relay.next->fact(resolver->relay.next, FACT_WARNING,
                                      &(struct warning){.text = text});
}

static struct error *name_function(struct site_resolver *resolver, struct known_object *object,
                                   uint64_t address, struct site *site)
{
    struct extent found;
    if (!binary_find(object->binary, SYMBOL_FUNCTION, address, &found))
        return NULL;
    union map_value *known = map_slot(&resolver->symbols, site->object, found.start);
    if (known->number) {
        site->function = known->number;
        return NULL;
    }
    site->function = known->number = resolver->symbols.count;
    uint64_t start = site->offset - (address - found.start);
    AUTO_FREE char *name = binary_name(object->binary, SYMBOL_FUNCTION, found);
    if (!name)
        name = binary_offset_name(object->fact->path, start);
    struct symbol symbol = {site->function, site->object, name, found.size, start};
    return resolver->relay.next->fact(resolver->relay.next, FACT_SYMBOL, &symbol);
}

static struct error *pass_site(struct site_resolver *resolver, struct site site)
{
    struct known_object *owner = map_pointer(&resolver->objects.by_id, site.object, 0);
    bool is_resolved = (site.line && site.line[0]) || (site.name && site.name[0]);
    if (owner && is_resolved)
        owner->has_stored_lines = true;
    bool needs_line = (resolver->details & RESOLVE_LINES) && !is_resolved;
    bool needs_name = (resolver->details & RESOLVE_FOLDED) && site.may_be_folded && !is_resolved;
    bool needs_function = (resolver->details & RESOLVE_FUNCTIONS) && !site.function;
    AUTO_SOURCE_LINE struct source_line line = {0};
    uint64_t address;
    struct known_object *object = needs_line || needs_name || needs_function
                                      ? known_objects_open(&resolver->objects, site.object)
                                      : NULL;
    if (object && !object->binary && (needs_line || needs_function)) {
        if (!object->is_missing)
            VECTOR_PUSH(&resolver->missing, site.object);
        object->is_missing = true;
    } else if (object && object->binary &&
               elf_file_code_address(object->binary->file, site.offset, &address)) {
        if (needs_function)
            TRY(name_function(resolver, object, address, &site));
        if (needs_line || needs_name || (needs_function && object->binary->file->is_from_gold))
            line = site_find_line(&site, object->binary, known_object_dwarf(object));
        if (needs_line && !object->dwarf && !line.line)
            map_slot(&resolver->bare_sites, site.id, 0)->number = site.object;
    }
    return resolver->relay.next->fact(resolver->relay.next, FACT_SITE, &site);
}

static struct error *pass_samples(struct sink *sink, const struct batch *batch)
{
    struct site_resolver *resolver = CONTAINER_OF(sink, struct site_resolver, relay.sink);
    const uint64_t *sites =
        resolver->bare_sites.count && !resolver->is_quiet ? batch->columns[SAMPLE_SITE] : NULL;
    for (size_t i = 0; sites && i < batch->count; i++) {
        const union map_value *id = map_find(&resolver->bare_sites, sites[i], 0);
        struct known_object *object =
            id ? map_pointer(&resolver->objects.by_id, id->number, 0) : NULL;
        if (object)
            object->samples_without_dwarf++;
    }
    resolver->samples += batch->count;
    return resolver->relay.next->samples(resolver->relay.next, batch);
}

// Most libraries have no debug information. It is worth a word only where it matters.
static struct error *explain_missing_dwarf(struct site_resolver *resolver)
{
    MAP_FOR_EACH(entry, &resolver->objects.by_id) {
        const struct known_object *object = entry->value.pointer;
        if (object->samples_without_dwarf * 3 <= resolver->samples)
            continue;
        AUTO_FREE char *why = known_object_why_bare(object);
        AUTO_FREE char *text = xasprintf("no lines for %s: %s", object->fact->path, why);
        TRY(resolver->relay.next->fact(resolver->relay.next, FACT_WARNING,
                                       &(struct warning){.text = text}));
    }
    return NULL;
}

static struct error *pass_fact(struct sink *sink, enum fact_kind kind, const void *fact)
{
    struct site_resolver *resolver = CONTAINER_OF(sink, struct site_resolver, relay.sink);
    if (kind == FACT_SITE)
        return pass_site(resolver, *(const struct site *)fact);
    if (kind == FACT_OBJECT)
        known_objects_add(&resolver->objects, fact);
    // Only after a run of sites is it known whether the recording holds the lines of some.
    if (kind != FACT_OBJECT && kind != FACT_SYMBOL) {
        VECTOR_FOR_EACH(id, &resolver->missing)
            TRY(explain_missing(resolver, map_pointer(&resolver->objects.by_id, *id, 0)));
        resolver->missing.count = 0;
    }
    if (kind == FACT_HEADER && (resolver->details & ~RESOLVE_FOLDED) == RESOLVE_ORIGIN_LINES &&
        ((const struct header *)fact)->has_origins) {
        resolver->details = RESOLVE_LINES;
        resolver->is_quiet = true;
    }
    if (kind == FACT_END && !resolver->is_quiet)
        TRY(explain_missing_dwarf(resolver));
    return resolver->relay.next->fact(resolver->relay.next, kind, fact);
}

struct sink *site_resolver_create(struct sink *next, unsigned details)
{
    struct site_resolver *resolver = xcalloc(1, sizeof(*resolver));
    known_objects_init(&resolver->objects);
    if (details & RESOLVE_TYPES)
        next = resolver->types = type_resolver_create(next, &resolver->objects);
    resolver->relay = relay_to(next, pass_fact);
    resolver->relay.sink.samples = pass_samples;
    resolver->details = details & ~RESOLVE_TYPES;
    return &resolver->relay.sink;
}

void site_resolver_destroy(struct sink *sink)
{
    if (!sink)
        return;
    struct site_resolver *resolver = CONTAINER_OF(sink, struct site_resolver, relay.sink);
    known_objects_deinit(&resolver->objects);
    type_resolver_destroy(resolver->types);
    map_deinit(&resolver->symbols);
    map_deinit(&resolver->bare_sites);
    VECTOR_FREE(&resolver->missing);
    free(resolver);
}
