#include "pagesnoop/pages/page_size_fallback.h"

#include "pages/smaps.h"
#include "pagesnoop/host/machine.h"
#include "pagesnoop/host/proc.h"
#include "pagesnoop/pages/pagemap.h"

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

void page_size_fallback_deinit(struct page_size_fallback *fallback)
{
    VECTOR_FREE(&fallback->ranges);
    map_deinit(&fallback->verdicts);
}

static void find_candidates(struct page_size_fallback *fallback, const struct page_tables *tables,
                            unsigned mark)
{
    uint64_t size = tables->pmd_size;
    VECTOR_FOR_EACH(range, &fallback->ranges) {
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
                map_slot(&fallback->verdicts, start, block.first_frame)->number |=
                    mark | (block.exclusive ? EXCLUSIVE : 0);
        }
    }
}

struct smaps_total {
    uint64_t start, end, resident, huge;
    bool eligible;
};

struct smaps_totals {
    const struct page_size_fallback *fallback;
    VECTOR(struct smaps_total) wanted;
};

static void keep_total(struct smaps_entry *entry, void *context)
{
    struct smaps_totals *totals = context;
    VECTOR_FOR_EACH(range, &totals->fallback->ranges) {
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
static void judge(struct page_size_fallback *fallback, const struct page_tables *tables,
                  const struct smaps_total *total)
{
    bool searched = false;
    VECTOR_FOR_EACH(range, &fallback->ranges) {
        searched |= range->start <= total->start && total->end <= range->end;
        if (total->start <= range->start && range->end <= total->end && total->resident &&
            (!total->huge || total->huge == total->resident))
            range->throughout = total->huge ? PAGE_CLASS_HUGE : PAGE_CLASS_BASE;
    }
    uint64_t candidates = 0;
    bool any_shared = false;
    MAP_FOR_EACH(entry, &fallback->verdicts) {
        bool inside = entry->key >= total->start && entry->key < total->end;
        candidates += inside;
        any_shared |= inside && !(entry->value.number & EXCLUSIVE);
    }
    bool all_huge = searched && candidates * tables->pmd_size == total->huge;
    bool no_zero_block = !total->huge && any_shared &&
                         pagemap_resident(tables->pagemap, total->start, total->end, 0).value <
                             total->resident + tables->pmd_size;
    MAP_FOR_EACH(entry, &fallback->verdicts) {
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
static void study(struct page_size_fallback *fallback, const struct page_tables *tables)
{
    uint64_t begun = tables->clock->cpu_time();
    fallback->studied_at = tables->clock->now();
    size_t kept = 0;
    VECTOR_FOR_EACH(range, &fallback->ranges)
        if (range->asked_at + RANGE_LIFETIME > fallback->studied_at)
            fallback->ranges.items[kept++] = (struct studied_range){
                range->start, range->end, range->asked_at, PAGE_CLASS_UNKNOWN};
    fallback->ranges.count = kept;
    map_deinit(&fallback->verdicts);

    struct smaps_totals totals = {.fallback = fallback};
    find_candidates(fallback, tables, SEEN_BEFORE_SMAPS);
    read_totals(tables->tid, &totals);
    find_candidates(fallback, tables, 0);
    VECTOR_FOR_EACH(total, &totals.wanted)
        judge(fallback, tables, total);
    VECTOR_FREE(&totals.wanted);
    rate_limiter_charge_cpu(&fallback->urgent, tables->clock, begun, URGENT_SHARE);
    fallback->routine = (struct rate_limiter){0};
    rate_limiter_charge_cpu(&fallback->routine, tables->clock, begun, ROUTINE_SHARE);
}

static struct studied_range *remember_range(struct page_size_fallback *fallback,
                                            const struct page_size_query *query, uint64_t now)
{
    struct studied_range asked = {query->start, query->end, now, PAGE_CLASS_UNKNOWN};
    VECTOR_FOR_EACH(range, &fallback->ranges) {
        if (range->start >= asked.end || asked.start >= range->end)
            continue;
        if (range->start == asked.start && range->end == asked.end)
            asked.throughout = range->throughout;
        *range = asked;
        return range;
    }
    VECTOR_PUSH(&fallback->ranges, asked);
    return &fallback->ranges.items[fallback->ranges.count - 1];
}

// With frames, a block that was replaced or collapsed already misses its old verdict.
static uint64_t last_threat(const struct page_size_query *query, uint64_t verdict, bool by_frame)
{
    const uint64_t *times = query->changes->times;
    uint64_t counted = verdict & IS_HUGE ? times[THP_DEMOTION]
                       : by_frame        ? 0
                       : verdict & NEVER_FAULTS_HUGE
                           ? times[THP_COLLAPSE]
                           : max_u64(times[THP_COLLAPSE], times[THP_HUGE_FAULT]);
    return max_u64(counted, query->mapped_at);
}

// `block` is NULL to ask about the whole mapping.
static enum page_class recall(struct page_size_fallback *fallback, const struct page_tables *tables,
                              const struct page_size_query *query, const struct block *block)
{
    const uint64_t of_page_class[] = {[PAGE_CLASS_BASE] = IS_BASE, [PAGE_CLASS_HUGE] = IS_HUGE};
    uint64_t verdict =
        of_page_class[remember_range(fallback, query, tables->clock->now())->throughout];
    if (block) {
        const union map_value *kept = map_find(
            &fallback->verdicts, align_down(query->address, tables->pmd_size), block->first_frame);
        verdict = kept ? kept->number : 0;
    }
    if (!(verdict & (IS_BASE | IS_HUGE)) ||
        fallback->studied_at < last_threat(query, verdict, block && block->first_frame))
        return PAGE_CLASS_UNKNOWN;
    return verdict & IS_HUGE ? PAGE_CLASS_HUGE : PAGE_CLASS_BASE;
}

static enum page_class deduce(struct page_size_fallback *fallback, const struct page_tables *tables,
                              const struct page_size_query *query, const struct block *block)
{
    enum page_class page_class = recall(fallback, tables, query, block);
    uint64_t now = tables->clock->now();
    bool old = now > fallback->studied_at + VERDICT_LIFETIME;
    if ((page_class && !old) ||
        !rate_limiter_allows(page_class ? &fallback->routine : &fallback->urgent, now))
        return page_class;
    study(fallback, tables);
    return recall(fallback, tables, query, block);
}

enum page_class fallback_page_class_at(struct page_size_fallback *fallback,
                                       const struct page_tables *tables,
                                       const struct page_size_query *query)
{
    struct block block;
    if (!read_block(tables, query->address, &block) || !block.page_present)
        return PAGE_CLASS_UNKNOWN;
    if (!block.may_be_huge)
        return PAGE_CLASS_BASE;
    return query->start < query->end ? deduce(fallback, tables, query, &block) : PAGE_CLASS_UNKNOWN;
}

enum page_class fallback_page_class_throughout(struct page_size_fallback *fallback,
                                               const struct page_tables *tables,
                                               const struct page_size_query *query)
{
    return deduce(fallback, tables, query, NULL);
}
