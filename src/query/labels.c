#include "pagesnoop/query/keys.h"
#include "pagesnoop/runtime/runtime.h"

#include <inttypes.h>
#include <string.h>

static const char *after(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) ? NULL : text + strlen(prefix);
}

const char *path_basename(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash && slash[1] ? slash + 1 : path;
}

static char *bracketed_label(const char *name)
{
    static const struct {
        const char *name, *label;
    } known[] = {{"anon", "anonymous"}, {"shared anon", "shared anonymous"}, {"stack", "stack"}};
    AUTO_FREE char *inner = xstrndup(name + 1, strlen(name) - 2);
    for (size_t i = 0; i < ARRAY_SIZE(known); i++)
        if (!strcmp(inner, known[i].name))
            return xstrdup(known[i].label);
    const char *given = after(inner, "anon:");
    if (given)
        return xasprintf("anonymous \"%s\"", given);
    given = after(inner, "anon_shmem:");
    return given ? xasprintf("shared \"%s\"", given) : TAKE(inner);
}

static char *plain_label(const struct mapping *mapping)
{
    const char *name = mapping->name;
    if (mapping->role == ROLE_THREAD_STACK)
        return xstrdup("thread stack");
    if (mapping->role == ROLE_BSS)
        return *name == '/' ? xasprintf("%s .bss", path_basename(name)) : xstrdup(".bss");
    if (*name == '[' && name[strlen(name) - 1] == ']')
        return bracketed_label(name);
    const char *rest = after(name, "/SYSV");
    if (rest && strspn(rest, "0123456789abcdef") == 8)
        return after(rest, "00000000") ? xstrdup("SysV segment")
                                       : xasprintf("SysV segment 0x%.8s", rest);
    if ((rest = after(name, "/memfd:")))
        return xasprintf("memfd \"%s\"", rest);
    if ((rest = after(name, "/dev/shm/")))
        return xasprintf("shm \"%s\"", rest);
    // A library's own name says enough; a data file's often does not.
    return xstrdup(strstr(path_basename(name), ".so") ? path_basename(name) : name);
}

char *mapping_plain_label(const struct mapping *mapping)
{
    AUTO_FREE char *label = plain_label(mapping);
    return mapping->hugetlb ? xasprintf("%s (hugetlb)", label) : TAKE(label);
}

// A name that the program gave its memory is its own best label.
char *mapping_label(const struct mapping *mapping)
{
    const struct runtime *owner = mapping_owner(mapping);
    const char *label = owner->label;
    if (!label || (starts_with(mapping->name, "[anon:") && !owner->mapping_name))
        return mapping_plain_label(mapping);
    return xasprintf("%s%s", label, mapping->hugetlb ? " (hugetlb)" : "");
}

char *mapping_label_with(const struct catalog *catalog, const struct mapping *mapping,
                         uint64_t variable)
{
    struct mapping named = *mapping;
    const struct symbol *symbol = catalog_symbol(catalog, variable);
    const struct object *owner = symbol ? catalog_object(catalog, symbol->object) : NULL;
    if (owner && mapping->role == ROLE_BSS)
        named.name = owner->path;
    return mapping_label(&named);
}

static char *position_in_object(const struct catalog *catalog, const struct site *site)
{
    const struct object *object = site ? catalog_object(catalog, site->object) : NULL;
    if (!object || !*object->path)
        return NULL;
    return xasprintf("%s+0x%" PRIx64, path_basename(object->path), site->offset);
}

char *site_position(const struct catalog *catalog, uint64_t id)
{
    const struct site *site = catalog_site(catalog, id);
    const struct symbol *function = site ? catalog_symbol(catalog, site->function) : NULL;
    // A stripped function is itself named by a position in its object.
    if (!function || !function->offset || !*function->name || strstr(function->name, "+0x"))
        return position_in_object(catalog, site);
    return xasprintf("%s+0x%" PRIx64, *site->name ? site->name : function->name,
                     site->offset - function->offset);
}

char *site_function_name(const struct catalog *catalog, uint64_t id)
{
    const struct site *site = catalog_site(catalog, id);
    const struct symbol *function = site ? catalog_symbol(catalog, site->function) : NULL;
    if (site && *site->name)
        return xstrdup(site->name);
    return function && *function->name ? xstrdup(function->name)
                                       : position_in_object(catalog, site);
}

enum tone page_tone(const struct header *header, uint64_t page_size)
{
    if (!page_size)
        return TONE_DIM;
    if (page_size <= header->base_page_size)
        return TONE_WARN;
    return page_size <= header->pmd_size ? TONE_GOOD : TONE_ACCENT;
}

size_t home_depth(const char *home)
{
    size_t depth = 1;
    for (; *home; home++)
        depth += *home == '/';
    return depth;
}

char *key_qualify(enum key key, const char *name, const char *home, size_t depth)
{
    const char *start = home + strlen(home);
    while (start > home && (start[-1] != '/' || --depth))
        start--;
    if (key == KEY_LINE) // whose name begins with the last part
        return xasprintf("%.*s%s", (int)(path_basename(start) - start), start, name);
    return xasprintf("%s%s%s", start, *start ? ":" : "", name);
}
