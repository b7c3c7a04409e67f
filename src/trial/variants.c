#include "pagesnoop/trial/variants.h"

#include "pagesnoop/advice/fix.h"

#include <string.h>

// The runtime's setting for the process, or NULL. A mark alone may be of a copy that lies idle, so
// then it must manage some memory.
static const struct runtime_setting *setting_in(const struct runtime *runtime,
                                                const struct process_snapshots *process)
{
    VECTOR_FOR_EACH(range, &process->mappings) {
        struct owner_evidence evidence = snapshot_evidence(process->snapshot, range->mapping);
        if (runtime_managing(&evidence) == runtime)
            return runtime_setting_for(runtime, &evidence);
    }
    struct owner_evidence evidence = snapshot_evidence(process->snapshot, NULL);
    return runtime_is_named(runtime, &evidence) ? runtime_setting_for(runtime, &evidence) : NULL;
}

// Of several processes, the largest has the say. Where all were too brief to be looked at, it is
// most likely glibc.
static void add_variant(launch_variants *variants, const struct runtime *runtime,
                        const struct snapshot_index *snapshots)
{
    static const struct process_snapshot brief = {.executable = "", .runtimes = "libc.so.6"};
    const struct process_snapshot *largest = &brief;
    struct owner_evidence evidence = snapshot_evidence(&brief, NULL);
    const struct runtime_setting *setting = runtime == &runtime_glibc && !snapshots->processes.count
                                                ? runtime_setting_for(runtime, &evidence)
                                                : NULL;
    MAP_FOR_EACH(entry, &snapshots->processes) {
        const struct process_snapshots *process = entry->value.pointer;
        const struct runtime_setting *own =
            process->snapshot->resident >= largest->resident ? setting_in(runtime, process) : NULL;
        setting = own ?: setting;
        largest = own ? process->snapshot : largest;
    }
    if (!setting || setting->none || setting->place || setting->hugetlb_bytes)
        return;
    struct launch_variant variant = {.name = runtime->name};
    for (size_t i = 0; i < MOST_ASSIGNMENTS && setting->environment[i].variable; i++) {
        const struct assignment *assignment = &setting->environment[i];
        AUTO_FREE char *variable = assignment_variable(assignment, largest->runtimes);
        const char *earlier = assignment->separator ? getenv(variable) : NULL;
        bool keeps = earlier && *earlier;
        variant.environment[i] = xasprintf("%s=%s%s%s", variable, keeps ? earlier : "",
                                           keeps ? assignment->separator : "", assignment->value);
    }
    VECTOR_PUSH(variants, variant);
}

void launch_variants_find(const struct snapshot_index *snapshots, bool uses_thp,
                          launch_variants *variants)
{
    VECTOR_PUSH(variants, (struct launch_variant){.name = "as-is"});
    for (size_t i = RUNTIME_COUNT; i--;)
        add_variant(variants, runtimes[i], snapshots);
    if (uses_thp)
        VECTOR_PUSH(variants, (struct launch_variant){.name = "thp-off", .disables_thp = true});
}

void launch_variants_deinit(launch_variants *variants)
{
    VECTOR_FOR_EACH(variant, variants)
        for (size_t i = 0; i < MOST_ASSIGNMENTS; i++)
            free(variant->environment[i]);
    VECTOR_FREE(variants);
}

char *launch_variant_line(const struct launch_variant *variant, char *const *command)
{
    if (variant->disables_thp)
        return xstrdup("Remove the setting that gives it huge pages, or have whatever starts it "
                       "call prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0).");
    struct buffer line = {0};
    for (char *const *assignment = variant->environment; *assignment; assignment++) {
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
