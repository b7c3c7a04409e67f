#include "advice/deployment.h"

#include "pagesnoop/base/units.h"
#include "pagesnoop/runtime/recognition.h"

#include <inttypes.h>
#include <string.h>

enum deployment {
    DEPLOYED_PLAINLY,
    DEPLOYED_AS_UNIT,
    DEPLOYED_IN_CONTAINER,
    DEPLOYED_IN_POD
};

// How each writes a list of variables: what leads it, what stands between two, and one of them.
static const struct {
    const char *lead, *between, *before, *equals, *after, *place, *in_brief;
} forms[] = {
    [DEPLOYED_PLAINLY] = {"", " ", "", "=", "", "Restart it with this in its environment",
                          "in its environment"},
    [DEPLOYED_AS_UNIT] = {"Environment=", " ", "", "=", "", NULL, NULL},
    [DEPLOYED_IN_CONTAINER] = {"", " ", "-e ", "=", "",
                               "Create its container anew, with these flags of docker run or "
                               "podman run",
                               "for docker run or podman run"},
    [DEPLOYED_IN_POD] = {"", ", ", "{name: ", ", value: \"", "\"}",
                         "Add to its container's env in the pod's spec, and roll the pod",
                         "in its container's spec"},
};

static enum deployment deployment_of(const struct subject *subject)
{
    const char *cgroup = subject->process->cgroup;
    const char *slash = strrchr(cgroup, '/'), *suffix = slash ? strrchr(slash, '.') : NULL;
    if (strstr(cgroup, "kubepods"))
        return DEPLOYED_IN_POD;
    if (strstr(cgroup, "/docker-") || strstr(cgroup, "/docker/") || strstr(cgroup, "/libpod-"))
        return suffix && !strcmp(suffix, ".service") ? DEPLOYED_AS_UNIT : DEPLOYED_IN_CONTAINER;
    return suffix && !strcmp(suffix, ".service") ? DEPLOYED_AS_UNIT : DEPLOYED_PLAINLY;
}

static bool is_user_unit(const char *cgroup)
{
    const char *manager = strstr(cgroup, "/user@");
    return manager && manager < strrchr(cgroup, '/');
}

static void add_to_unit(struct fix *fix, const struct subject *subject, const char *line)
{
    const char *cgroup = subject->process->cgroup, *name = strrchr(cgroup, '/') + 1;
    AUTO_FREE char *unit = shell_word(name);
    const char *scope = is_user_unit(cgroup) ? "--user " : "";
    fix_add_step(fix, line,
                 "Run systemctl %sedit %s, put this in the drop-in under [Service], and restart "
                 "the unit",
                 scope, unit);
    fix_shorten(fix, "systemctl %sedit %s, and under [Service]", scope, unit);
    fix_add_undo(fix, "Take the line out of the drop-in and restart the unit.");
    fix->restart = true;
}

bool deploy_environment(struct fix *fix, const struct subject *subject,
                        const struct runtime_setting *setting)
{
    enum deployment deployment = deployment_of(subject);
    AUTO_BUFFER struct buffer line = {0};
    size_t steps = fix->steps.count;
    for (size_t i = 0; i < MOST_ASSIGNMENTS && setting->environment[i].variable; i++) {
        const struct assignment *assignment = &setting->environment[i];
        AUTO_FREE char *variable = assignment_variable(assignment, subject->process->runtimes);
        AUTO_FREE char *value = configured_lacks(subject->process, assignment);
        if (!*value)
            continue;
        // A second assignment would replace what it holds.
        if (assignment->separator && configured_sets(subject->process, assignment)) {
            AUTO_FREE char *tail = xasprintf("%s%s", assignment->separator, value);
            fix_add_step(fix, tail, "It has a value of %s. Where that is set, append%s", variable,
                         *tail == ' ' ? " after a space" : "");
            fix_shorten(fix, "append to its %s%s", variable, *tail == ' ' ? ", after a space" : "");
            continue;
        }
        buffer_printf(&line, "%s%s%s%s%s%s",
                      line.size ? forms[deployment].between : forms[deployment].lead,
                      forms[deployment].before, variable, forms[deployment].equals, value,
                      forms[deployment].after);
    }
    if (line.size && deployment == DEPLOYED_AS_UNIT) {
        add_to_unit(fix, subject, buffer_text(&line));
        return true;
    }
    if (line.size) {
        AUTO_FREE char *list = xasprintf("env: [%s]", buffer_text(&line));
        fix_add_step(fix, deployment == DEPLOYED_IN_POD ? list : buffer_text(&line), "%s",
                     forms[deployment].place);
        bool is_obvious = deployment == DEPLOYED_PLAINLY && fix->brief.count == 1;
        fix_shorten(fix, "%s", is_obvious ? "" : forms[deployment].in_brief);
        fix->restart = true;
    }
    if (fix->steps.count > steps)
        fix_add_undo(fix, "Restart it in its old environment.");
    return fix->steps.count > steps;
}

void deploy_hugetlb_limit(struct fix *fix, const struct subject *subject, uint64_t pages)
{
    uint64_t page_size = subject->snapshots->pmd_size, size = pages * page_size;
    struct optional limit = subject->process->hugetlb_limit;
    if (limit.known && limit.value >= size)
        return;
    if (deployment_of(subject) == DEPLOYED_IN_POD) {
        AUTO_FREE char *resources =
            xasprintf("resources: {limits: {hugepages-%" PRIu64 "Mi: %" PRIu64 "Mi}}",
                      page_size / MIB, size / MIB);
        fix_add_step(fix, resources,
                     "Restart the kubelet if the node's pool has grown. Give its container this "
                     "limit, beside one for memory or CPU, or it will die of SIGBUS");
        fix_shorten(fix, "restart the kubelet, and in its container's spec");
    } else if (limit.known) {
        fix_add_step(fix, NULL,
                     "Raise its cgroup's hugetlb limit from %s to %" PRIu64
                     "M, or it will die of SIGBUS",
                     format_size(limit.value).text, size / MIB);
    }
}

bool deploy_unit_switch(struct fix *fix, const struct subject *subject, const char *value)
{
    if (deployment_of(subject) != DEPLOYED_AS_UNIT || !configured_has_unit_switch(subject->process))
        return false;
    AUTO_FREE char *line = xasprintf("MemoryTHP=%s", value);
    add_to_unit(fix, subject, line);
    return true;
}

char *deploy_watcher(const struct subject *subject)
{
    if (!subject->process || deployment_of(subject) != DEPLOYED_AS_UNIT ||
        is_user_unit(subject->process->cgroup))
        return NULL;
    AUTO_FREE char *unit =
        xasprintf("pagesnoop-watch@%s", strrchr(subject->process->cgroup, '/') + 1);
    AUTO_FREE char *word = shell_word(unit);
    return xasprintf("systemctl enable --now %s", word);
}
