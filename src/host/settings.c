#include "pagesnoop/host/settings.h"

#include "pagesnoop/base/file.h"
#include "pagesnoop/host/fields.h"

#include <inttypes.h>
#include <string.h>

static const char *const thp_files[] = {"enabled",
                                        "defrag",
                                        "shmem_enabled",
                                        "use_zero_page",
                                        "shrink_underused",
                                        "khugepaged/max_ptes_none",
                                        "khugepaged/pages_to_scan",
                                        "khugepaged/scan_sleep_millisecs",
                                        NULL};
static const char *const thp_size_files[] = {"enabled", "shmem_enabled", NULL};
static const char *const pool_files[] = {
    "nr_hugepages",      "free_hugepages",          "resv_hugepages",
    "surplus_hugepages", "nr_overcommit_hugepages", NULL};
static const char *const vmstat_fields[] = {"thp_fault_alloc",
                                            "thp_fault_fallback",
                                            "thp_fault_fallback_charge",
                                            "thp_file_alloc",
                                            "thp_file_fallback",
                                            "thp_collapse_alloc",
                                            "thp_collapse_alloc_failed",
                                            "thp_split_page",
                                            "thp_split_pmd",
                                            "compact_stall",
                                            "compact_fail",
                                            NULL};
static const char *const meminfo_fields[] = {"MemTotal", "MemAvailable", "Hugepagesize", NULL};

struct reader {
    const char *root;
    void (*visit)(const struct setting *setting, void *context);
    void *context;
};

char *selected_word(char *text)
{
    char *open = strchr(text, '[');
    char *close = open ? strchr(open, ']') : NULL;
    if (!close)
        return text;
    *close = '\0';
    return open + 1;
}

static void read_files(const struct reader *reader, const char *folder, const char *const *files)
{
    for (; *files; files++) {
        AUTO_FREE char *name = xasprintf("%s%s", folder, *files);
        AUTO_FREE char *path = xasprintf("%s/sys/kernel/mm/%s", reader->root, name);
        AUTO_FREE char *text = file_read_trimmed(AT_FDCWD, path);
        if (text)
            reader->visit(&(struct setting){.name = name, .value = selected_word(text)},
                          reader->context);
    }
}

static int is_size_folder(const struct dirent *entry)
{
    return starts_with(entry->d_name, "hugepages-");
}

static void read_sizes(const struct reader *reader, const char *parent, const char *const *files)
{
    AUTO_FREE char *path = xasprintf("%s/sys/kernel/mm/%s", reader->root, parent);
    AUTO_FREE struct dirent **entries = NULL;
    int count = scandir(path, &entries, is_size_folder, versionsort);
    for (int i = 0; i < count; i++) {
        AUTO_FREE char *folder = xasprintf("%s%s/", parent, entries[i]->d_name);
        read_files(reader, folder, files);
        free(entries[i]);
    }
}

static void read_fields(const struct reader *reader, const char *file, const char *const *fields)
{
    AUTO_FREE char *path = xasprintf("%s/proc/%s", reader->root, file);
    AUTO_FREE char *text = file_read(AT_FDCWD, path, NULL);
    for (; *fields; fields++) {
        struct optional field = field_in_text(text, *fields);
        if (!field.known)
            continue;
        AUTO_FREE char *name = xasprintf("%s/%s", file, *fields);
        AUTO_FREE char *value = xasprintf("%" PRIu64, field.value);
        reader->visit(&(struct setting){.name = name, .value = value}, reader->context);
    }
}

void thp_settings_visit(const char *root,
                        void (*visit)(const struct setting *setting, void *context), void *context)
{
    struct reader reader = {root, visit, context};
    read_files(&reader, SETTING_THP, thp_files);
    read_sizes(&reader, SETTING_THP, thp_size_files);
    read_sizes(&reader, SETTING_POOLS, pool_files);
    read_fields(&reader, "vmstat", vmstat_fields);
    read_fields(&reader, "meminfo", meminfo_fields);
}

static void keep(const struct setting *setting, void *settings)
{
    settings_set(settings, setting->name, setting->value);
}

void thp_settings_read(struct settings *settings)
{
    thp_settings_visit("", keep, settings);
}
