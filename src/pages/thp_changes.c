#include "pagesnoop/pages/thp_changes.h"

#include "pagesnoop/host/fields.h"

static uint64_t count_of(const char *vmstat, const char *name)
{
    return field_in_text(vmstat, name).value;
}

void thp_changes_update(struct thp_changes *changes, const char *vmstat, uint64_t now)
{
    uint64_t counts[THP_CHANGE_COUNT] = {
        [THP_COLLAPSE] = count_of(vmstat, "thp_collapse_alloc"),
        [THP_HUGE_FAULT] =
            count_of(vmstat, "thp_fault_alloc") + count_of(vmstat, "thp_file_mapped"),
        [THP_DEMOTION] = count_of(vmstat, "thp_split_pmd") + count_of(vmstat, "thp_fault_fallback"),
    };
    counts[THP_RELEASE] = counts[THP_COLLAPSE] + counts[THP_HUGE_FAULT] -
                          count_of(vmstat, "nr_anon_transparent_hugepages") -
                          count_of(vmstat, "nr_shmem_pmdmapped") -
                          count_of(vmstat, "nr_file_pmdmapped");
    for (enum thp_change change = 0; change < THP_CHANGE_COUNT; change++) {
        if (!vmstat || !changes->times[change] || counts[change] != changes->counts[change])
            changes->times[change] = now;
        changes->counts[change] = counts[change];
    }
}
