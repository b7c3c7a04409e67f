#include "pagesnoop/trial/settings.h"

#include "pagesnoop/advice/fix.h"
#include "pagesnoop/query/keys.h"

static const struct known_setting {
    const char *name;
    const char *library; // that heeds it
    const char *program; // for a runtime that may be linked into its executable
    struct {
        const char *variable, *value;
        const char *separator; // from an earlier value; NULL replaces that
    } assignments[MOST_ASSIGNMENTS];
} known_settings[] = {
    // malloc advises only the first size of a thread's heap, which top_pad makes the whole of it.
    {"glibc",
     "libc.so.6",
     NULL,
     {{"GLIBC_TUNABLES", "glibc.malloc.hugetlb=1:glibc.malloc.top_pad=67108864", ":"}}},
    {"python",
     "libpython",
     "python",
     {{"PYTHONMALLOC", "malloc", NULL},
      {"GLIBC_TUNABLES", "glibc.malloc.hugetlb=1:glibc.malloc.top_pad=67108864", ":"}}},
    {"jemalloc", "libjemalloc", NULL, {{"MALLOC_CONF", "thp:always,metadata_thp:auto", ","}}},
    // The option was renamed in 2.1.
    {"mimalloc",
     "libmimalloc",
     NULL,
     {{"MIMALLOC_ALLOW_LARGE_OS_PAGES", "1", NULL}, {"MIMALLOC_LARGE_OS_PAGES", "1", NULL}}},
    {"jvm", "libjvm.", NULL, {{"JAVA_TOOL_OPTIONS", "-XX:+UseTransparentHugePages", " "}}},
};

static bool applies(const struct known_setting *known, const struct snapshot_index *snapshots)
{
    bool is_glibc = known == known_settings;
    MAP_FOR_EACH(entry, &snapshots->processes) {
        const struct process_snapshot *process =
            ((const struct process_snapshots *)entry->value.pointer)->snapshot;
        if (is_glibc && strstr(process->runtimes, "malloc")) // another has replaced glibc's
            continue;
        if (strstr(process->runtimes, known->library) ||
            (known->program && starts_with(path_basename(process->executable), known->program)))
            return true;
    }
    return is_glibc && !snapshots->processes.count; // too brief to be looked at
}

void launch_settings_find(const struct snapshot_index *snapshots, bool uses_thp,
                          launch_settings *settings)
{
    VECTOR_PUSH(settings, (struct launch_setting){.name = "as-is"});
    for (const struct known_setting *known = known_settings;
         known < known_settings + ARRAY_SIZE(known_settings); known++) {
        if (!applies(known, snapshots))
            continue;
        struct launch_setting setting = {.name = known->name};
        for (size_t i = 0; i < MOST_ASSIGNMENTS && known->assignments[i].variable; i++) {
            const char *variable = known->assignments[i].variable,
                       *separator = known->assignments[i].separator;
            const char *earlier = separator ? getenv(variable) : NULL;
            bool keeps = earlier && *earlier;
            setting.environment[i] = xasprintf("%s=%s%s%s", variable, keeps ? earlier : "",
                                               keeps ? separator : "", known->assignments[i].value);
        }
        VECTOR_PUSH(settings, setting);
    }
    if (uses_thp)
        VECTOR_PUSH(settings, (struct launch_setting){.name = "thp-off", .disables_thp = true});
}

void launch_settings_deinit(launch_settings *settings)
{
    VECTOR_FOR_EACH(setting, settings)
        for (size_t i = 0; i < MOST_ASSIGNMENTS; i++)
            free(setting->environment[i]);
    VECTOR_FREE(settings);
}

char *launch_setting_line(const struct launch_setting *setting, char *const *command)
{
    if (setting->disables_thp)
        return xstrdup("Remove the setting that gives it huge pages, or have whatever starts it "
                       "call prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0).");
    struct buffer line = {0};
    for (char *const *assignment = setting->environment; *assignment; assignment++) {
        const char *value = strchr(*assignment, '=') + 1;
        AUTO_FREE char *word = shell_word(value);
        buffer_printf(&line, "%.*s%s ", (int)(value - *assignment), *assignment, word);
    }
    for (; *command; command++) {
        AUTO_FREE char *word = shell_word(*command);
        buffer_printf(&line, "%s%s", word, command[1] ? " " : "");
    }
    return buffer_text(&line);
}
