#include "pagesnoop/model/address_space.h"

#include "pagesnoop/base/alloc.h"
#include "pagesnoop/model/range_tree.h"

#include <string.h>
#include <sys/mman.h>

// The smallest page of any architecture.
enum {
    SMALLEST_HOLE = 4096
};

struct address_space {
    struct range_tree tree;
    const struct mapping_range *recent[2]; // every sample asks for its code and then its data
};

// Takes [start, end) out of one range.
static void cut(struct range_tree *tree, const struct mapping_range *range, uint64_t start,
                uint64_t end)
{
    struct mapping_range above = *range;
    above.start = end;
    if (range->start < start) {
        range_tree_edit(tree, range->start)->end = start;
        if (above.start < above.end)
            range_tree_insert(tree, &above);
    } else if (range->end > end) {
        range_tree_edit(tree, range->start)->start = end;
    } else {
        range_tree_remove(tree, range->start);
    }
}

static void clear(struct range_tree *tree, uint64_t start, uint64_t end)
{
    for (const struct mapping_range *range; (range = range_tree_find(tree, start, end));)
        cut(tree, range, start, end);
}

struct address_space *address_space_create(void)
{
    return xcalloc(1, sizeof(struct address_space));
}

struct address_space *address_space_fork(const struct address_space *parent)
{
    struct address_space child = {.tree = range_tree_copy(&parent->tree)};
    return xmemdup(&child, sizeof(child));
}

void address_space_destroy(struct address_space *space)
{
    if (space)
        range_tree_deinit(&space->tree);
    free(space);
}

void address_space_walk(const struct address_space *space,
                        void (*visit)(const struct mapping_range *range, void *context),
                        void *context)
{
    range_tree_walk(&space->tree, visit, context);
}

static struct range_tree *tree_for_writing(struct address_space *space)
{
    space->recent[0] = space->recent[1] = NULL;
    return &space->tree;
}

const struct mapping_range *address_space_find(struct address_space *space, uint64_t address)
{
    for (size_t i = 0; i < ARRAY_SIZE(space->recent); i++) {
        const struct mapping_range *range = space->recent[i];
        if (range && address >= range->start && address < range->end)
            return range;
    }
    space->recent[1] = space->recent[0];
    return space->recent[0] = range_tree_find(&space->tree, address, address + 1);
}

const struct mapping_range *address_space_find_before(const struct address_space *space,
                                                      uint64_t address)
{
    return range_tree_find_before(&space->tree, address);
}

void address_space_clear(struct address_space *space, uint64_t start, uint64_t end)
{
    if (range_tree_find(&space->tree, start, end))
        clear(tree_for_writing(space), start, end);
}

size_t address_space_range_count(const struct address_space *space)
{
    return space->tree.count;
}

size_t address_spaces_footprint(void)
{
    return range_tree_totals().bytes + tracked_mappings_footprint();
}

static bool is_heap(const struct tracked_mapping *mapping)
{
    return !strcmp(mapping->name, "[heap]");
}

// The heap and the stack stay themselves however they shrink, grow or are split.
static bool is_unique(const struct tracked_mapping *mapping)
{
    return is_heap(mapping) || !strcmp(mapping->name, "[stack]");
}

// Gives the range the vma's bounds and inserts it. Takes over the reference to its mapping, which
// is NULL for a new mapping.
static void place(struct range_tree *tree, const struct vma *vma, struct mapping_range range)
{
    // After a fork, brk cannot extend the inherited range and starts another above it.
    bool new_heap = !range.mapping && !strcmp(vma->name, "[heap]");
    const struct mapping_range *below =
        new_heap ? range_tree_find(tree, vma->start - 1, vma->start) : NULL;
    if (below && is_heap(below->mapping))
        range.mapping = mapping_retain(below->mapping);
    if (!range.mapping)
        range.mapping = tracked_mapping_create(vma);
    if (vma->page_size) {
        range.mapping->hugetlb = true;
        range.mapping->page_size = vma->page_size;
    }
    range.start = vma->start;
    range.end = vma->end;
    range.protection = vma->protection;
    range.was_writable |= (vma->protection & PROT_WRITE) != 0;
    range_tree_insert(tree, &range);
    mapping_release(range.mapping);
}

// How strongly an older range claims to be the mapping that a record describes.
enum claim {
    CLAIM_NONE,
    CLAIM_REPROTECTED,
    CLAIM_GROWN,
    CLAIM_UNIQUE
};

// Also notes in `next` what the record means for the old range's pages.
static enum claim judge(const struct mapping_range *old, const struct vma *vma,
                        struct mapping_range *next)
{
    next->replaced = max_u64(next->replaced, old->replaced);
    next->perhaps_replaced = max_u64(next->perhaps_replaced, old->perhaps_replaced);
    if (old->mapping->reserved) // a reservation has no pages, and what is carved from it is new
        return CLAIM_NONE;
    bool matches = mapping_matches(old->mapping, vma);
    bool covered = vma->start <= old->start && old->end <= vma->end;
    if (matches && is_unique(old->mapping))
        return CLAIM_UNIQUE;
    next->was_writable |= matches && old->was_writable;
    if (matches && old->protection != vma->protection)
        return CLAIM_REPROTECTED;
    if (!matches || !covered) { // a record spans its whole VMA, so the old one was unmapped
        next->replaced = next->announced;
        return CLAIM_NONE;
    }
    // Mapping the same range again keeps the id: an allocator's churn would otherwise give
    // thousands of identical rows.
    if (vma->end - vma->start == old->end - old->start)
        next->replaced = next->announced;
    else
        next->perhaps_replaced = next->announced;
    return CLAIM_GROWN;
}

// The first brk is announced before the kernel knows it as the heap.
static void recognise_heap(const struct mapping_range *range, const struct vma *vma)
{
    if (range && range->start == vma->start && !strcmp(vma->name, "[heap]") &&
        !strcmp(range->mapping->name, "[anon]") && !range->mapping->has_file) {
        // In this order the new name has a new address, which is how the change is noticed.
        char *name = xstrdup(vma->name);
        free(range->mapping->name);
        range->mapping->name = name;
    }
}

void address_space_announce(struct address_space *space, const struct vma *vma, uint64_t time)
{
    if (vma->start >= vma->end)
        return;
    bool overlaps = range_tree_find(&space->tree, vma->start, vma->end);
    const struct mapping_range *known = overlaps ? address_space_find(space, vma->start) : NULL;
    if (known && known->announced > time && known->end >= vma->end &&
        mapping_matches(known->mapping, vma))
        return; // /proc has already shown what became of this

    struct range_tree *tree = tree_for_writing(space);
    if (known)
        recognise_heap(range_tree_find(tree, vma->start, vma->start + 1), vma);
    struct mapping_range next = {.announced = time, .recorded = time};
    enum claim best_claim = CLAIM_NONE;
    uint64_t best_size = 0;
    for (const struct mapping_range *old;
         overlaps && (old = range_tree_find(tree, vma->start, vma->end));) {
        enum claim claim = judge(old, vma, &next);
        uint64_t size = old->end - old->start;
        if (claim > best_claim || (claim && claim == best_claim && size > best_size)) {
            mapping_release(next.mapping);
            next.mapping = mapping_retain(old->mapping);
            best_claim = claim;
            best_size = size;
        }
        cut(tree, old, vma->start, vma->end);
    }
    place(tree, vma, next);
}

// Anonymous neighbours merge for no better reason than being neighbours, and madvise parts them
// again without a record. The side that was sampled first keeps the mapping.
static bool can_be_parted(const struct mapping_range *range, const struct vma *vma)
{
    return !range->mapping->has_file && !is_unique(range->mapping) &&
           range->protection == vma->protection &&
           (range->start < vma->start || range->end > vma->end);
}

static bool anchored_outside(const struct mapping_range *range, const struct vma *vma)
{
    uint64_t anchor = range->mapping->anchor;
    return anchor >= range->start && anchor < range->end &&
           (anchor < vma->start || anchor >= vma->end);
}

static void disown(struct range_tree *tree, uint64_t start, uint64_t end)
{
    const struct mapping_range *found = range_tree_find(tree, start, end);
    if (!found)
        return;
    struct mapping_range *rest = range_tree_edit(tree, found->start);
    struct tracked_mapping *clone = tracked_mapping_clone(rest->mapping);
    mapping_release(rest->mapping);
    rest->mapping = clone;
}

static bool continues(const struct mapping_range *range, const struct vma *vma)
{
    return range && mapping_matches(range->mapping, vma) &&
           (range->mapping->has_file || mapping_has_name_of(range->mapping, vma)) &&
           !(range->mapping->reserved && vma->protection);
}

bool address_space_agrees(struct address_space *space, uint64_t address, const struct vma *vma)
{
    const struct mapping_range *known = address_space_find(space, address);
    if (!vma || !known)
        return !vma && !known;
    return known->start == vma->start && known->end == vma->end &&
           known->protection == vma->protection && vma->page_size <= known->mapping->page_size &&
           continues(known, vma);
}

// Which of the ranges under a vma it continues. It may have grown in place by mremap, or merged
// with a neighbour after madvise: then the largest part that has been sampled lives on.
static const struct mapping_range *find_ancestor(const struct range_tree *tree, uint64_t address,
                                                 const struct vma *vma)
{
    const struct mapping_range *best = range_tree_find(tree, address, address + 1);
    if (!best)
        best = range_tree_find(tree, vma->start, vma->start + 1);
    uint64_t ends[] = {vma->start, vma->end - 1};
    for (size_t i = 0; i < ARRAY_SIZE(ends) && best; i++) {
        const struct mapping_range *edge = range_tree_find(tree, ends[i], ends[i] + 1);
        bool inside = edge && edge->start >= vma->start && edge->end <= vma->end;
        if (inside && edge->mapping->anchor && continues(edge, vma) &&
            (!best->mapping->anchor || edge->end - edge->start > best->end - best->start))
            best = edge;
    }
    return best;
}

static struct range_tree later_records(const struct range_tree *tree, const struct vma *vma,
                                       uint64_t since)
{
    struct range_tree later = {0};
    for (const struct mapping_range *range = range_tree_find(tree, vma->start, vma->end); range;
         range = range_tree_find(tree, range->end, vma->end))
        if (range->recorded > since &&
            (range->protection != vma->protection || !mapping_matches(range->mapping, vma)))
            range_tree_insert(&later, range);
    return later;
}

static void put_back(const struct mapping_range *range, void *tree)
{
    clear(tree, range->start, range->end);
    range_tree_insert(tree, range);
}

void address_space_correct(struct address_space *space, uint64_t address, const struct vma *vma,
                           uint64_t since, uint64_t time)
{
    if (!vma) {
        uint64_t page = align_down(address, SMALLEST_HOLE);
        address_space_clear(space, page, page + SMALLEST_HOLE);
        return;
    }
    if (vma->start >= vma->end || address_space_agrees(space, address, vma))
        return;

    struct range_tree *tree = tree_for_writing(space);
    const struct mapping_range *old = find_ancestor(tree, address, vma);
    recognise_heap(old, vma);
    bool inherits = continues(old, vma) && !(can_be_parted(old, vma) && anchored_outside(old, vma));
    bool parted = inherits && can_be_parted(old, vma);
    struct mapping_range before = old ? *old : (struct mapping_range){0};
    struct mapping_range next = {.mapping = inherits ? mapping_retain(old->mapping) : NULL,
                                 .was_writable = inherits && before.was_writable,
                                 .announced = time,
                                 .recorded = before.recorded,
                                 .replaced = before.replaced,
                                 .perhaps_replaced = before.perhaps_replaced};
    struct range_tree later = later_records(tree, vma, since);
    clear(tree, vma->start, vma->end);
    if (parted) {
        disown(tree, before.start, vma->start);
        disown(tree, vma->end, before.end);
    }
    place(tree, vma, next);
    range_tree_walk(&later, put_back, tree);
    range_tree_deinit(&later);
}
