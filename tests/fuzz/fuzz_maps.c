// Lines of /proc/PID/maps and /proc/PID/stat. Each mapping also goes into a table, which must
// stay in order and free of overlaps.
#include "pagesnoop/base/alloc.h"
#include "pagesnoop/host/maps.h"
#include "pagesnoop/host/tasks.h"

#include <string.h>

static void check_order(const struct mapping_range *range, void *context)
{
    uint64_t *previous_end = context;
    if (range->start < *previous_end || range->start >= range->end)
        abort();
    *previous_end = range->end;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = xstrndup((const char *)data, size);
    struct task_stat stat;
    if (task_stat_parse(text, &stat) && strlen(stat.comm) >= sizeof(stat.comm))
        abort();

    struct address_space *space = address_space_create();
    uint64_t time = 0;
    for (char *rest = text; rest;) {
        struct vma vma;
        if (!maps_parse_line(strsep(&rest, "\n"), &vma))
            continue;
        struct address_space *child = address_space_fork(space);
        time++;
        if (vma.inode % 2)
            address_space_correct(space, vma.end - 1, &vma, time, time);
        else
            address_space_announce(space, &vma, time);
        const struct mapping_range *range = address_space_find(space, vma.start);
        if (!range || range->start != vma.start || range->end != vma.end)
            abort();
        address_space_destroy(child);
    }
    address_space_walk(space, check_order, &(uint64_t){0});
    address_space_destroy(space);
    return 0;
}
