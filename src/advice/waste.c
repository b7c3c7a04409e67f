#include "pagesnoop/advice/waste.h"

#include "advice/deployment.h"
#include "advice/runtime_fixes.h"

#define LEAST_WASTE (16 * MIB)
#define KHUGEPAGED SETTING_THP "khugepaged/"

bool waste_matters(uint64_t bytes, uint64_t resident)
{
    return bytes >= LEAST_WASTE && bytes >= resident / 10;
}

// Relatives have their private mappings at the same addresses.
uint64_t zero_bytes_once(const struct mapping_snapshot *mapping, struct map *inherited)
{
    uint64_t zeros = min_u64(mapping->zero_bytes.value, mapping->huge);
    if (!zeros || !mapping->multiply_mapped)
        return zeros;
    double share = (double)mapping->multiply_mapped / (double)mapping->resident;
    uint64_t common = min_u64(zeros, saturate_u64(share * (double)zeros));
    uint64_t *counted = &map_slot(inherited, mapping->start, 0)->number;
    zeros -= min_u64(*counted, common);
    *counted = max_u64(*counted, common);
    return zeros;
}

// A JVM fills its heap from one end, and clears each object as it does.
bool subject_wrote_its_zeros(const struct subject *subject)
{
    struct owner_evidence evidence = snapshot_evidence(subject->process, subject->mapping);
    return subject->mapping->is_cleared || owner_identify(&evidence) == &runtime_jvm;
}

bool subject_has_policy(const struct subject *subject, const char *value)
{
    return !strcmp(subject_policy(subject).value ?: "", value);
}

bool subject_gets_huge_pages(const struct subject *subject)
{
    unsigned harmless = BECAUSE_OF_HISTORY | BECAUSE(HUGETLB_POOL) | BECAUSE(UNWRITTEN_SINCE_FORK);
    struct optional eligible = subject->mapping->eligible;
    unsigned reasons = subject_reasons(subject);
    return reasons && !(reasons & ~harmless) && (eligible.value || !eligible.known);
}

uint64_t khugepaged_reach(const struct subject *subject)
{
    const struct snapshot_index *snapshots = subject->snapshots;
    uint64_t pages = settings_number(&snapshots->settings, KHUGEPAGED "max_ptes_none").value;
    return subject_gets_huge_pages(subject) && !subject->mapping->is_write_protected
               ? min_u64(pages * snapshots->base_page_size, snapshots->pmd_size)
               : 0;
}

uint64_t khugepaged_pace(const struct snapshot_index *snapshots)
{
    uint64_t pages = settings_number(&snapshots->settings, KHUGEPAGED "pages_to_scan").value;
    uint64_t pause = settings_number(&snapshots->settings, KHUGEPAGED "scan_sleep_millisecs").value;
    return pause ? pages * snapshots->base_page_size * 60000 / pause : 0;
}

static uint64_t coming_bytes(const struct subject *subject, const snapshot_ranges *blocks)
{
    const struct mapping_snapshot *mapping = subject->mapping;
    uint64_t size = subject->snapshots->pmd_size, reach = khugepaged_reach(subject), bytes = 0;
    const struct snapshot_range *after = NULL;
    for (const struct snapshot_range *run =
             snapshot_ranges_within(blocks, mapping->start, mapping->end, &after);
         run != after; run++) {
        uint64_t holes = size - run->pages * subject->snapshots->base_page_size;
        if (run->state == BLOCK_SMALL && run->pages && holes <= reach)
            bytes += (min_u64(run->end, mapping->end) - max_u64(run->start, mapping->start)) /
                     size * holes;
    }
    // Pages in swap are no holes, and many of them keep khugepaged away.
    return bytes - min_u64(bytes, mapping->swapped);
}

struct search {
    struct waste waste;
    struct map inherited, owners, returnable;
    uint64_t most;
};

static uint64_t *owner_bytes(struct search *search, const struct subject *subject)
{
    struct owner_evidence evidence = snapshot_evidence(subject->process, subject->mapping);
    return &map_slot(&search->owners, (uintptr_t)owner_identify(&evidence), 0)->number;
}

// No fact says that a mapping has gone. So what the mappings hold beyond the process's own total is
// taken off their waste.
static uint64_t stale_bytes(const struct process_snapshots *process)
{
    uint64_t sum = 0;
    VECTOR_FOR_EACH(range, &process->mappings)
        sum += range->start == range->mapping->start ? range->mapping->resident : 0;
    return sum - min_u64(sum, process->snapshot->resident + LEAST_WASTE / 4);
}

static void search_process(struct search *search, struct subject subject,
                           const struct process_snapshots *process)
{
    uint64_t stale = stale_bytes(process);
    VECTOR_FOR_EACH(range, &process->mappings) {
        const struct mapping_snapshot *mapping = subject.mapping = range->mapping;
        if (mapping->backing != BACKING_ANON || mapping_has_flag(mapping, "ht") ||
            range->start != mapping->start || range->end != mapping->end)
            continue;
        search->waste.is_measured &= !mapping->huge || mapping->zero_bytes.known;
        uint64_t zeros =
            subject_wrote_its_zeros(&subject) ? 0 : zero_bytes_once(mapping, &search->inherited);
        uint64_t coming = mapping->resident > stale ? coming_bytes(&subject, &process->blocks) : 0;
        uint64_t doubtful = min_u64(zeros, stale);
        stale -= doubtful;
        zeros -= doubtful;
        search->waste.zeros += zeros;
        if (zeros && !subject_demote_obstacle(&subject))
            map_slot(&search->returnable, subject.pid, 0)->number += zeros;
        search->waste.coming += coming;
        *owner_bytes(search, &subject) += zeros + coming;
        if (zeros + coming > search->most) {
            search->most = zeros + coming;
            search->waste.worst = subject;
        }
    }
}

static struct waste finish(struct search *search)
{
    if (search->most)
        search->waste.of_owner = *owner_bytes(search, &search->waste.worst);
    search->waste.returnable = map_number(&search->returnable, search->waste.worst.pid, 0);
    map_deinit(&search->returnable);
    map_deinit(&search->inherited);
    map_deinit(&search->owners);
    return search->waste;
}

// Processes that have exited need not have lived at one time, so only the worst of them can count,
// and only if no process is left.
struct waste waste_find(const struct snapshot_index *snapshots, const struct catalog *catalog,
                        bool (*still_runs)(const struct catalog *catalog, uint64_t process))
{
    struct search running = {
        .waste = {.resident = resident_sum_total(&snapshots->resident).least, .is_measured = true}};
    struct waste past = {0};
    bool any_runs = false;
    MAP_FOR_EACH(entry, &snapshots->processes) {
        const struct process *process =
            catalog ? catalog_process(catalog, entry->key) : &(struct process){.pid = entry->key};
        const struct process_snapshots *seen = entry->value.pointer;
        if (!process || !snapshots->pmd_size)
            continue;
        struct subject subject = {snapshots, process->pid, seen->snapshot,
                                  .has_exited = still_runs && !still_runs(catalog, entry->key)};
        struct search alone = {
            .waste = {.resident = seen->snapshot->resident, .is_measured = true}};
        any_runs |= !subject.has_exited;
        search_process(subject.has_exited ? &alone : &running, subject, seen);
        struct waste own = finish(&alone);
        if (own.zeros + own.coming >= past.zeros + past.coming)
            past = own;
    }
    struct waste present = finish(&running);
    return any_runs ? present : past;
}

// That knob came with the split that frees zeros.
const char *subject_demote_obstacle(const struct subject *subject)
{
    const struct mapping_snapshot *mapping = subject->mapping;
    if (!settings_text(&subject->snapshots->settings, SETTING_THP "shrink_underused"))
        return "only a restart: before Linux 6.12 a split gives nothing back";
    if (mapping_has_flag(mapping, "lo"))
        return "only a restart: locked memory cannot be split";
    return mapping->multiply_mapped > mapping->resident / 2 ? "none while a fork shares this memory"
                                                            : NULL;
}

void waste_fix_init(struct fix *fix, const struct subject *subject, bool is_filled)
{
    *fix = (struct fix){0};
    if (!subject_gets_huge_pages(subject))
        return;
    bool asks = mapping_has_flag(subject->mapping, "hg");
    bool has_switch =
        runtime_refuse(fix, subject) || (!asks && deploy_unit_switch(fix, subject, "madvise"));
    if (is_filled && !has_switch && subject_has_policy(subject, "always")) {
        fix_add_step(fix, "prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0)", "Have it or its launcher call");
        has_switch = fix->restart = true;
        if (!asks) {
            fix_set_knob(fix, subject, subject_policy(subject).knob, "madvise",
                         "or else give huge pages only to programs that ask");
            fix_shorten(fix, "or for the whole machine, as root at each boot");
            return;
        }
    }
    if (khugepaged_reach(subject)) {
        fix_set_knob(fix, subject, KHUGEPAGED "max_ptes_none", "0",
                     has_switch ? "or else keep khugepaged from filling any program's holes"
                                : "keep khugepaged from filling any program's holes");
        fix_shorten(fix, "%s khugepaged for the whole machine, as root at each boot",
                    has_switch ? "or curb" : "curb");
    }
    if (is_filled && !has_switch)
        fix_add_step(fix, NULL, "If new memory fills up too, take out its MADV_HUGEPAGE here");
}
