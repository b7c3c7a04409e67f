// Which settings a process was started with. Every word is a text of the descriptors, so nothing
// else of its environment or its arguments is kept: VARIABLE, VARIABLE=ITEM, or an argument.
#include "pagesnoop/runtime/recognition.h"

#include "pagesnoop/base/alloc.h"
#include "pagesnoop/base/file.h"
#include "pagesnoop/host/proc.h"
#include "runtime/descriptors.h"

#include <glob.h>
#include <pthread.h>

#define WAS_READ "environment"
#define UNIT_SWITCH "MemoryTHP"

// Strings that each end in a NUL.
struct strings {
    char *text;
    size_t size;
};

static struct strings strings_read(pid_t tid, const char *name)
{
    struct strings strings = {0};
    AUTO_CLOSE int fd = proc_open(tid, name);
    strings.text = fd < 0 ? NULL : file_read_fd(fd, &strings.size);
    return strings.text ? strings : (struct strings){0};
}

// The first that starts with the prefix, or with `whole`, that equals it.
static const char *strings_find(struct strings strings, const char *prefix, bool whole)
{
    for (size_t at = 0; at < strings.size; at += strlen(strings.text + at) + 1)
        if (!strncmp(strings.text + at, prefix, strlen(prefix) + whole))
            return strings.text + at;
    return NULL;
}

static bool list_has(const char *list, const char *item, const char *separator)
{
    AUTO_FREE char *copy = xstrdup(list);
    for (char *rest = copy; rest;)
        if (!strcmp(strsep(&rest, separator ?: ""), item))
            return true;
    return false;
}

static void add_assignment(struct buffer *words, const char *variable,
                           const struct assignment *assignment, struct strings environment,
                           struct strings arguments)
{
    AUTO_FREE char *prefix = xasprintf("%s=", variable);
    const char *entry = strings_find(environment, prefix, false);
    const char *value = entry ? entry + strlen(prefix) : "";
    if (*value)
        words_add(words, variable);
    AUTO_FREE char *items = xstrdup(assignment->value);
    for (char *rest = items; rest;) {
        const char *item = strsep(&rest, assignment->separator ?: "");
        AUTO_FREE char *word = xasprintf("%s%s", prefix, item);
        // Before 2.39, glibc cuts its variable into strings where it lies.
        if (list_has(value, item, assignment->separator) ||
            (*value && strchr(item, '=') && strings_find(environment, item, true)) ||
            (*item == '-' && strings_find(arguments, item, true)))
            words_add(words, word);
    }
}

static void add_setting(struct buffer *words, const struct runtime_setting *setting,
                        const char *runtime_words, struct strings environment,
                        struct strings arguments)
{
    for (size_t i = 0; i < MOST_ASSIGNMENTS && setting->environment[i].variable; i++) {
        AUTO_FREE char *variable = assignment_variable(&setting->environment[i], runtime_words);
        add_assignment(words, variable, &setting->environment[i], environment, arguments);
    }
    AUTO_FREE char *spellings = setting->arguments ? xstrdup(setting->arguments) : NULL;
    for (char *rest = spellings; rest;) {
        const char *argument = strsep(&rest, " ");
        if (strings_find(arguments, argument, true))
            words_add(words, argument);
    }
}

static bool systemd_has_switch;

// Its own library lists the settings that it reads.
static void examine_systemd(void)
{
    glob_t found;
    if (glob("/usr/lib*/systemd/libsystemd-core-*.so", 0, NULL, &found) &&
        glob("/usr/lib/*/systemd/libsystemd-core-*.so", 0, NULL, &found))
        return;
    size_t size = 0;
    AUTO_FREE char *library = file_read(AT_FDCWD, found.gl_pathv[0], &size);
    systemd_has_switch = library && memmem(library, size, UNIT_SWITCH, sizeof(UNIT_SWITCH));
    globfree(&found);
}

void configured_add(struct buffer *words, pid_t tid, const struct process_snapshot *process)
{
    struct strings environment = strings_read(tid, "environ");
    struct strings arguments = strings_read(tid, "cmdline");
    if (environment.text && (!environment.size || strchr(environment.text, '=')))
        words_add(words, WAS_READ);
    struct owner_evidence evidence = snapshot_evidence(process, NULL);
    for (size_t i = 0; i < RUNTIME_COUNT; i++) {
        const struct runtime *runtime = runtimes[i];
        if (!runtime->owns_anywhere && !runtime_is_in(runtime, &evidence))
            continue;
        for (size_t j = 0; j < ARRAY_SIZE(runtime->settings); j++)
            add_setting(words, &runtime->settings[j], process->runtimes, environment, arguments);
        add_setting(words, &runtime->refusal, process->runtimes, environment, arguments);
    }
    free(environment.text);
    free(arguments.text);

    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (process->cgroup && strstr(process->cgroup, ".service") &&
        !pthread_once(&once, examine_systemd) && systemd_has_switch)
        words_add(words, UNIT_SWITCH);
}

bool configured_is_known(const struct process_snapshot *process)
{
    return word_list_has(process->configured, WAS_READ);
}

bool configured_has_unit_switch(const struct process_snapshot *process)
{
    return word_list_has(process->configured, UNIT_SWITCH);
}

bool configured_sets(const struct process_snapshot *process, const struct assignment *assignment)
{
    AUTO_FREE char *variable = assignment_variable(assignment, process->runtimes);
    return word_list_has(process->configured, variable);
}

char *configured_lacks(const struct process_snapshot *process, const struct assignment *assignment)
{
    AUTO_FREE char *variable = assignment_variable(assignment, process->runtimes);
    AUTO_FREE char *items = xstrdup(assignment->value);
    struct buffer lacking = {0};
    for (char *rest = items; rest;) {
        const char *item = strsep(&rest, assignment->separator ?: "");
        AUTO_FREE char *word = xasprintf("%s=%s", variable, item);
        if (!word_list_has(process->configured, word))
            buffer_printf(&lacking, "%s%s", lacking.size ? assignment->separator : "", item);
    }
    return buffer_text(&lacking);
}

bool configured_has_options(const struct process_snapshot *process,
                            const struct runtime_setting *setting)
{
    AUTO_FREE char *spellings = setting->arguments ? xstrdup(setting->arguments) : NULL;
    for (char *rest = spellings; rest;)
        if (word_list_has(process->configured, strsep(&rest, " ")))
            return true;
    return false;
}
