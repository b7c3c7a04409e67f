#include "pagesnoop/model/address_space.h"

#include "pagesnoop/base/alloc.h"

#include <search.h>
#include <string.h>
#include <sys/mman.h>

// The smallest page of any architecture.
enum {
    SMALLEST_HOLE = 4096
};

// Shared by forked spaces until one of them changes.
struct area_tree {
    unsigned references;
    size_t count;
    void *root;
};

static _Atomic size_t areas_in_use;

struct address_space {
    struct area_tree *tree;
    const struct area *recent[2]; // every sample asks for its code and then its data
};

// Areas never overlap, so calling overlapping ranges equal makes every search a range search.
static int compare_areas(const void *left, const void *right)
{
    const struct area *a = left;
    const struct area *b = right;
    return (a->start >= b->end) - (b->start >= a->end);
}

static struct area *find_overlap(const struct area_tree *tree, uint64_t start, uint64_t end)
{
    struct area key = {.start = start, .end = end};
    struct area **found =
        start < end ? (struct area **)tfind(&key, &tree->root, compare_areas) : NULL;
    return found ? *found : NULL;
}

static void insert(struct area_tree *tree, struct area area)
{
    region_retain(area.region);
    tree->count++;
    areas_in_use++;
    if (!tsearch(xmemdup(&area, sizeof(area)), &tree->root, compare_areas))
        alloc_fail();
}

static void destroy_area(void *pointer)
{
    struct area *area = pointer;
    region_release(area->region);
    free(area);
    areas_in_use--;
}

// Takes [start, end) out of one area.
static void cut(struct area_tree *tree, struct area *area, uint64_t start, uint64_t end)
{
    struct area above = *area;
    above.start = end;
    if (area->start < start) {
        area->end = start;
        if (above.start < above.end)
            insert(tree, above);
    } else if (area->end > end) {
        area->start = end;
    } else {
        tdelete(area, &tree->root, compare_areas);
        destroy_area(area);
        tree->count--;
    }
}

static void clear(struct area_tree *tree, uint64_t start, uint64_t end)
{
    for (struct area *area; (area = find_overlap(tree, start, end));)
        cut(tree, area, start, end);
}

static struct area_tree *tree_create(void)
{
    return xmemdup(&(struct area_tree){.references = 1}, sizeof(struct area_tree));
}

struct address_space *address_space_create(void)
{
    return xmemdup(&(struct address_space){.tree = tree_create()}, sizeof(struct address_space));
}

struct address_space *address_space_fork(const struct address_space *parent)
{
    parent->tree->references++;
    return xmemdup(parent, sizeof(*parent));
}

void address_space_destroy(struct address_space *space)
{
    if (space && !--space->tree->references) {
        tdestroy(space->tree->root, destroy_area);
        free(space->tree);
    }
    free(space);
}

struct walk {
    void (*visit)(const struct area *area, void *context);
    void *context;
};

static void visit_node(const void *node, VISIT order, void *closure)
{
    const struct walk *walk = closure;
    if (order == postorder || order == leaf)
        walk->visit(*(const struct area *const *)node, walk->context);
}

void address_space_walk(const struct address_space *space,
                        void (*visit)(const struct area *area, void *context), void *context)
{
    twalk_r(space->tree->root, visit_node, &(struct walk){visit, context});
}

static void copy_area(const struct area *area, void *tree)
{
    insert(tree, *area);
}

static struct area_tree *tree_for_writing(struct address_space *space)
{
    if (space->tree->references > 1) {
        struct area_tree *copy = tree_create();
        address_space_walk(space, copy_area, copy);
        space->tree->references--;
        space->tree = copy;
    }
    space->recent[0] = space->recent[1] = NULL;
    return space->tree;
}

const struct area *address_space_find(struct address_space *space, uint64_t address)
{
    for (size_t i = 0; i < ARRAY_SIZE(space->recent); i++) {
        const struct area *area = space->recent[i];
        if (area && address >= area->start && address < area->end)
            return area;
    }
    space->recent[1] = space->recent[0];
    return space->recent[0] = find_overlap(space->tree, address, address + 1);
}

const struct area *address_space_find_before(const struct address_space *space, uint64_t address)
{
    const struct area *around = find_overlap(space->tree, address, address + 1);
    uint64_t end = around ? around->start : address;
    const struct area *highest = NULL;
    for (const struct area *area;
         (area = find_overlap(space->tree, highest ? highest->end : 0, end));)
        highest = area;
    return highest;
}

void address_space_clear(struct address_space *space, uint64_t start, uint64_t end)
{
    if (find_overlap(space->tree, start, end))
        clear(tree_for_writing(space), start, end);
}

size_t address_space_area_count(const struct address_space *space)
{
    return space->tree->count;
}

size_t address_spaces_footprint(void)
{
    enum {
        AREA_OVERHEAD = 48 // the tree's node, and the allocator's
    };
    return areas_in_use * (sizeof(struct area) + AREA_OVERHEAD) + regions_footprint();
}

static bool is_heap(const struct region *region)
{
    return !strcmp(region->name, "[heap]");
}

// The heap and the stack stay themselves however they shrink, grow or are split.
static bool is_unique(const struct region *region)
{
    return is_heap(region) || !strcmp(region->name, "[stack]");
}

// Fills in the area's range and inserts it. Takes over the reference to its region, which is NULL
// for a new mapping.
static void place(struct area_tree *tree, const struct vma *vma, struct area area)
{
    // After a fork, brk cannot extend the inherited range and starts another above it.
    bool new_heap = !area.region && !strcmp(vma->name, "[heap]");
    const struct area *below = new_heap ? find_overlap(tree, vma->start - 1, vma->start) : NULL;
    if (below && is_heap(below->region))
        area.region = region_retain(below->region);
    if (!area.region)
        area.region = region_create(vma);
    if (vma->page_size) {
        area.region->hugetlb = true;
        area.region->page_size = vma->page_size;
    }
    area.start = vma->start;
    area.end = vma->end;
    area.protection = vma->protection;
    area.was_writable |= (vma->protection & PROT_WRITE) != 0;
    insert(tree, area);
    region_release(area.region);
}

// How strongly an older area claims to be the mapping that a record describes.
enum claim {
    CLAIM_NONE,
    CLAIM_REPROTECTED,
    CLAIM_GROWN,
    CLAIM_UNIQUE
};

// Also notes in `next` what the record means for the old area's pages.
static enum claim judge(const struct area *old, const struct vma *vma, struct area *next)
{
    next->replaced = max_u64(next->replaced, old->replaced);
    next->perhaps_replaced = max_u64(next->perhaps_replaced, old->perhaps_replaced);
    if (old->region->reserved) // a reservation has no pages, and what is carved from it is new
        return CLAIM_NONE;
    bool matches = region_matches(old->region, vma);
    bool covered = vma->start <= old->start && old->end <= vma->end;
    if (matches && is_unique(old->region))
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
static void recognise_heap(struct area *area, const struct vma *vma)
{
    if (area && area->start == vma->start && !strcmp(vma->name, "[heap]") &&
        !strcmp(area->region->name, "[anon]") && !area->region->has_file) {
        // In this order the new name has a new address, which is how the change is noticed.
        char *name = xstrdup(vma->name);
        free(area->region->name);
        area->region->name = name;
    }
}

void address_space_announce(struct address_space *space, const struct vma *vma, uint64_t time)
{
    if (vma->start >= vma->end)
        return;
    bool overlaps = find_overlap(space->tree, vma->start, vma->end);
    const struct area *known = overlaps ? address_space_find(space, vma->start) : NULL;
    if (known && known->announced > time && known->end >= vma->end &&
        region_matches(known->region, vma))
        return; // /proc has already shown what became of this

    struct area_tree *tree = tree_for_writing(space);
    if (known)
        recognise_heap(find_overlap(tree, vma->start, vma->start + 1), vma);
    struct area next = {.announced = time, .recorded = time};
    enum claim best_claim = CLAIM_NONE;
    uint64_t best_size = 0;
    for (struct area *old; overlaps && (old = find_overlap(tree, vma->start, vma->end));) {
        enum claim claim = judge(old, vma, &next);
        uint64_t size = old->end - old->start;
        if (claim > best_claim || (claim && claim == best_claim && size > best_size)) {
            region_release(next.region);
            next.region = region_retain(old->region);
            best_claim = claim;
            best_size = size;
        }
        cut(tree, old, vma->start, vma->end);
    }
    place(tree, vma, next);
}

// Anonymous neighbours merge for no better reason than being neighbours, and madvise parts them
// again without a record. The side that was sampled first keeps the region.
static bool can_be_parted(const struct area *area, const struct vma *vma)
{
    return !area->region->has_file && !is_unique(area->region) &&
           area->protection == vma->protection &&
           (area->start < vma->start || area->end > vma->end);
}

static bool anchored_outside(const struct area *area, const struct vma *vma)
{
    uint64_t anchor = area->region->anchor;
    return anchor >= area->start && anchor < area->end &&
           (anchor < vma->start || anchor >= vma->end);
}

static void disown(struct area *rest)
{
    if (!rest)
        return;
    struct region *clone = region_clone(rest->region);
    region_release(rest->region);
    rest->region = clone;
}

static bool continues(const struct area *area, const struct vma *vma)
{
    return area && region_matches(area->region, vma) &&
           (area->region->has_file || region_has_name_of(area->region, vma)) &&
           !(area->region->reserved && vma->protection);
}

bool address_space_agrees(struct address_space *space, uint64_t address, const struct vma *vma)
{
    const struct area *known = address_space_find(space, address);
    if (!vma || !known)
        return !vma && !known;
    return known->start == vma->start && known->end == vma->end &&
           known->protection == vma->protection && vma->page_size <= known->region->page_size &&
           continues(known, vma);
}

// Which of the areas under a range it continues. It may have grown in place by mremap, or merged
// with a neighbour after madvise: then the largest part that has been sampled lives on.
static struct area *find_ancestor(struct area_tree *tree, uint64_t address, const struct vma *vma)
{
    struct area *best = find_overlap(tree, address, address + 1);
    if (!best)
        best = find_overlap(tree, vma->start, vma->start + 1);
    uint64_t ends[] = {vma->start, vma->end - 1};
    for (size_t i = 0; i < ARRAY_SIZE(ends) && best; i++) {
        struct area *edge = find_overlap(tree, ends[i], ends[i] + 1);
        bool inside = edge && edge->start >= vma->start && edge->end <= vma->end;
        if (inside && edge->region->anchor && continues(edge, vma) &&
            (!best->region->anchor || edge->end - edge->start > best->end - best->start))
            best = edge;
    }
    return best;
}

void address_space_correct(struct address_space *space, uint64_t address, const struct vma *vma,
                           uint64_t time)
{
    if (!vma) {
        uint64_t page = align_down(address, SMALLEST_HOLE);
        address_space_clear(space, page, page + SMALLEST_HOLE);
        return;
    }
    if (vma->start >= vma->end || address_space_agrees(space, address, vma))
        return;

    struct area_tree *tree = tree_for_writing(space);
    struct area *old = find_ancestor(tree, address, vma);
    recognise_heap(old, vma);
    bool inherits = continues(old, vma) && !(can_be_parted(old, vma) && anchored_outside(old, vma));
    bool parted = inherits && can_be_parted(old, vma);
    struct area before = old ? *old : (struct area){0};
    struct area next = {.region = inherits ? region_retain(old->region) : NULL,
                        .was_writable = inherits && before.was_writable,
                        .announced = time,
                        .recorded = before.recorded,
                        .replaced = before.replaced,
                        .perhaps_replaced = before.perhaps_replaced};
    clear(tree, vma->start, vma->end);
    if (parted) {
        disown(find_overlap(tree, before.start, vma->start));
        disown(find_overlap(tree, vma->end, before.end));
    }
    place(tree, vma, next);
}
