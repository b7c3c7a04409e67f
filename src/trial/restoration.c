#include "pagesnoop/trial/restoration.h"

#include "pagesnoop/base/buffer.h"
#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/units.h"
#include "pagesnoop/host/machine.h"

#define RESTORE_TIME (5 * SECOND)
#define MOST_UNSCANNED (64 * GIB) // without PAGEMAP_SCAN, a walk reads every absent page too

enum {
    RETRY_MICROSECONDS = 50000,
    SEARCH_SHARE = 50 // listing processes takes at most this part of the time
};

static bool is_alive(const struct relative *relative)
{
    struct task_stat stat;
    return task_stat_read(relative->pid, 0, &stat) && stat.start_time == relative->start_time &&
           stat.state != 'Z';
}

static bool is_relative(const struct restoration *restoration, pid_t pid)
{
    VECTOR_FOR_EACH(relative, &restoration->relatives)
        if (relative->pid == pid)
            return true;
    return false;
}

static void find_children(struct restoration *restoration, bool are_new)
{
    pid_vector family = {0};
    size_t kept = 0;
    VECTOR_FOR_EACH(relative, &restoration->relatives) {
        if (is_alive(relative)) {
            restoration->relatives.items[kept++] = *relative;
            VECTOR_PUSH(&family, relative->pid);
        }
    }
    restoration->relatives.count = kept;
    tasks_add_descendants(&family);
    for (size_t i = kept; i < family.count; i++) {
        pid_t pid = family.items[i];
        struct task_stat stat;
        if (!are_new)
            map_slot(&restoration->elders, pid, 0);
        else if (!map_find(&restoration->elders, pid, 0) && task_stat_read(pid, 0, &stat) &&
                 is_relative(restoration, stat.parent))
            VECTOR_PUSH(&restoration->relatives, (struct relative){pid, stat.start_time});
    }
    VECTOR_FREE(&family);
}

void restoration_note_children(struct restoration *restoration)
{
    uint64_t start = clock_now();
    if (start < restoration->next_search)
        return;
    find_children(restoration, true);
    restoration->next_search = start + SEARCH_SHARE * (clock_now() - start);
}

// A child's nodes would count its parent's pages again.
static struct census take_census(const struct restoration *restoration)
{
    struct census census = {0};
    VECTOR_FOR_EACH(relative, &restoration->relatives)
        census_add(&census, relative->pid);
    VECTOR_FOR_EACH(pid, &restoration->switcher->owners)
        census_add_nodes(&census, *pid);
    return census;
}

void restoration_init(struct restoration *restoration, struct switcher *switcher)
{
    *restoration = (struct restoration){.switcher = switcher};
    VECTOR_FOR_EACH(pid, &switcher->owners) {
        struct task_stat stat;
        if (task_stat_read(*pid, 0, &stat))
            VECTOR_PUSH(&restoration->relatives, (struct relative){*pid, stat.start_time});
        VECTOR_FOR_EACH(mapping, &changer_process(switcher->changer, *pid)->examiner.mappings)
            if (mapping->resident && mapping->vma.end - mapping->vma.start >= machine_pmd_size())
                VECTOR_PUSH(&restoration->first_mappings,
                            (struct first_mapping){mapping->vma.start, mapping->vma.end,
                                                   mapping->huge > 0});
    }
    find_children(restoration, false);
    restoration->before = take_census(restoration);
}

void restoration_deinit(struct restoration *restoration)
{
    VECTOR_FREE(&restoration->relatives);
    VECTOR_FREE(&restoration->first_mappings);
    map_deinit(&restoration->elders);
}

static const struct first_mapping *first_mapping_at(const struct restoration *restoration,
                                                    uint64_t address)
{
    // Forked processes share addresses, and huge pages that any of them had are not ours to split.
    const struct first_mapping *found = NULL;
    VECTOR_FOR_EACH(mapping, &restoration->first_mappings)
        if (mapping->start <= address && address < mapping->end &&
            (!found || mapping->had_huge_pages))
            found = mapping;
    return found;
}

typedef VECTOR(uint64_t) address_list;

struct block_search {
    address_list *found;
    uint64_t lowest;
    bool wants_parts;
};

// A huge page that was moved need not be aligned any more, and the target may have freed any part
// of it. So each block that has a page is a suspect, from where it enters the mapping.
static bool list_blocks(const struct page_run *run, void *context)
{
    const struct block_search *search = context;
    address_list *found = search->found;
    uint64_t size = machine_pmd_size();
    uint64_t at = search->wants_parts ? align_down(run->start, size) : align_up(run->start, size);
    for (; !run->zero && at < run->end; at += size) {
        uint64_t address = max_u64(at, search->lowest);
        if (!found->count || found->items[found->count - 1] != address)
            VECTOR_PUSH(found, address);
    }
    return true;
}

// The kernel announces no mremap, so our pages are known by where they are. A huge page is ours
// where there was none and the kernel would make none. Pages that we split are at a new address.
static void list_suspects(const struct restoration *restoration, struct examiner *examiner,
                          address_list *suspects)
{
    bool were_split = restoration->switcher->starts_huge;
    examiner_refresh(examiner);
    VECTOR_FOR_EACH(mapping, &examiner->mappings) {
        const struct vma *vma = &mapping->vma;
        if (mapping->backing == BACKING_ANON && !vma->shared && mapping->resident &&
            (were_split || !mapping->is_eligible) &&
            (pagemap_can_scan() || vma->end - vma->start - mapping->resident <= MOST_UNSCANNED))
            pagemap_walk(examiner->pagemap, vma->start, vma->end, 0, list_blocks,
                         &(struct block_search){suspects, vma->start, !were_split});
    }
    size_t kept = 0;
    VECTOR_FOR_EACH(address, suspects) {
        const struct first_mapping *first = first_mapping_at(restoration, *address);
        if (!first || (!were_split && !first->had_huge_pages))
            suspects->items[kept++] = *address;
    }
    suspects->count = kept;
}

// What we split was, so memory on several nodes is new, and a collapse would move it.
static bool is_on_one_node(struct examiner *examiner, uint64_t address)
{
    return is_negligible(
        block_examine(examiner, address, address + machine_pmd_size(), INQUIRY_CHANGE).off_node);
}

// `astray` is how many blocks are still sought. Returns how many were found and could not be moved.
static size_t follow_in(const struct restoration *restoration, pid_t pid, size_t *astray)
{
    AUTO(changed_process_deinit) struct changed_process process;
    changed_process_init(&process, pid);
    address_list suspects = {0};
    if (!process.refusal)
        list_suspects(restoration, &process.examiner, &suspects);
    size_t stuck = 0;
    VECTOR_FOR_EACH(address, &suspects) {
        if (!restoration->switcher->starts_huge)
            stuck += !(first_mapping_at(restoration, *address) ? split_page : split_block)(
                &process.collapser, *address);
        else if (*astray && is_on_one_node(&process.examiner, *address))
            *astray -= outcome_is_change(
                changer_undo_split(restoration->switcher->changer, &process, *address));
    }
    VECTOR_FREE(&suspects);
    return stuck;
}

// Returns how many blocks are left.
static size_t restore_once(struct restoration *restoration, size_t *found)
{
    struct switcher *switcher = restoration->switcher;
    switcher_set(switcher, switcher->starts_huge, -1);
    size_t changed = 0, astray = 0;
    VECTOR_FOR_EACH(block, &switcher->blocks) {
        changed += block->is_changed;
        astray += block->is_astray;
    }
    find_children(restoration, true);
    if (!astray)
        return changed;
    struct census now = take_census(restoration);
    // Huge pages of the target's own may have moved too, so leave them be if nothing seems amiss.
    if (now.huge && census_matches(&restoration->before, &now))
        return changed;
    size_t sought = astray - *found, left = changed;
    // Parents and children hold the same pages, so their counts do not add up.
    VECTOR_FOR_EACH(relative, &restoration->relatives)
        left = max_u64(left, follow_in(restoration, relative->pid, &sought));
    *found = astray - sought;
    return left;
}

struct aftermath restoration_run(struct restoration *restoration)
{
    size_t found = 0, left = 0;
    uint64_t deadline = clock_now() + RESTORE_TIME;
    while ((left = restore_once(restoration, &found)) && clock_now() < deadline)
        usleep(RETRY_MICROSECONDS);
    uint64_t now = 0, before = 0;
    VECTOR_FOR_EACH(block, &restoration->switcher->blocks) {
        if (block->was_changed && !block->is_dropped) {
            now += look_at_block(&block->process->collapser, block->address).resident;
            before += block->resident;
        }
    }
    // A process that is exiting loses its memory before it counts as dead.
    struct census after = take_census(restoration);
    return (struct aftermath){
        restoration->before, after, left * machine_pmd_size(), now - min_u64(now, before),
        .is_gone = !restoration->relatives.count ||
                   (restoration->switcher->target_is_gone && !after.resident)};
}

bool aftermath_is_clean(const struct aftermath *aftermath)
{
    return !aftermath->unrestored && census_matches(&aftermath->before, &aftermath->after);
}

char *aftermath_describe(const struct aftermath *aftermath, bool started_huge)
{
    const struct census *before = &aftermath->before, *after = &aftermath->after;
    if (aftermath->is_gone)
        return xstrdup("the target has exited");
    if (aftermath_is_clean(aftermath))
        return xasprintf("the ranges are back on %s pages, and the target's memory measures as it "
                         "did at the start",
                         started_huge ? "huge" : "base");
    struct buffer text = {0};
    if (aftermath->unrestored)
        buffer_printf(&text, "%s could not be put back, and stays on %s. The",
                      format_size(aftermath->unrestored).text,
                      started_huge ? "base pages: no huge page was free, or a child shares it now"
                                   : "huge pages: it is now shared with a child, locked or pinned");
    else
        buffer_printf(&text, "the");
    buffer_printf(&text,
                  " target is not as it was at the start: %s of private memory (was %s), %s on "
                  "huge pages (was %s)",
                  format_size(after->resident).text, format_size(before->resident).text,
                  format_size(after->huge).text, format_size(before->huge).text);
    if (census_moved(before, after) > before->resident / 100)
        buffer_printf(&text, ", %s on another node", format_size(census_moved(before, after)).text);
    if (!aftermath->unrestored)
        buffer_printf(&text, ". Every change that could be found was undone, so this may be the "
                             "target's own doing");
    return buffer_text(&text);
}
