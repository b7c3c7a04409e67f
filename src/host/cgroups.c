#include "pagesnoop/host/cgroups.h"

#include "pagesnoop/base/file.h"
#include "pagesnoop/host/mounts.h"
#include "pagesnoop/host/proc.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

static void consider_mount(const struct mount *mount, struct cgroup_hierarchy *best)
{
    int version = 0;
    if (!strcmp(mount->type, "cgroup2"))
        version = 2;
    else if (!strcmp(mount->type, "cgroup") && mount_has_option(mount->options, "perf_event"))
        version = 1;
    // Of several mounts of one hierarchy, the one that shows most of it.
    bool better = !best->mount || version < best->version ||
                  (version == best->version && strlen(mount->root) < strlen(best->root));
    if (!version || !better)
        return;
    cgroup_hierarchy_deinit(best);
    *best = (struct cgroup_hierarchy){
        .mount = xstrdup(mount->point), .root = xstrdup(mount->root), .version = version};
}

struct error *cgroup_hierarchy_init(struct cgroup_hierarchy *hierarchy)
{
    *hierarchy = (struct cgroup_hierarchy){0};
    AUTO_MOUNTS struct mounts mounts = {0};
    mounts_read(0, &mounts);
    VECTOR_FOR_EACH(mount, &mounts.entries)
        consider_mount(mount, hierarchy);
    if (hierarchy->mount)
        return NULL;
    return error_hint(error_new("neither cgroup v2 nor v1's perf_event controller is mounted"),
                      "mount one, for example with: mount -t cgroup2 none /sys/fs/cgroup");
}

void cgroup_hierarchy_deinit(struct cgroup_hierarchy *hierarchy)
{
    free(hierarchy->mount);
    free(hierarchy->root);
    *hierarchy = (struct cgroup_hierarchy){0};
}

bool cgroup_hierarchy_is_bare(const struct cgroup_hierarchy *hierarchy)
{
    AUTO_FREE char *file = xasprintf("%s/cgroup.subtree_control", hierarchy->mount);
    AUTO_FREE char *enabled = file_read_trimmed(AT_FDCWD, file);
    AUTO_FREE char *ours = proc_read(getpid(), "cgroup");
    return enabled && !*enabled && ours && starts_with(ours, "0::");
}

bool cgroup_contains(const char *ancestor, const char *path)
{
    size_t length = strlen(ancestor);
    return !strcmp(ancestor, "/") ||
           (!strncmp(path, ancestor, length) && (!path[length] || path[length] == '/'));
}

const char *cgroup_below(const char *ancestor, const char *path)
{
    if (!cgroup_contains(ancestor, path))
        return NULL;
    const char *rest = strcmp(ancestor, "/") != 0 ? path + strlen(ancestor) : path;
    return *rest ? rest : "/";
}

char *cgroup_directory(const struct cgroup_hierarchy *hierarchy, const char *path)
{
    return xasprintf("%s%s", hierarchy->mount, strcmp(path, "/") != 0 ? path : "");
}

uint64_t cgroup_id(const struct cgroup_hierarchy *hierarchy, const char *path)
{
    AUTO_FREE char *directory = cgroup_directory(hierarchy, path);
    struct stat status;
    return !stat(directory, &status) && S_ISDIR(status.st_mode) ? status.st_ino : 0;
}

void cgroup_walk(const struct cgroup_hierarchy *hierarchy, const char *path,
                 void (*visit)(const char *path, uint64_t id, void *context), void *context)
{
    AUTO_FREE char *top = cgroup_directory(hierarchy, path);
    AUTO_CLOSEDIR DIR *directory = opendir(top);
    struct stat status;
    if (!directory || fstat(dirfd(directory), &status))
        return;
    visit(path, status.st_ino, context);
    for (const struct dirent *entry; (entry = readdir(directory));) {
        const char *name = entry->d_name;
        if (entry->d_type != DT_DIR || !strcmp(name, ".") || !strcmp(name, ".."))
            continue;
        AUTO_FREE char *child = xasprintf("%s/%s", strcmp(path, "/") != 0 ? path : "", name);
        cgroup_walk(hierarchy, child, visit, context);
    }
}

struct member_search {
    const struct cgroup_hierarchy *hierarchy;
    pid_vector *pids;
};

static void add_members(const char *path, uint64_t id, void *context)
{
    (void)id;
    const struct member_search *search = context;
    AUTO_FREE char *file = xasprintf("%s%s/cgroup.procs", search->hierarchy->mount, path);
    AUTO_FREE char *text = file_read(AT_FDCWD, file, NULL);
    for (char *rest = text; rest;) {
        pid_t pid = (pid_t)strtol(strsep(&rest, "\n"), NULL, 10);
        if (pid > 0) // a process outside our PID namespace shows as 0
            VECTOR_PUSH(search->pids, pid);
    }
}

void cgroup_list_processes(const struct cgroup_hierarchy *hierarchy, const char *path,
                           bool recursive, pid_vector *pids)
{
    struct member_search search = {hierarchy, pids};
    if (recursive)
        cgroup_walk(hierarchy, path, add_members, &search);
    else
        add_members(path, 0, &search);
}

char *cgroup_membership(const char *text, const char *controller, bool *version1)
{
    AUTO_FREE char *copy = text ? xstrdup(text) : NULL;
    const char *path = NULL;
    *version1 = false;
    for (char *rest = copy, *line; !*version1 && (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (line && (!*controllers || mount_has_option(controllers, controller))) {
            path = line;
            *version1 = *controllers;
        }
    }
    return path ? xstrdup(path) : NULL;
}

char *cgroup_of_task(const struct cgroup_hierarchy *hierarchy, pid_t tid)
{
    bool version1;
    AUTO_FREE char *text = proc_read(tid, "cgroup");
    AUTO_FREE char *path =
        cgroup_membership(text, hierarchy->version == 1 ? "perf_event" : "", &version1);
    const char *below = path ? cgroup_below(hierarchy->root, path) : NULL;
    return below ? xstrdup(below) : NULL;
}
