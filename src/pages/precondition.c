#include "pagesnoop/pages/precondition.h"

#include "pages/smaps.h"
#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/file.h"
#include "pagesnoop/host/machine.h"
#include "pagesnoop/host/maps.h"
#include "pagesnoop/host/settings.h"
#include "pagesnoop/pages/pagemap.h"

#include <limits.h>
#include <linux/kernel-page-flags.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#define SHORTEST_VALIDITY (50 * MILLISECOND)

enum {
    MOST_NODES = 1024,
    FOLIO_STRIDE = 7, // pages; odd, so that it keeps step with no folio size
    FIRST_BYTES = 64  // of a page, which nearly always show that it holds data
};

// The pages of a block that only this process maps.
struct own_pages {
    VECTOR(uint64_t) addresses;
    VECTOR(uint64_t) frames; // 0 without privilege
};

bool examiner_init(struct examiner *examiner, pid_t pid)
{
    *examiner = (struct examiner){.pid = pid, .filesystems = filesystems_create()};
    folio_reader_init(&examiner->folios);
    examiner->pagemap = pagemap_open(pid);
    return examiner->pagemap >= 0;
}

void examiner_rest(struct examiner *examiner)
{
    VECTOR_FOR_EACH(mapping, &examiner->mappings)
        free((char *)mapping->vma.name);
    VECTOR_FREE(&examiner->mappings);
    shared_object_close(&examiner->object);
    examiner->expires = 0;
}

void examiner_deinit(struct examiner *examiner)
{
    examiner_rest(examiner);
    filesystems_destroy(examiner->filesystems);
    folio_reader_deinit(&examiner->folios);
    close_fd(&examiner->pagemap);
}

static void keep_mapping(struct smaps_entry *entry, void *context)
{
    struct examiner *examiner = context;
    if (entry->vma.shared && !entry->vma.hugetlb)
        filesystems_classify(examiner->filesystems, examiner->pid, &entry->vma);
    entry->vma.name = xstrdup(entry->vma.name);
    VECTOR_PUSH(&examiner->mappings,
                (struct examined_mapping){
                    entry->vma, vma_backing(&entry->vma), entry->resident, entry->huge, entry->lazy,
                    .is_locked = entry->vma.hugetlb || word_list_has(entry->flags, "lo"),
                    .is_advised = word_list_has(entry->flags, "hg"),
                    .is_eligible = entry->eligible.value});
}

void examiner_refresh(struct examiner *examiner)
{
    uint64_t start = clock_now();
    examiner_rest(examiner);
    AUTO_FREE char *path = xasprintf("/proc/%d/smaps", examiner->pid);
    AUTO_FCLOSE FILE *file = fopen(path, "re");
    if (file)
        smaps_parse(file, keep_mapping, examiner);
    examiner->expires = clock_now() + max_u64(10 * (clock_now() - start), SHORTEST_VALIDITY);
}

const struct examined_mapping *examiner_mapping(struct examiner *examiner, uint64_t address)
{
    if (clock_now() >= examiner->expires)
        examiner_refresh(examiner);
    size_t i = VECTOR_SEARCH(&examiner->mappings, mapping, mapping->vma.end <= address);
    return i < examiner->mappings.count && examiner->mappings.items[i].vma.start <= address
               ? &examiner->mappings.items[i]
               : NULL;
}

struct page_table {
    uint64_t start;
    uint64_t *entries;
    bool is_huge;
};

// The zero page is a hole. Where the kernel cannot show it, it counts as shared, at the same price.
static bool note_run(const struct page_run *run, void *context)
{
    struct page_table *table = context;
    uint64_t page = machine_base_page_size();
    table->is_huge |= run->huge && !run->zero;
    for (uint64_t address = run->start; run->zero && address < run->end; address += page)
        table->entries[(address - table->start) / page] = 0;
    return true;
}

static bool read_page_table(const struct examiner *examiner, uint64_t start, uint64_t end,
                            struct block_contents *contents, struct own_pages *own)
{
    uint64_t page = machine_base_page_size(), count = (end - start) / page;
    AUTO_FREE uint64_t *entries = xcalloc(count, sizeof(*entries));
    struct page_table table = {start, entries, false};
    if (!pagemap_read(examiner->pagemap, start, entries, count))
        return false;
    if (pagemap_can_scan())
        pagemap_walk(examiner->pagemap, start, end, 0, note_run, &table);
    contents->is_huge = table.is_huge;
    for (size_t i = 0; i < count; i++) {
        if (!(entries[i] & PAGEMAP_PRESENT)) {
            *(entries[i] & PAGEMAP_SWAPPED ? &contents->swapped : &contents->holes) += page;
        } else if (!(entries[i] & PAGEMAP_EXCLUSIVE)) {
            contents->shared += page;
        } else {
            VECTOR_PUSH(&own->addresses, start + i * page);
            VECTOR_PUSH(&own->frames, entries[i] & PAGEMAP_FRAME);
        }
    }
    return true;
}

// Estimates the bytes of the pages whose flags, under the mask, are not those of a plain page.
static struct optional count_unusual(const struct examiner *examiner, const struct own_pages *own,
                                     size_t stride, uint64_t mask)
{
    if (examiner->folios.fd < 0 || (own->frames.count && !own->frames.items[0]))
        return (struct optional){0};
    uint64_t pages = 0, plain = PAGE_FLAG(KPF_SWAPBACKED);
    for (size_t i = 0; i < own->frames.count; i += stride)
        pages += (frame_flags(&examiner->folios, own->frames.items[i]) ^ plain) & mask ? stride : 0;
    return optional_of(min_u64(pages, own->frames.count) * machine_base_page_size());
}

// A page's flags still say lazy after it is written again, and smaps does not say where they are.
static uint64_t count_lazy(const struct examiner *examiner, const struct examined_mapping *mapping,
                           const struct own_pages *own)
{
    if (!mapping->lazy)
        return 0;
    struct optional flagged = count_unusual(examiner, own, 1, PAGE_FLAG(KPF_SWAPBACKED));
    return min_u64(mapping->lazy,
                   flagged.known ? flagged.value : own->frames.count * machine_base_page_size());
}

static bool may_have_folios(const struct examined_mapping *mapping)
{
    AUTO_SETTINGS struct settings settings = {0};
    thp_settings_read(&settings);
    for (uint64_t size = 2 * machine_base_page_size(); size < machine_pmd_size(); size *= 2) {
        AUTO_FREE char *name =
            xasprintf(SETTING_THP "hugepages-%llukB/enabled", (unsigned long long)(size / KIB));
        if (!settings_text(&settings, name))
            continue;
        const struct setting_history *policy = settings_thp_policy(&settings, size, "enabled");
        if (policy && (!strcmp(policy->last, "always") ||
                       (mapping->is_advised && !strcmp(policy->last, "madvise"))))
            return true;
    }
    return false;
}

static uint64_t count_in_folios(const struct examiner *examiner,
                                const struct examined_mapping *mapping, const struct own_pages *own)
{
    struct optional compound = count_unusual(
        examiner, own, FOLIO_STRIDE, PAGE_FLAG(KPF_COMPOUND_HEAD) | PAGE_FLAG(KPF_COMPOUND_TAIL));
    // Without PAGEMAP_SCAN there is no multi-size THP either, and this would be a huge page.
    if (!pagemap_can_scan())
        return 0;
    if (compound.known)
        return compound.value;
    return mapping->is_eligible && may_have_folios(mapping) ? machine_pmd_size() : 0;
}

static void find_nodes(pid_t pid, uint64_t start, uint64_t end, struct block_contents *contents)
{
    uint64_t page = machine_base_page_size(), count = (end - start) / page, placed = 0;
    AUTO_FREE uintptr_t *pages = xcalloc(count, sizeof(*pages));
    AUTO_FREE int *nodes = xcalloc(count, sizeof(*nodes));
    for (size_t i = 0; i < count; i++)
        pages[i] = start + i * page;
    // With no destination, move_pages only reports.
    if (syscall(SYS_move_pages, pid, count, pages, NULL, nodes, 0)) {
        contents->is_hidden = true;
        return;
    }
    unsigned on_node[MOST_NODES] = {0}, most = 0;
    for (size_t i = 0; i < count; i++) {
        if (nodes[i] < 0 || nodes[i] >= MOST_NODES)
            continue;
        placed++;
        if (++on_node[nodes[i]] > most)
            most = on_node[contents->node = nodes[i]];
    }
    contents->off_node = (placed - most) * page;
}

// Keeps the pages whose first `size` bytes are zeros. Only pages of the process's own are read,
// since reading one that a fork shares would copy it.
static bool keep_zero_pages(pid_t pid, struct own_pages *own, size_t size)
{
    AUTO_FREE char *bytes = xmalloc(min_u64(own->addresses.count + 1, IOV_MAX) * size);
    struct iovec there[IOV_MAX];
    size_t kept = 0;
    for (size_t first = 0; first < own->addresses.count; first += IOV_MAX) {
        size_t count = min_u64(own->addresses.count - first, IOV_MAX);
        for (size_t i = 0; i < count; i++)
            there[i] = (struct iovec){(void *)(uintptr_t)own->addresses.items[first + i], size};
        if (process_vm_readv(pid, &(struct iovec){bytes, count * size}, 1, there, count, 0) !=
            (ssize_t)(count * size))
            return false;
        for (size_t i = 0; i < count; i++)
            if (is_all_zeros(bytes + i * size, size))
                own->addresses.items[kept++] = own->addresses.items[first + i];
        explicit_bzero(bytes, count * size);
    }
    own->addresses.count = kept;
    return true;
}

static void examine_private(const struct examiner *examiner, const struct examined_mapping *mapping,
                            struct own_pages *own, enum inquiry inquiry,
                            struct block_contents *contents)
{
    uint64_t page = machine_base_page_size();
    contents->lazy = count_lazy(examiner, mapping, own);
    if (inquiry < INQUIRY_UNDO)
        return;
    contents->in_folios = contents->is_huge ? 0 : count_in_folios(examiner, mapping, own);
    contents->is_unreadable = !(mapping->vma.protection & PROT_READ);
    if (keep_zero_pages(examiner->pid, own, FIRST_BYTES) &&
        keep_zero_pages(examiner->pid, own, page))
        contents->zeros = own->addresses.count * page;
    else
        contents->is_hidden = true;
}

// A page that this process has not touched may be in the object all the same.
static void examine_object(struct examiner *examiner, const struct examined_mapping *mapping,
                           uint64_t start, uint64_t end, struct block_contents *contents)
{
    if (examiner->object.start != mapping->vma.start) {
        shared_object_close(&examiner->object);
        shared_object_open(&examiner->object, examiner->pid, &mapping->vma);
    }
    struct optional resident = shared_object_resident(&examiner->object, start, end);
    if (resident.known)
        contents->holes = end - start - resident.value;
}

struct block_contents block_examine(struct examiner *examiner, uint64_t start, uint64_t end,
                                    enum inquiry inquiry)
{
    struct block_contents contents = {.node = -1};
    struct own_pages own = {0};
    const struct examined_mapping *mapping = examiner_mapping(examiner, start);
    if (!mapping || !read_page_table(examiner, start, end, &contents, &own))
        return contents;
    contents.is_locked = mapping->is_locked;
    if (mapping->backing == BACKING_FILE) {
        contents.kind = BLOCK_FILE;
    } else if (mapping->vma.shared) {
        contents.kind = BLOCK_SHARED_OBJECT;
        examine_object(examiner, mapping, start, end, &contents);
    } else {
        contents.kind = BLOCK_PRIVATE;
        examine_private(examiner, mapping, &own, inquiry, &contents);
    }
    if (inquiry >= INQUIRY_CHANGE && contents.kind != BLOCK_FILE && machine_has_several_nodes())
        find_nodes(examiner->pid, start, end, &contents);
    VECTOR_FREE(&own.addresses);
    VECTOR_FREE(&own.frames);
    return contents;
}

uint64_t block_shared_bytes(const struct examiner *examiner, uint64_t address)
{
    struct block_contents contents = {0};
    struct own_pages own = {0};
    read_page_table(examiner, address, address + machine_pmd_size(), &contents, &own);
    VECTOR_FREE(&own.addresses);
    VECTOR_FREE(&own.frames);
    return contents.shared;
}

bool is_negligible(uint64_t bytes)
{
    return bytes <= machine_pmd_size() / 100;
}

static enum outcome why_lasting(const struct block_contents *contents, bool frees_zeros)
{
    if (contents->is_locked || contents->kind == BLOCK_SHARED_OBJECT)
        return OUTCOME_UNSPLITTABLE;
    if (contents->kind == BLOCK_FILE)
        return contents->shared ? OUTCOME_SHARED_CODE : NO_OBSTACLE;
    const struct {
        uint64_t bytes;
        enum outcome outcome;
    } causes[] = {
        {contents->shared, OUTCOME_SHARED},
        {contents->swapped, OUTCOME_SWAPPED},
        {contents->lazy, OUTCOME_LAZY},
        {contents->off_node, OUTCOME_SEVERAL_NODES},
        {contents->in_folios, OUTCOME_FOLIOS},
        {frees_zeros ? contents->zeros : 0, OUTCOME_ZEROS},
        {frees_zeros ? 0 : contents->holes, OUTCOME_HOLES},
    };
    for (size_t i = 0; i < ARRAY_SIZE(causes); i++)
        if (!is_negligible(causes[i].bytes))
            return causes[i].outcome;
    return NO_OBSTACLE;
}

struct block_terms block_judge(const struct block_contents *contents, bool frees_zeros)
{
    struct block_terms terms = {.lasting = why_lasting(contents, frees_zeros)};
    // A file's pages are clean page cache, which the kernel takes back at need.
    if (contents->kind != BLOCK_FILE)
        terms.extra = contents->holes + contents->swapped;
    if (contents->kind == BLOCK_PRIVATE) {
        terms.extra += contents->shared + contents->lazy;
        terms.returnable = frees_zeros && !contents->is_locked ? contents->holes : 0;
    }
    if (contents->is_huge)
        terms.extra = terms.returnable = 0;

    if (contents->kind == BLOCK_GONE)
        terms.obstacle = OUTCOME_GONE;
    else if (contents->is_hidden)
        terms.obstacle = contents->is_unreadable ? OUTCOME_UNREADABLE : OUTCOME_HIDDEN;
    else if (contents->off_node > machine_pmd_size() / 10)
        terms.obstacle = OUTCOME_SEVERAL_NODES;
    return terms;
}
