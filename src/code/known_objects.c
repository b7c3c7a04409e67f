#include "code/known_objects.h"

#include "pagesnoop/host/debug_files.h"
#include "pagesnoop/host/debug_package.h"
#include "pagesnoop/host/target_files.h"
#include "pagesnoop/model/untyped.h"
#include "pagesnoop/symbols/debug_search.h"
#include "pagesnoop/symbols/debuginfod.h"

#include <string.h>

enum {
    MOST_OPEN = 128
};

static int open_below(const char *path, void *root)
{
    return target_file_open(*(int *)root, path);
}

static void close_object(struct known_object *object)
{
    site_typer_destroy(TAKE(object->typer));
    debug_info_destroy(TAKE(object->dwarf));
    binary_destroy(TAKE(object->binary));
    object->sought = object->has_read_dwarf = false;
}

static void destroy_object(struct known_object *object)
{
    if (!object)
        return;
    close_object(object);
    free(object->fact);
    free(object);
}

void known_objects_init(struct known_objects *objects)
{
    *objects = (struct known_objects){.root = target_root_open(0)};
}

void known_objects_deinit(struct known_objects *objects)
{
    MAP_FOR_EACH(entry, &objects->by_id)
        destroy_object(entry->value.pointer);
    map_deinit(&objects->by_id);
    close_fd(&objects->root);
}

void known_objects_forget(struct known_objects *objects, uint64_t id)
{
    struct known_object *object = map_pointer(&objects->by_id, id, 0);
    objects->open -= object && object->binary;
    destroy_object(object);
    map_remove(&objects->by_id, id, 0);
}

void known_objects_add(struct known_objects *objects, const struct object *fact)
{
    known_objects_forget(objects, fact->id);
    struct known_object *object = xcalloc(1, sizeof(*object));
    object->fact = fact_copy(FACT_OBJECT, fact);
    map_slot(&objects->by_id, fact->id, 0)->pointer = object;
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
static struct binary *find_binary(const struct known_objects *objects, struct known_object *object)
{
    const char *path = object->fact->path, *slash = strrchr(path, '/');
    struct binary *binary = open_build(objects->root, path, object);
    for (const char *const *directory = debug_directories(); !binary && *directory; directory++) {
        AUTO_FREE char *copy = xasprintf("%s%s", *directory, slash);
        binary = open_build(objects->root, copy, object);
    }
    if (binary || objects->is_offline || !debuginfod_is_set())
        return binary;
    binary = binary_create(debuginfod_fetch(object->fact->build_id, FETCH_PROGRAM));
    if (binary && strcmp(binary->file->build_id, object->fact->build_id) != 0)
        binary_destroy(TAKE(binary));
    return binary;
}

struct known_object *known_objects_open(struct known_objects *objects, uint64_t id)
{
    struct known_object *object = map_pointer(&objects->by_id, id, 0);
    if (!object || object->sought || object->fact->path[0] != '/' || !object->fact->build_id[0])
        return object;
    if (objects->open == MOST_OPEN) {
        MAP_FOR_EACH(entry, &objects->by_id)
            close_object(entry->value.pointer);
        objects->open = 0;
    }
    object->sought = true;
    object->binary = find_binary(objects, object);
    if (!object->binary)
        return object;
    objects->open++;
    object->binary->open_unit = debug_file_open;
    for (const char *const *directory = debug_directories(); *directory; directory++)
        binary_seek_debug_file(object->binary, object->fact->path, *directory, open_below,
                               &objects->root);
    if (!objects->is_offline)
        binary_fetch_debug_file(object->binary);
    return object;
}

struct debug_info *known_object_dwarf(struct known_object *object)
{
    if (!object->has_read_dwarf)
        object->dwarf = debug_info_create(object->binary);
    object->has_read_dwarf = true;
    return object->dwarf;
}

void known_object_type_site(struct known_object *object, struct publisher *publisher,
                            struct site *site)
{
    if (!object || !object->binary) {
        site->untyped = UNTYPED_NO_FILE;
        return;
    }
    if (!object->typer)
        object->typer = site_typer_create(publisher, object->binary, known_object_dwarf(object));
    site_typer_fill(object->typer, site);
}

char *known_object_why_missing(const struct known_object *object)
{
    return xasprintf("%s; put a copy of build %s in a directory of PAGESNOOP_DEBUG_PATH",
                     object->differs ? "its build id has changed" : "it cannot be read here",
                     object->fact->build_id);
}

char *known_object_why_bare(const struct known_object *object)
{
    const char *unusable = debuginfod_why_unusable();
    if (unusable)
        return xasprintf("it has no debug information, and %s", unusable);
    if (object->dwarf && object->dwarf->lacks_shared)
        return xstrdup("dwz moved part of its debug information to a file that was not found; put "
                       "that file in a directory of PAGESNOOP_DEBUG_PATH");
    if (object->dwarf && object->dwarf->lacks_split)
        return xstrdup("the .dwo files of this build were not found; put them or their .dwp beside "
                       "it, or in a directory of PAGESNOOP_DEBUG_PATH");
    AUTO_FREE char *package = debug_package_of(DPKG_FILE_LISTS, object->fact->path);
    return package
               ? xasprintf("it has no debug information; install %s", package)
               : xstrdup(
                     "it has no debug information; build it with -g, or install its debug package");
}
