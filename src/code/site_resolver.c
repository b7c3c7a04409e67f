#include "pagesnoop/code/site_resolver.h"

#include "pagesnoop/base/map.h"
#include "pagesnoop/host/debug_files.h"
#include "pagesnoop/host/target_files.h"
#include "pagesnoop/symbols/binary.h"
#include "pagesnoop/symbols/debug_info.h"
#include "pagesnoop/symbols/debug_search.h"
#include "pagesnoop/symbols/debuginfod.h"
#include "pagesnoop/symbols/line_table.h"

#include <string.h>

enum {
    MOST_OPEN = 128,
    MOST_WARNINGS = 5,
};

struct known_object {
    struct object *fact;
    bool sought;
    bool is_missing, has_stored_lines;
    bool differs;          // another build stands at its path
    struct binary *binary; // or NULL
    struct debug_info *lines;
    uint64_t sites_without_dwarf;
    bool has_zstd_sections;
};

struct site_resolver {
    struct relay relay;
    unsigned details;
    bool is_quiet;
    int root;
    struct map objects;       // by id
    struct map symbols;       // (object, address) to an id
    VECTOR(uint64_t) missing; // objects that are still to be explained
    unsigned open, warnings;
    uint64_t sites;
};

static int open_below(const char *path, void *root)
{
    return target_file_open(*(int *)root, path);
}

static void close_object(struct known_object *object)
{
    debug_info_destroy(TAKE(object->lines));
    binary_destroy(TAKE(object->binary));
    object->sought = false;
}

static struct binary *open_build(int root, const char *path, struct known_object *object)
{
    struct binary *binary = binary_create(target_file_open(root, path));
    if (!binary || !strcmp(binary->file->build_id, object->fact->build_id))
        return binary;
    object->differs = true;
    binary_destroy(binary);
    return NULL;
}

// A debug file will not do alone: it does not say which offset of the program holds which address.
static struct binary *find_binary(int root, struct known_object *object)
{
    const char *path = object->fact->path, *slash = strrchr(path, '/');
    struct binary *binary = open_build(root, path, object);
    for (const char *const *directory = debug_directories(); !binary && *directory; directory++) {
        AUTO_FREE char *copy = xasprintf("%s%s", *directory, slash);
        binary = open_build(root, copy, object);
    }
    if (binary || !debuginfod_is_set())
        return binary;
    binary = binary_create(debuginfod_fetch(object->fact->build_id, FETCH_PROGRAM));
    if (binary && strcmp(binary->file->build_id, object->fact->build_id) != 0)
        binary_destroy(TAKE(binary));
    return binary;
}

static void seek_object(struct site_resolver *resolver, struct known_object *object)
{
    if (object->sought || object->fact->path[0] != '/' || !object->fact->build_id[0])
        return;
    if (resolver->open == MOST_OPEN) {
        MAP_FOR_EACH(entry, &resolver->objects)
            close_object(entry->value.pointer);
        resolver->open = 0;
    }
    object->sought = true;
    object->binary = find_binary(resolver->root, object);
    if (!object->binary)
        return;
    resolver->open++;
    for (const char *const *directory = debug_directories(); *directory; directory++)
        binary_seek_debug_file(object->binary, object->fact->path, *directory, open_below,
                               &resolver->root);
    binary_fetch_debug_file(object->binary);
    if (resolver->details & RESOLVE_LINES)
        object->lines = debug_info_create(object->binary);
}

static struct error *explain_missing(struct site_resolver *resolver,
                                     const struct known_object *object)
{
    const struct object *fact = object->fact;
    bool names = resolver->details & RESOLVE_FUNCTIONS;
    // A recording holds the lines of a file that has no build id; perf.data holds nothing.
    bool worth_a_word = fact->path[0] == '/' && (fact->build_id[0] || names);
    if (!worth_a_word || resolver->is_quiet || object->has_stored_lines ||
        resolver->warnings == MOST_WARNINGS)
        return NULL;
    resolver->warnings++;
    AUTO_FREE char *text =
        fact->build_id[0]
            ? xasprintf("no %s for %s: %s; put a copy of build %s in a directory of "
                        "PAGESNOOP_DEBUG_PATH",
                        names ? "names" : "lines", fact->path,
                        object->differs ? "its build id has changed" : "it cannot be read here",
                        fact->build_id)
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
    struct known_object *object = map_pointer(&resolver->objects, site.object, 0);
    bool needs_line = (resolver->details & RESOLVE_LINES) && !(site.line && site.line[0]);
    bool needs_function = (resolver->details & RESOLVE_FUNCTIONS) && !site.function;
    AUTO_SOURCE_LINE struct source_line line = {0};
    uint64_t address;
    if (object && site.line && site.line[0])
        object->has_stored_lines = true;
    if (object && (needs_line || needs_function)) {
        seek_object(resolver, object);
        if (!object->binary) {
            if (!object->is_missing)
                VECTOR_PUSH(&resolver->missing, site.object);
            object->is_missing = true;
        } else if (elf_file_code_address(object->binary->file, site.offset, &address)) {
            if (needs_function)
                TRY(name_function(resolver, object, address, &site));
            if (needs_line)
                line = binary_line(object->binary, object->lines, address);
            if (line.line || line.inlined) {
                site.line = line.line;
                site.file = line.file;
                site.inlined = line.inlined;
            }
            object->sites_without_dwarf += needs_line && !object->lines && !line.line;
            const struct elf_file *source = binary_line_file(object->binary);
            object->has_zstd_sections = source && source->has_zstd_sections;
        }
    }
    resolver->sites++;
    return resolver->relay.next->fact(resolver->relay.next, FACT_SITE, &site);
}

static const char *why_no_lines(const struct known_object *object)
{
    if (object->has_zstd_sections)
        return "its debug sections are compressed with zstd, which this libelf cannot read; unpack "
               "them with 'objcopy --decompress-debug-sections'";
    if (debuginfod_lacks_library())
        return "it has no debug information, and DEBUGINFOD_URLS needs libdebuginfod; install "
               "libdebuginfod1";
    return "it has no debug information; build it with -g, or install its debug package";
}

// Most libraries have no debug information. It is worth a word only where it matters.
static struct error *explain_missing_dwarf(struct site_resolver *resolver)
{
    MAP_FOR_EACH(entry, &resolver->objects) {
        const struct known_object *object = entry->value.pointer;
        if (object->sites_without_dwarf * 3 <= resolver->sites)
            continue;
        AUTO_FREE char *text =
            xasprintf("no lines for %s: %s", object->fact->path, why_no_lines(object));
        TRY(resolver->relay.next->fact(resolver->relay.next, FACT_WARNING,
                                       &(struct warning){.text = text}));
    }
    return NULL;
}

static void destroy_object(struct known_object *object)
{
    if (!object)
        return;
    close_object(object);
    free(object->fact);
    free(object);
}

static void remember_object(struct site_resolver *resolver, const struct object *fact)
{
    struct known_object *object = xcalloc(1, sizeof(*object));
    object->fact = fact_copy(FACT_OBJECT, fact);
    union map_value *slot = map_slot(&resolver->objects, fact->id, 0);
    destroy_object(slot->pointer);
    slot->pointer = object;
}

static struct error *pass_fact(struct sink *sink, enum fact_kind kind, const void *fact)
{
    struct site_resolver *resolver = CONTAINER_OF(sink, struct site_resolver, relay.sink);
    if (kind == FACT_SITE)
        return pass_site(resolver, *(const struct site *)fact);
    if (kind == FACT_OBJECT)
        remember_object(resolver, fact);
    // Only after a run of sites is it known whether the recording holds the lines of some.
    if (kind != FACT_OBJECT && kind != FACT_SYMBOL) {
        VECTOR_FOR_EACH(id, &resolver->missing)
            TRY(explain_missing(resolver, map_pointer(&resolver->objects, *id, 0)));
        resolver->missing.count = 0;
    }
    if (kind == FACT_HEADER && resolver->details == RESOLVE_ORIGIN_LINES &&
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
    struct site_resolver *resolver = xmalloc(sizeof(*resolver));
    *resolver = (struct site_resolver){
        .relay = relay_to(next, pass_fact),
        .details = details,
        .root = target_root_open(0),
    };
    return &resolver->relay.sink;
}

void site_resolver_destroy(struct sink *sink)
{
    if (!sink)
        return;
    struct site_resolver *resolver = CONTAINER_OF(sink, struct site_resolver, relay.sink);
    MAP_FOR_EACH(entry, &resolver->objects)
        destroy_object(entry->value.pointer);
    map_deinit(&resolver->objects);
    map_deinit(&resolver->symbols);
    VECTOR_FREE(&resolver->missing);
    close_fd(&resolver->root);
    free(resolver);
}
