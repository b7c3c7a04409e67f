#include "pagesnoop/host/leaves.h"

#include "pagesnoop/base/file.h"
#include "pagesnoop/host/fields.h"
#include "pagesnoop/host/machine.h"
#include "pagesnoop/host/pagemap.h"
#include "pagesnoop/host/proc.h"
#include "pagesnoop/host/smaps.h"

#define TOTALS_LIFETIME SECOND

// smaps may take this share of the time, as one part in so many.
enum {
    SMAPS_SHARE = 20
};

static bool note_leaves(const struct page_run *run, void *context)
{
    unsigned *seen = context;
    *seen |= run->huge ? LEAF_HUGE : LEAF_BASE;
    return *seen != (LEAF_HUGE | LEAF_BASE);
}

static enum leaf scan_range(const struct leaf_reader *reader, uint64_t start, uint64_t end)
{
    unsigned seen = 0;
    bool alive = pagemap_walk(reader->pagemap, start, end, 0, note_leaves, &seen);
    return alive && seen != (LEAF_HUGE | LEAF_BASE) ? (enum leaf)seen : LEAF_UNKNOWN;
}

struct block {
    bool page_present;
    bool may_be_huge;
    bool exclusive;
    uint64_t first_frame; // 0 without root
};

// A huge leaf shows as all pages present and, where frames are visible, in one aligned run.
static bool read_block(const struct leaf_reader *reader, uint64_t address, struct block *block)
{
    uint64_t page_size = machine_base_page_size();
    size_t count = reader->pmd_size / page_size;
    AUTO_FREE uint64_t *entries = xreallocarray(NULL, count, sizeof(*entries));
    if (!pagemap_read(reader->pagemap, align_down(address, reader->pmd_size), entries, count))
        return false;
    uint64_t first = entries[0] & PAGEMAP_FRAME;
    *block = (struct block){.page_present =
                                entries[address % reader->pmd_size / page_size] & PAGEMAP_PRESENT,
                            .may_be_huge = first % count == 0,
                            .exclusive = entries[0] & PAGEMAP_EXCLUSIVE,
                            .first_frame = first};
    for (size_t i = 0; i < count && block->may_be_huge; i++)
        block->may_be_huge =
            (entries[i] & PAGEMAP_PRESENT) && (!first || (entries[i] & PAGEMAP_FRAME) == first + i);
    return true;
}

void leaf_reader_forget(struct leaf_reader *reader)
{
    VECTOR_FREE(&reader->deduction.totals);
    map_deinit(&reader->deduction.blocks);
}

// Rises when a block anywhere on the machine changes its leaf while its pages stay present.
static uint64_t count_huge_page_events(void)
{
    AUTO_FREE char *text = file_read(AT_FDCWD, "/proc/vmstat", NULL);
    return field_in_text(text, "thp_collapse_alloc").value +
           field_in_text(text, "thp_split_pmd").value;
}

static void keep_total(struct smaps_entry *entry, void *context)
{
    struct leaf_deduction *deduction = context;
    VECTOR_PUSH(&deduction->totals, (struct huge_total){entry->vma.start, entry->vma.end,
                                                        entry->resident, entry->huge, false});
}

static bool read_totals(struct leaf_reader *reader)
{
    leaf_reader_forget(reader);
    reader->deduction.read_at = clock_now();
    reader->deduction.huge_page_events = count_huge_page_events();
    AUTO_CLOSE int fd = proc_open(reader->tid, "smaps");
    AUTO_FCLOSE FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
    if (file)
        take_fd(&fd);
    return file && smaps_parse(file, keep_total, &reader->deduction);
}

static struct huge_total *find_total(struct leaf_deduction *deduction, uint64_t address)
{
    VECTOR_FOR_EACH(total, &deduction->totals)
        if (address >= total->start && address < total->end)
            return total;
    return NULL;
}

struct candidate {
    uint64_t start;
    struct block block;
};

// The blocks that may be huge are all huge if they add up to what smaps counts as huge, and all
// base if it counts nothing.
static void survey(struct leaf_reader *reader, struct huge_total *total)
{
    VECTOR(struct candidate) candidates = {0};
    uint64_t size = reader->pmd_size;
    struct optional resident = pagemap_resident(reader->pagemap, total->start, total->end, 0);
    uint64_t present = resident.value;
    bool alive = resident.known;
    for (uint64_t start = align_up(total->start, size); alive && start + size <= total->end;
         start += size) {
        struct candidate candidate = {.start = start};
        alive = read_block(reader, start, &candidate.block);
        if (alive && candidate.block.may_be_huge)
            VECTOR_PUSH(&candidates, candidate);
    }
    // smaps leaves the zero page out, huge or not, and pages may have come or gone since it was
    // read. Then its totals say nothing of blocks that could be among those.
    bool accounted = present == total->resident;
    VECTOR_FOR_EACH(candidate, &candidates) {
        enum leaf leaf = LEAF_UNKNOWN;
        if (alive && total->huge == candidates.count * size)
            leaf = LEAF_HUGE;
        else if (alive && !total->huge &&
                 (accounted || (candidate->block.exclusive && present < total->resident + size)))
            leaf = LEAF_BASE;
        map_slot(&reader->deduction.blocks, candidate->start, candidate->block.first_frame)
            ->number = leaf;
    }
    total->surveyed = true;
    VECTOR_FREE(&candidates);
}

static bool totals_hold(const struct leaf_deduction *deduction)
{
    return clock_now() - deduction->read_at <
               TOTALS_LIFETIME + deduction->budget.cost * SMAPS_SHARE &&
           deduction->huge_page_events == count_huge_page_events();
}

static enum leaf recall(struct leaf_reader *reader, uint64_t address, const struct block *block)
{
    struct huge_total *total = find_total(&reader->deduction, address);
    uint64_t start = align_down(address, reader->pmd_size);
    if (total && !total->surveyed) {
        uint64_t begun = budget_begin();
        survey(reader, total);
        reader->deduction.budget.cost += budget_begin() - begun;
    }
    const union map_value *leaf = map_find(&reader->deduction.blocks, start, block->first_frame);
    return leaf ? (enum leaf)leaf->number : LEAF_UNKNOWN;
}

static bool refresh_totals(struct leaf_reader *reader)
{
    if (!budget_allows(&reader->deduction.budget, SMAPS_SHARE))
        return false;
    uint64_t begun = budget_begin();
    bool read = read_totals(reader);
    budget_spend(&reader->deduction.budget, begun);
    return read;
}

static enum leaf deduce(struct leaf_reader *reader, uint64_t address)
{
    struct block block;
    if (!read_block(reader, address, &block) || !block.page_present)
        return LEAF_UNKNOWN;
    if (!block.may_be_huge)
        return LEAF_BASE;
    enum leaf leaf =
        totals_hold(&reader->deduction) ? recall(reader, address, &block) : LEAF_UNKNOWN;
    return !leaf && refresh_totals(reader) ? recall(reader, address, &block) : leaf;
}

enum leaf leaf_at(struct leaf_reader *reader, uint64_t address)
{
    uint64_t page_size = machine_base_page_size();
    uint64_t page = align_down(address, page_size);
    return pagemap_can_scan() ? scan_range(reader, page, page + page_size)
                              : deduce(reader, address);
}

enum leaf leaf_throughout(struct leaf_reader *reader, uint64_t start, uint64_t end)
{
    if (pagemap_can_scan())
        return scan_range(reader, start, end);
    if (!totals_hold(&reader->deduction) && !refresh_totals(reader))
        return LEAF_UNKNOWN;
    const struct huge_total *total = find_total(&reader->deduction, start);
    if (!total || total->end < end || !total->resident)
        return LEAF_UNKNOWN;
    if (!total->huge)
        return LEAF_BASE;
    return total->huge == total->resident ? LEAF_HUGE : LEAF_UNKNOWN;
}
