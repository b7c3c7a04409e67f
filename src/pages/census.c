#include "pagesnoop/pages/census.h"

#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/host/fields.h"
#include "pagesnoop/host/machine.h"
#include "pagesnoop/host/proc.h"

struct share share_read(pid_t tid)
{
    static const char *const huge[] = {"AnonHugePages", "ShmemPmdMapped", "FilePmdMapped",
                                       "Shared_Hugetlb", "Private_Hugetlb"};
    AUTO_FREE char *text = proc_read(tid, "smaps_rollup");
    struct optional proportional = field_in_text(text, "Pss");
    struct share share = {proportional.known, proportional.value, false};
    for (size_t i = 0; i < ARRAY_SIZE(huge); i++)
        share.has_huge |= field_in_text(text, huge[i]).value > 0;
    return share;
}

void census_add(struct census *census, pid_t pid)
{
    AUTO_FREE char *text = proc_read(pid, "smaps_rollup");
    census->resident += field_in_text(text, "Pss_Anon").value;
    census->huge +=
        field_in_text(text, "AnonHugePages").value + field_in_text(text, "FilePmdMapped").value;
}

void census_add_nodes(struct census *census, pid_t pid)
{
    AUTO_FREE char *text = machine_has_several_nodes() ? proc_read(pid, "numa_maps") : NULL;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        if (strstr(line, " file="))
            continue;
        for (char *field = line; (field = strstr(field, " N"));) {
            uint64_t node = min_u64(strtoull(field + 2, &field, 10), CENSUS_NODES - 1);
            if (*field == '=')
                census->on_node[node] += strtoull(field + 1, NULL, 10) * machine_base_page_size();
        }
    }
}

static uint64_t excess(uint64_t a, uint64_t b)
{
    return a - min_u64(a, b);
}

uint64_t census_moved(const struct census *before, const struct census *after)
{
    uint64_t left = 0, came = 0;
    for (size_t node = 0; node < CENSUS_NODES; node++) {
        left += excess(before->on_node[node], after->on_node[node]);
        came += excess(after->on_node[node], before->on_node[node]);
    }
    return min_u64(left, came);
}

bool census_matches(const struct census *before, const struct census *after)
{
    uint64_t tolerance = before->resident / 100;
    return before->huge == after->huge && excess(before->resident, after->resident) <= tolerance &&
           excess(after->resident, before->resident) <= tolerance &&
           census_moved(before, after) <= tolerance;
}
