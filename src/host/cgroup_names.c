// From the name that a user gives to one cgroup of the real tree.
#include "pagesnoop/host/cgroups.h"

#include "pagesnoop/base/buffer.h"
#include "pagesnoop/base/units.h"
#include "pagesnoop/base/words.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>

enum {
    MOST_LISTED = 12,
    SHORTEST_ID_PREFIX = 3,
    SHORTEST_ID = 32
};

// From weakest to strongest; only the strongest kind found counts.
enum match {
    MATCH_NONE,
    MATCH_RESEMBLES,
    MATCH_ID_PREFIX,
    MATCH_UNIT,
    MATCH_NAME
};

struct search {
    const char *name;
    enum match best;
    VECTOR(char *) paths;
};

// A runtime's own word comes before the id: docker-ID.scope, cri-containerd:ID, kubepods-podUID.
static bool starts_id(const char *leaf, const char *place)
{
    return place == leaf || strchr("-:", place[-1]) ||
           (place - leaf >= 3 && !strncmp(place - 3, "pod", 3));
}

// A container id is a long run of hex digits. A pod UID has dashes, which systemd turns into
// underscores.
static bool has_id_with_prefix(const char *leaf, const char *prefix)
{
    static const char id_letters[] = "0123456789abcdef-_";
    size_t length = strlen(prefix);
    for (const char *place = leaf; length >= SHORTEST_ID_PREFIX && *place; place++) {
        size_t id_length = strspn(place, id_letters);
        if (id_length < SHORTEST_ID || id_length < length || !starts_id(leaf, place))
            continue;
        AUTO_FREE char *start = xstrndup(place, length);
        if (words_match(prefix, start))
            return true;
    }
    return false;
}

static enum match judge(const char *path, const char *name)
{
    static const char *const unit_types[] = {".service", ".scope", ".slice"};
    const char *leaf = strrchr(path, '/') + 1;
    size_t length = strlen(name);
    size_t path_length = strlen(path);
    if (path_length > length && path[path_length - length - 1] == '/' &&
        !strcmp(path + path_length - length, name))
        return MATCH_NAME;
    for (size_t i = 0; i < ARRAY_SIZE(unit_types); i++)
        if (!strncmp(leaf, name, length) && !strcmp(leaf + length, unit_types[i]))
            return MATCH_UNIT;
    // kubectl shows ids as containerd://ID.
    const char *scheme_end = strstr(name, "://");
    if (has_id_with_prefix(leaf, scheme_end ? scheme_end + 3 : name))
        return MATCH_ID_PREFIX;
    const char *last_part = strrchr(name, '/');
    return strcasestr(leaf, last_part ? last_part + 1 : name) ? MATCH_RESEMBLES : MATCH_NONE;
}

static void consider(const char *path, uint64_t id, void *context)
{
    (void)id;
    struct search *search = context;
    enum match match = judge(path, search->name);
    if (match < search->best)
        return;
    if (match > search->best)
        VECTOR_FREE_ALL(&search->paths);
    search->best = match;
    // A pod's UID recurs in the names of the cgroups inside it.
    if (match == MATCH_ID_PREFIX && search->paths.count &&
        cgroup_contains(search->paths.items[search->paths.count - 1], path))
        return;
    VECTOR_PUSH(&search->paths, xstrdup(path));
}

// Shallow cgroups first: they say most about where to look.
static int compare_paths(const void *left, const void *right)
{
    const char *a = *(const char *const *)left;
    const char *b = *(const char *const *)right;
    int depth_difference = 0;
    for (const char *letter = a; *letter; letter++)
        depth_difference += *letter == '/';
    for (const char *letter = b; *letter; letter++)
        depth_difference -= *letter == '/';
    return depth_difference ? depth_difference : strcmp(a, b);
}

static struct error *list_candidates(struct error *error, const char *heading,
                                     struct search *search)
{
    AUTO_BUFFER struct buffer list = {0};
    VECTOR_SORT(&search->paths, compare_paths);
    for (size_t i = 0; i < search->paths.count && i < MOST_LISTED; i++)
        buffer_printf(&list, "\n  %s", search->paths.items[i]);
    if (search->paths.count > MOST_LISTED)
        buffer_printf(&list, "\n  and %zu more", search->paths.count - MOST_LISTED);
    return error_hint(error, "%s%s", heading, buffer_text(&list));
}

// NULL unless the text is the id of a process or thread that exists.
static char *cgroup_of_id(const struct cgroup_hierarchy *hierarchy, const char *text)
{
    uint64_t id = 0;
    AUTO_ERROR struct error *error = parse_count(text, &id);
    return error || !id || id > INT_MAX ? NULL : cgroup_of_task(hierarchy, (pid_t)id);
}

// The root holds the whole machine, which nobody means by naming one process.
static struct error *find_by_process(const struct cgroup_hierarchy *hierarchy, const char *id,
                                     char **path)
{
    AUTO_FREE char *found = cgroup_of_id(hierarchy, id);
    if (!found)
        return error_hint(
            error_new("no process '%s' is in a cgroup under %s", id, hierarchy->mount),
            "look its id up with pgrep or ps");
    if (!strcmp(found, "/"))
        return error_hint(error_new("process %s has no cgroup of its own: it is in the root", id),
                          "name it with -p %s, or all that runs here with --cgroup /", id);
    *path = TAKE(found);
    return NULL;
}

static struct error *search_tree(const struct cgroup_hierarchy *hierarchy, const char *name,
                                 char **path)
{
    struct search search = {.name = name};
    cgroup_walk(hierarchy, "/", consider, &search);
    struct error *error = NULL;
    AUTO_FREE char *around_process = cgroup_of_id(hierarchy, name);
    if (search.best <= MATCH_RESEMBLES && around_process)
        error = find_by_process(hierarchy, name, path);
    else if (search.best <= MATCH_RESEMBLES)
        error = list_candidates(
            error_new("no cgroup under %s matches '%s'", hierarchy->mount, name),
            search.best
                ? "these have a similar name:"
                : "give a path, a systemd unit, a container id, a pod UID or a pid; these exist:",
            &search);
    else if (search.paths.count != 1)
        error = list_candidates(error_new("'%s' matches %zu cgroups", name, search.paths.count),
                                "give one of their paths:", &search);
    else
        *path = xstrdup(search.paths.items[0]);
    VECTOR_FREE_ALL(&search.paths);
    return error;
}

static char *resolve_directory(const struct cgroup_hierarchy *hierarchy, const char *directory)
{
    AUTO_FREE char *real = realpath(directory, NULL);
    const char *below = real ? cgroup_below(hierarchy->mount, real) : NULL;
    return below && cgroup_id(hierarchy, below) ? xstrdup(below) : NULL;
}

struct error *cgroup_find(const struct cgroup_hierarchy *hierarchy, const char *name, char **path)
{
    // /proc/PID/cgroup shows v2 paths after "0::".
    AUTO_FREE char *wanted = xstrdup(strncmp(name, "0::", 3) != 0 ? name : name + 3);
    for (size_t end = strlen(wanted);
         end > 1 && (wanted[end - 1] == '/' || isspace((unsigned char)wanted[end - 1]));)
        wanted[--end] = '\0';
    if (!*wanted)
        return error_hint(error_usage("the cgroup's name is empty"),
                          "give a path, a systemd unit, a container id, a pod UID or a pid");

    if (starts_with(wanted, "pid:"))
        return find_by_process(hierarchy, wanted + strlen("pid:"), path);
    AUTO_FREE char *below_mount = xasprintf("%s/%s", hierarchy->mount, wanted);
    *path = wanted[0] == '/' || wanted[0] == '.' ? resolve_directory(hierarchy, wanted) : NULL;
    if (!*path)
        *path = resolve_directory(hierarchy, below_mount);
    return *path ? NULL : search_tree(hierarchy, wanted, path);
}

static bool names_container(const char *leaf, size_t length)
{
    size_t digits = 0;
    for (size_t i = 0; i < length && digits < SHORTEST_ID; i++)
        digits = isxdigit((unsigned char)leaf[i]) ? digits + 1 : 0;
    // The pod of a static manifest has such an id too, and holds containers.
    return digits == SHORTEST_ID && !starts_with(leaf, "pod") && !memmem(leaf, length, ".slice", 6);
}

void cgroup_cut_to_service(char *path)
{
    char *cut = NULL;
    for (char *leaf = path, *end = NULL; *leaf++; leaf = end) {
        end = leaf + strcspn(leaf, "/");
        const char *type = memrchr(leaf, '.', (size_t)(end - leaf));
        bool is_container = names_container(leaf, (size_t)(end - leaf));
        if (is_container ||
            (type && (starts_with(type, ".service") || starts_with(type, ".scope"))))
            cut = end;
        if (is_container)
            break;
    }
    if (cut)
        *cut = '\0';
}
