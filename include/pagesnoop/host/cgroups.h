// Finding cgroups by the names that people know them by.
#pragma once

#include "pagesnoop/host/tasks.h"

// The hierarchy that perf events follow: v1's perf_event controller if mounted, else v2.
struct cgroup_hierarchy {
    char *mount;
    char *root; // the cgroup that is mounted there, as the kernel names it
    int version;
};

MUST_CHECK struct error *cgroup_hierarchy_init(struct cgroup_hierarchy *hierarchy);
void cgroup_hierarchy_deinit(struct cgroup_hierarchy *hierarchy);

// Whether it is v2 with no controller enabled, here or in a v1 hierarchy. If none ever was, perf
// events cannot tell its cgroups apart.
bool cgroup_hierarchy_is_bare(const struct cgroup_hierarchy *hierarchy);

// Takes a full path, a path below the mount, a systemd unit, a prefix of a container id or pod UID,
// or a process inside, as pid:N or failing all else N. Gives the path below the mount, from "/". No
// match or several list the candidates.
MUST_CHECK struct error *cgroup_find(const struct cgroup_hierarchy *hierarchy, const char *name,
                                     char **path);
// Visits `path` and all below it, parents first. `id` is what perf samples carry.
void cgroup_walk(const struct cgroup_hierarchy *hierarchy, const char *path,
                 void (*visit)(const char *path, uint64_t id, void *context), void *context);
void cgroup_list_processes(const struct cgroup_hierarchy *hierarchy, const char *path,
                           bool recursive, pid_vector *pids);
// From the text of /proc/PID/cgroup, which may be NULL: the path in the v1 hierarchy that has the
// controller, or else in v2, or NULL. Free it.
char *cgroup_membership(const char *text, const char *controller, bool *version1);
// The path of a thread's cgroup, or NULL. Free it.
char *cgroup_of_task(const struct cgroup_hierarchy *hierarchy, pid_t tid);
// Cuts a path down to its outermost container, or else to its innermost systemd unit.
void cgroup_cut_to_service(char *path);
// Whether `path` is `ancestor` or lies below it.
bool cgroup_contains(const char *ancestor, const char *path);
// The rest of `path` below `ancestor`, from "/", or NULL if it is not inside.
const char *cgroup_below(const char *ancestor, const char *path);
// Its full path. Free it.
char *cgroup_directory(const struct cgroup_hierarchy *hierarchy, const char *path);
// 0 if there is no such cgroup.
uint64_t cgroup_id(const struct cgroup_hierarchy *hierarchy, const char *path);
