#include "cli/options/processes.h"

#include "cli/command.h"
#include "cli/options/capture.h"
#include "pagesnoop/advice/fix.h"
#include "pagesnoop/base/units.h"
#include "pagesnoop/host/cgroups.h"

enum {
    OPTION_NO_CHILDREN = KEYS_TARGET,
    OPTION_NO_RECURSIVE
};

static const struct argp_option option_list[] = {
    {"pid", 'p', "PID,...", 0, "These processes and their descendants", 0},
    {"no-children", OPTION_NO_CHILDREN, NULL, 0, "Leave out the descendants", 0},
    {"cgroup", 'G', "CGROUP", 0,
     "The processes of a cgroup: a path, systemd unit, container id or pod UID; repeatable", 0},
    {"no-recursive", OPTION_NO_RECURSIVE, NULL, 0, "Leave out the cgroups below it", 0},
    {0},
};

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct target *target = state->input;
    switch (key) {
    case ARGP_KEY_ARG: // what an unquoted $(pidof NAME) leaves after the first
        if (!target->pids.count)
            option_check(NULL, error_hint(error_usage("unexpected argument '%s'", text),
                                          "name a process with -p PID"));
        __attribute__((fallthrough));
    case 'p':
        option_check("--pid", target_add_pids(target, text));
        break;
    case 'G':
        VECTOR_PUSH(&target->cgroups, text);
        break;
    case OPTION_NO_CHILDREN:
        target->no_children = true;
        break;
    case OPTION_NO_RECURSIVE:
        target->no_recursive = true;
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

const struct argp processes_argp = {.options = option_list, .parser = parse_option};

struct error *check_processes(const char *command, const struct target *target)
{
    if (!target->pids.count == !target->cgroups.count)
        return error_hint(
            target->pids.count ? error_usage("-p and --cgroup cannot be combined")
                               : error_usage("%s needs a process or a cgroup", command),
            "try: pagesnoop %s -p PID, or pagesnoop %s --cgroup NAME", command, command);
    if (target->no_children && !target->pids.count)
        return error_usage("--no-children needs -p");
    if (target->no_recursive && !target->cgroups.count)
        return error_usage("--no-recursive needs --cgroup");
    return NULL;
}

void process_selection_deinit(struct process_selection *selection)
{
    VECTOR_FREE(&selection->pids);
    buffer_deinit(&selection->title);
    buffer_deinit(&selection->options);
}

static struct error *select_processes(const struct target *target,
                                      struct process_selection *selection)
{
    for (size_t i = 0; i < target->pids.count; i++) {
        pid_t pid = 0;
        TRY(task_find_process(target->pids.items[i], &pid));
        VECTOR_PUSH(&selection->pids, pid);
        buffer_printf(&selection->options, "%s%d", i ? "," : "-p ", pid);
    }
    selection->named = selection->pids.count;
    struct task_stat stat = {0};
    task_stat_read(selection->pids.items[0], 0, &stat);
    buffer_printf(&selection->title, "%s (pid %d)", stat.comm, selection->pids.items[0]);
    if (!target->no_children)
        tasks_add_descendants(&selection->pids);
    else
        buffer_printf(&selection->options, " --no-children");
    return NULL;
}

static struct error *select_cgroups(const struct target *target,
                                    struct process_selection *selection)
{
    AUTO(cgroup_hierarchy_deinit) struct cgroup_hierarchy hierarchy = {0};
    TRY(cgroup_hierarchy_init(&hierarchy));
    for (size_t i = 0; i < target->cgroups.count; i++) {
        AUTO_FREE char *path = NULL;
        TRY(cgroup_find(&hierarchy, target->cgroups.items[i], &path));
        cgroup_list_processes(&hierarchy, path, !target->no_recursive, &selection->pids);
        buffer_printf(&selection->title, "%s%s", i ? ", " : "cgroup ", path);
        AUTO_FREE char *name = shell_word(target->cgroups.items[i]);
        buffer_printf(&selection->options, "%s--cgroup %s", i ? " " : "", name);
    }
    if (target->no_recursive)
        buffer_printf(&selection->options, " --no-recursive");
    return NULL;
}

struct error *process_selection_init(struct process_selection *selection,
                                     const struct target *target)
{
    *selection = (struct process_selection){0};
    return (target->pids.count ? select_processes : select_cgroups)(target, selection);
}

char *process_selection_title(struct process_selection *selection, uint64_t count)
{
    bool by_pid = selection->named;
    count -= by_pid;
    if (!count && by_pid)
        return xstrdup(buffer_text(&selection->title));
    return xasprintf(by_pid ? "%s and %s more process%s" : "%s, %s process%s",
                     buffer_text(&selection->title), format_count(count).text,
                     count == 1 ? "" : "es");
}
