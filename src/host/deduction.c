#include "pagesnoop/host/deduction.h"

#include "pagesnoop/base/file.h"
#include "pagesnoop/host/fields.h"
#include "pagesnoop/host/machine.h"
#include "pagesnoop/host/pagemap.h"
#include "pagesnoop/host/proc.h"
#include "pagesnoop/host/smaps.h"

#define VERDICT_LIFETIME SECOND
#define RANGE_LIFETIME (10 * SECOND)
// A search costs a read for every block, holes included, and a sanitizer's shadow has millions.
#define LARGEST_SEARCH (1024 * GIB)

// The share of the time that a study may take, as one part in so many: when there is no verdict,
// and when one has only grown old.
enum {
    URGENT_SHARE = 10,
    ROUTINE_SHARE = 200
};

// What is known of a block that pagemap cannot rule out, as bits.
enum {
    SEEN_BEFORE_SMAPS = 1 << 0,
    EXCLUSIVE = 1 << 1, // so it is not the zero page, which smaps does not count
    IS_BASE = 1 << 2,
    IS_HUGE = 1 << 3,
    NEVER_FAULTS_HUGE = 1 << 4,
};

struct block {
    bool page_present, may_be_huge, exclusive;
    uint64_t first_frame; // 0 without root
};

// A huge leaf shows as all pages present and, where frames are visible, in one aligned run.
static bool read_block(const struct page_tables *tables, uint64_t address, struct block *block)
{
    uint64_t page_size = machine_base_page_size();
    size_t count = tables->pmd_size / page_size;
    AUTO_FREE uint64_t *entries = xreallocarray(NULL, count, sizeof(*entries));
    if (!pagemap_read(tables->pagemap, align_down(address, tables->pmd_size), entries, count))
        return false;
    uint64_t first = entries[0] & PAGEMAP_FRAME;
    *block = (struct block){.page_present =
                                entries[address % tables->pmd_size / page_size] & PAGEMAP_PRESENT,
                            .may_be_huge = first % count == 0,
                            .exclusive = entries[0] & PAGEMAP_EXCLUSIVE,
                            .first_frame = first};
    for (size_t i = 0; i < count && block->may_be_huge; i++)
        block->may_be_huge =
            (entries[i] & PAGEMAP_PRESENT) && (!first || (entries[i] & PAGEMAP_FRAME) == first + i);
    return true;
}

void deduction_deinit(struct deduction *deduction)
{
    VECTOR_FREE(&deduction->ranges);
    map_deinit(&deduction->verdicts);
}

static void count_events(struct deduction *deduction)
{
    deduction->counted_at = clock_now();
    AUTO_FREE char *text = file_read(AT_FDCWD, "/proc/vmstat", NULL);
    deduction->events = (struct thp_events){
        .collapses = field_in_text(text, "thp_collapse_alloc").value,
        .huge_faults = field_in_text(text, "thp_fault_alloc").value +
                       field_in_text(text, "thp_file_mapped").value,
        .demotions = field_in_text(text, "thp_split_pmd").value +
                     field_in_text(text, "thp_fault_fallback").value,
    };
}

static void find_candidates(struct deduction *deduction, const struct page_tables *tables,
                            unsigned mark)
{
    uint64_t size = tables->pmd_size;
    VECTOR_FOR_EACH(range, &deduction->ranges) {
        if (range->end - range->start > LARGEST_SEARCH)
            continue;
        for (uint64_t start = align_up(range->start, size); start + size <= range->end;
             start += size) {
            // One entry rules out most of a sparse mapping, and with root most base pages.
            uint64_t first = 0;
            struct block block;
            if (pagemap_read(tables->pagemap, start, &first, 1) && (first & PAGEMAP_PRESENT) &&
                (first & PAGEMAP_FRAME) * machine_base_page_size() % size == 0 &&
                read_block(tables, start, &block) && block.may_be_huge)
                map_slot(&deduction->verdicts, start, block.first_frame)->number |=
                    mark | (block.exclusive ? EXCLUSIVE : 0);
        }
    }
}

struct smaps_total {
    uint64_t start, end, resident, huge;
    bool eligible;
};

struct smaps_totals {
    const struct deduction *deduction;
    VECTOR(struct smaps_total) wanted;
};

static void keep_total(struct smaps_entry *entry, void *context)
{
    struct smaps_totals *totals = context;
    VECTOR_FOR_EACH(range, &totals->deduction->ranges) {
        if (range->start < entry->vma.end && entry->vma.start < range->end) {
            VECTOR_PUSH(&totals->wanted,
                        (struct smaps_total){entry->vma.start, entry->vma.end, entry->resident,
                                             entry->huge,
                                             !entry->eligible.known || entry->eligible.value});
            return;
        }
    }
}

static void read_totals(pid_t tid, struct smaps_totals *totals)
{
    AUTO_CLOSE int fd = proc_open(tid, "smaps");
    AUTO_FCLOSE FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
    if (file)
        take_fd(&fd);
    if (file && !smaps_parse(file, keep_total, totals))
        totals->wanted.count = 0;
}

// The candidates are all huge if they add up to what smaps counts as huge. If it counts nothing,
// those that were there while it counted are base.
static void judge(struct deduction *deduction, const struct page_tables *tables,
                  const struct smaps_total *total)
{
    bool searched = false;
    VECTOR_FOR_EACH(range, &deduction->ranges) {
        searched |= range->start <= total->start && total->end <= range->end;
        if (total->start <= range->start && range->end <= total->end && total->resident &&
            (!total->huge || total->huge == total->resident))
            range->throughout = total->huge ? LEAF_HUGE : LEAF_BASE;
    }
    uint64_t candidates = 0;
    bool any_shared = false;
    MAP_FOR_EACH(entry, &deduction->verdicts) {
        bool inside = entry->key >= total->start && entry->key < total->end;
        candidates += inside;
        any_shared |= inside && !(entry->value.number & EXCLUSIVE);
    }
    bool all_huge = searched && candidates * tables->pmd_size == total->huge;
    bool no_zero_block = !total->huge && any_shared &&
                         pagemap_resident(tables->pagemap, total->start, total->end, 0).value <
                             total->resident + tables->pmd_size;
    MAP_FOR_EACH(entry, &deduction->verdicts) {
        uint64_t *verdict = &entry->value.number;
        if (entry->key < total->start || entry->key >= total->end)
            continue;
        if (all_huge)
            *verdict |= IS_HUGE;
        else if (!total->huge && (*verdict & SEEN_BEFORE_SMAPS) &&
                 ((*verdict & EXCLUSIVE) || no_zero_block))
            *verdict |= IS_BASE | (total->eligible ? 0 : NEVER_FAULTS_HUGE);
    }
}

// The target runs on, so the candidates are sought both before and after smaps is read.
static void study(struct deduction *deduction, const struct page_tables *tables)
{
    uint64_t begun = budget_begin();
    deduction->studied_at = clock_now();
    size_t kept = 0;
    VECTOR_FOR_EACH(range, &deduction->ranges)
        if (range->asked_at + RANGE_LIFETIME > deduction->studied_at)
            deduction->ranges.items[kept++] =
                (struct studied_range){range->start, range->end, range->asked_at, LEAF_UNKNOWN};
    deduction->ranges.count = kept;
    map_deinit(&deduction->verdicts);
    count_events(deduction);
    deduction->studied_events = deduction->events;

    struct smaps_totals totals = {.deduction = deduction};
    find_candidates(deduction, tables, SEEN_BEFORE_SMAPS);
    read_totals(tables->tid, &totals);
    find_candidates(deduction, tables, 0);
    VECTOR_FOR_EACH(total, &totals.wanted)
        judge(deduction, tables, total);
    VECTOR_FREE(&totals.wanted);
    budget_spend(&deduction->budget, begun);
}

static struct studied_range *remember_range(struct deduction *deduction,
                                            const struct leaf_question *question)
{
    struct studied_range asked = {question->start, question->end, clock_now(), LEAF_UNKNOWN};
    VECTOR_FOR_EACH(range, &deduction->ranges) {
        if (range->start >= asked.end || asked.start >= range->end)
            continue;
        if (range->start == asked.start && range->end == asked.end)
            asked.throughout = range->throughout;
        *range = asked;
        return range;
    }
    VECTOR_PUSH(&deduction->ranges, asked);
    return &deduction->ranges.items[deduction->ranges.count - 1];
}

// With frames, a block that was replaced or collapsed already misses its old verdict.
static bool still_holds(struct deduction *deduction, const struct leaf_question *question,
                        uint64_t verdict, bool by_frame)
{
    if (deduction->studied_at < question->mapped_at)
        return false;
    if (deduction->studied_at >= question->since || (by_frame && (verdict & IS_BASE)))
        return true;
    if (deduction->counted_at < question->since)
        count_events(deduction);
    const struct thp_events *then = &deduction->studied_events;
    const struct thp_events *now = &deduction->events;
    if (verdict & IS_HUGE)
        return then->demotions == now->demotions;
    return then->collapses == now->collapses &&
           (then->huge_faults == now->huge_faults || (verdict & NEVER_FAULTS_HUGE));
}

// `block` is NULL to ask about the whole mapping.
static enum leaf recall(struct deduction *deduction, const struct page_tables *tables,
                        const struct leaf_question *question, const struct block *block)
{
    const uint64_t of_leaf[] = {[LEAF_BASE] = IS_BASE, [LEAF_HUGE] = IS_HUGE};
    uint64_t verdict = of_leaf[remember_range(deduction, question)->throughout];
    if (block) {
        const union map_value *kept =
            map_find(&deduction->verdicts, align_down(question->address, tables->pmd_size),
                     block->first_frame);
        verdict = kept ? kept->number : 0;
    }
    if (!(verdict & (IS_BASE | IS_HUGE)) ||
        !still_holds(deduction, question, verdict, block && block->first_frame))
        return LEAF_UNKNOWN;
    return verdict & IS_HUGE ? LEAF_HUGE : LEAF_BASE;
}

static enum leaf deduce(struct deduction *deduction, const struct page_tables *tables,
                        const struct leaf_question *question, const struct block *block)
{
    enum leaf leaf = recall(deduction, tables, question, block);
    bool old = clock_now() > deduction->studied_at + VERDICT_LIFETIME;
    if ((leaf && !old) || !budget_allows(&deduction->budget, leaf ? ROUTINE_SHARE : URGENT_SHARE))
        return leaf;
    study(deduction, tables);
    return recall(deduction, tables, question, block);
}

enum leaf deduce_leaf_at(struct deduction *deduction, const struct page_tables *tables,
                         const struct leaf_question *question)
{
    struct block block;
    if (!read_block(tables, question->address, &block) || !block.page_present)
        return LEAF_UNKNOWN;
    if (!block.may_be_huge)
        return LEAF_BASE;
    return question->start < question->end ? deduce(deduction, tables, question, &block)
                                           : LEAF_UNKNOWN;
}

enum leaf deduce_leaf_throughout(struct deduction *deduction, const struct page_tables *tables,
                                 const struct leaf_question *question)
{
    return deduce(deduction, tables, question, NULL);
}
