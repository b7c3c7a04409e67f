#include "cli/candidates.h"

#include "pagesnoop/base/words.h"
#include "pagesnoop/diff/diff.h"
#include "pagesnoop/host/cgroups.h"
#include "pagesnoop/output/escape.h"
#include "pagesnoop/query/view.h"

#include <string.h>

enum {
    KERNEL_THREADS_PARENT = 2
};

void candidate_offer(struct partial_word word, const char *name, const char *suffix,
                     const char *description)
{
    AUTO_FREE char *whole = xasprintf("%.*s%s%s", (int)word.fixed, word.text, name, suffix);
    AUTO_FREE char *harmless = escape(whole, 0);
    if (!starts_with(whole, word.text) || strcmp(whole, harmless) != 0)
        return;
    AUTO_FREE char *note = escape(description ? description : "", 0);
    printf("%s%s%s\n", whole, *note ? "\t" : "", note);
}

void candidates_offer_files(void)
{
    puts(":files");
}

void candidates_offer_programs(void)
{
    puts(":programs");
}

static struct partial_word last_item(struct partial_word list)
{
    const char *comma = strrchr(list.text + list.fixed, ',');
    if (comma)
        list.fixed = (size_t)(comma + 1 - list.text);
    return list;
}

static void offer_keys(struct partial_word word, const char *suffix)
{
    for (size_t i = 0; i < key_info_count; i++)
        candidate_offer(word, key_infos[i].name, suffix, key_infos[i].help);
}

static void offer_conditions(struct partial_word word)
{
    const char *typed = word.text + word.fixed, *equals = strpbrk(typed, "=~");
    if (!equals) {
        offer_keys(word, "=");
        return;
    }
    AUTO_FREE char *name = xstrndup(typed, strcspn(typed, "!=~"));
    enum key key = 0;
    AUTO_ERROR struct error *error = key_parse(name, &key);
    size_t count = 0;
    const char *const *words = error ? NULL : key_words(&key_infos[key], &count);
    if (!words)
        return;
    word.fixed = (size_t)(equals + 1 - word.text);
    for (size_t i = 0; i < count; i++)
        candidate_offer(last_item(word), words[i] ?: "unknown", "", NULL);
}

static void offer_columns(const struct command *command, struct partial_word word)
{
    offer_keys(word, "");
    const char *(*figure)(size_t) =
        strcmp(command->name, "diff") ? view_figure_name : diff_figure_name;
    for (size_t i = 0; figure(i); i++)
        candidate_offer(word, figure(i), "", NULL);
}

static void offer_task(struct partial_word word, pid_t pid, pid_t tid)
{
    struct task_stat stat;
    if (pid == KERNEL_THREADS_PARENT || pid == getpid() || !task_stat_read(pid, tid, &stat) ||
        stat.parent == KERNEL_THREADS_PARENT)
        return;
    AUTO_FREE char *id = xasprintf("%d", tid);
    candidate_offer(word, id, "", stat.comm);
}

static void offer_tasks(struct partial_word word, bool threads)
{
    AUTO_CLOSEDIR DIR *processes = opendir("/proc");
    for (struct dirent *entry; processes && (entry = readdir(processes));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        pid_vector tids = {0};
        if (pid && threads)
            tasks_list_threads(pid, &tids);
        else if (pid)
            VECTOR_PUSH(&tids, pid);
        VECTOR_FOR_EACH(tid, &tids)
            offer_task(word, pid, *tid);
        VECTOR_FREE(&tids);
    }
}

// Paths for a word that has a slash, and otherwise the last parts, such as systemd's units.
static void offer_cgroup(const char *path, uint64_t id, void *context)
{
    (void)id;
    const struct partial_word *word = context;
    const char *typed = word->text + word->fixed, *name = strrchr(path, '/') + 1;
    if (*typed == '/' || !*name)
        candidate_offer(*word, path, "", NULL);
    else if (strchr(typed, '/'))
        candidate_offer(*word, path + 1, "", NULL);
    else
        candidate_offer(*word, name, "", path);
}

static void offer_cgroups(struct partial_word word)
{
    struct cgroup_hierarchy hierarchy;
    AUTO_ERROR struct error *error = cgroup_hierarchy_init(&hierarchy);
    if (error)
        return;
    cgroup_walk(&hierarchy, "/", offer_cgroup, &word);
    cgroup_hierarchy_deinit(&hierarchy);
}

// The words of the list in an option's help: "Print text (the default), csv or json".
static void offer_choices(struct partial_word word, const char *help)
{
    bool is_last = false;
    while (*(help += strspn(help, " ,"))) {
        size_t length = strcspn(help, " ,;");
        AUTO_FREE char *name = xstrndup(help, length);
        help += length;
        if (!strncmp(help, " (", 2))
            help = strchr(help, ')') + 1;
        if (is_last || *help == ',' || !strncmp(help, " or ", 4))
            candidate_offer(word, name, "", NULL);
        if (is_last || *help == ';')
            return;
        is_last = !strcmp(name, "or");
    }
}

static bool takes(const struct argp_option *option, const char *argument)
{
    size_t length = strcspn(option->arg, ",");
    return length == strlen(argument) && !strncmp(option->arg, argument, length);
}

void candidates_offer_values(const struct command *command, const struct argp_option *option,
                             struct partial_word word)
{
    if (takes(option, "FILE"))
        candidates_offer_files();
    else if (takes(option, "KEY"))
        offer_keys(last_item(word), "");
    else if (takes(option, "KEY=VALUE"))
        offer_conditions(word);
    else if (takes(option, "COLUMN"))
        offer_columns(command, word);
    else if (takes(option, "PID") || takes(option, "TID"))
        offer_tasks(last_item(word), takes(option, "TID"));
    else if (takes(option, "CGROUP"))
        offer_cgroups(word);
    else if (takes(option, "FORMAT") || takes(option, "SOURCE") || takes(option, "OP") ||
             takes(option, "WHEN"))
        offer_choices(word, option->doc);
}
