// The text that snapshots are made from: smaps, mountinfo, cgroup membership, status and sysfs.
#include "pages/smaps.h"
#include "pagesnoop/host/fields.h"
#include "pagesnoop/host/memory_limits.h"
#include "pagesnoop/host/settings.h"

#include <string.h>

static void check_entry(struct smaps_entry *entry, void *context)
{
    (void)context;
    if (entry->huge > entry->resident || entry->resident > entry->vma.end - entry->vma.start)
        abort();
    word_list_has(entry->flags, "hg");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FCLOSE FILE *file = size ? fmemopen((void *)data, size, "r") : NULL;
    if (file)
        smaps_parse(file, check_entry, NULL);

    AUTO_FREE char *text = xstrndup((const char *)data, size);
    AUTO_MOUNTS struct mounts mounts;
    mounts_parse(xstrdup(text), &mounts);
    VECTOR_FOR_EACH(mount, &mounts.entries) {
        free(mount_option(mount->options, "huge"));
        mount->point = "/dev/null"; // so that no file is read, whatever the input names
    }
    AUTO(memory_limits_deinit) struct memory_limits limits;
    memory_limits_find(&mounts, text, 2 * MIB, &limits);

    field_in_text(text, "VmRSS");
    AUTO_SETTINGS struct settings settings = {0};
    settings_set(&settings, SETTING_POOLS "hugepages-2048kB/nr_hugepages", selected_word(text));
    struct hugetlb_pool pool;
    settings_pool(&settings, 2 * MIB, &pool);
    return 0;
}
