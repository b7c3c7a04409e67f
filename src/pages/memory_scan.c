#include "pagesnoop/pages/memory_scan.h"

#include "pages/breakage.h"
#include "pages/smaps.h"
#include "pages/zeros.h"
#include "pagesnoop/base/clock.h"
#include "pagesnoop/host/fields.h"
#include "pagesnoop/host/machine.h"
#include "pagesnoop/host/maps.h"
#include "pagesnoop/host/memory_limits.h"
#include "pagesnoop/host/proc.h"
#include "pagesnoop/host/tasks.h"
#include "pagesnoop/pages/collapse.h"
#include "pagesnoop/pages/heap_probe.h"
#include "pagesnoop/pages/huge_text.h"
#include "pagesnoop/pages/pagemap.h"
#include "pagesnoop/pages/residency.h"
#include "pagesnoop/pages/shared_object.h"
#include "pagesnoop/runtime/recognition.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>

enum {
    ALWAYS_READ = 2048, // mappings; a longer list gives way to a deadline
    MOST_HEAP_PROBES = 64,
    LARGEST_GUARD = 64 * 1024,
    LEAST_PAGES = 64, // of a mapping that is smaller than a block
    RUNS_PER_FACT = 256,
    READ_BUFFER = 64 * 1024
};

struct memory_scanner {
    struct filesystems *filesystems;
    struct mounts mounts;
};

struct reading {
    struct memory_scanner *scanner;
    const struct memory_scan_request *request;
    struct memory_scan *scan;
    struct buffer runtimes;
    struct mounts mounts; // the target's, read when first needed
    char executable[PATH_MAX];
    struct neighbour {
        uint64_t start, end;
        unsigned protection;
        bool is_anonymous, is_own_data;
    } before[2]; // the nearest first
    uint64_t others_share;
    uint64_t huge_mappings, huge_bytes; // that are searched for zeros
    size_t entries;
    bool given_up;
};

struct memory_scanner *memory_scanner_create(void)
{
    struct memory_scanner *scanner = xcalloc(1, sizeof(*scanner));
    scanner->filesystems = filesystems_create();
    mounts_read(0, &scanner->mounts);
    return scanner;
}

void memory_scanner_destroy(struct memory_scanner *scanner)
{
    if (!scanner)
        return;
    filesystems_destroy(scanner->filesystems);
    mounts_deinit(&scanner->mounts);
    free(scanner);
}

static bool read_status(pid_t tid, struct footprint *footprint)
{
    AUTO_FREE char *text = proc_read(tid, "status");
    struct optional resident = field_in_text(text, "VmRSS");
    struct optional allowed = field_in_text(text, "THP_enabled");
    *footprint = (struct footprint){
        .tid = tid,
        .resident = resident.value + field_in_text(text, "HugetlbPages").value,
        .mapped = field_in_text(text, "VmSize").value,
        .page_tables = field_in_text(text, "VmPTE").value,
    };
    if (allowed.known)
        footprint->thp_switch = allowed.value ? THP_SWITCH_ON : THP_SWITCH_OFF;
    return resident.known;
}

bool footprint_read(pid_t pid, struct footprint *footprint)
{
    bool found = read_status(pid, footprint);
    pid_vector tids = {0};
    if (!found)
        tasks_list_threads(pid, &tids);
    VECTOR_FOR_EACH(tid, &tids)
        found = found || read_status(*tid, footprint);
    VECTOR_FREE(&tids);
    errno = ESRCH;
    return found;
}

DEFINE_ORDER(by_address, struct mapping_snapshot *, COMPARE((*a)->start, (*b)->start))
DEFINE_ORDER(by_resident, struct mapping_snapshot *,
             COMPARE((*b)->resident, (*a)->resident) ?: by_address(a, b))

static bool is_wanted(const struct reading *reading, const struct smaps_entry *entry)
{
    if (reading->request->is_brief)
        return entry->huge || entry->vma.hugetlb;
    if (reading->request->is_survey)
        return entry->resident || entry->vma.shared;
    if (entry->vma.end - entry->vma.start < machine_pmd_size())
        return entry->resident >= LEAST_PAGES * machine_base_page_size();
    return entry->resident || entry->vma.protection != PROT_NONE;
}

static const struct mount *find_tmpfs(struct reading *reading, uint64_t device)
{
    if (!reading->mounts.text)
        mounts_read(reading->scan->footprint.tid, &reading->mounts);
    VECTOR_FOR_EACH(mount, &reading->mounts.entries)
        if (mount->device == device && strstr(mount->type, "tmpfs"))
            return mount;
    return NULL;
}

static bool follows_guard(const struct reading *reading, const struct vma *vma)
{
    const struct neighbour *guard = &reading->before[0];
    return !vma->inode && guard->is_anonymous && guard->end == vma->start &&
           guard->protection == PROT_NONE && guard->end - guard->start <= LARGEST_GUARD;
}

// The kernel marks thread stacks MADV_NOHUGEPAGE from 6.7; before that, their usual size tells.
static enum mapping_role role_of(const struct reading *reading, const struct smaps_entry *entry)
{
    const struct vma *vma = &entry->vma;
    if (reading->before[0].is_own_data && reading->before[0].end == vma->start && !vma->inode &&
        strcmp(vma->name, "[heap]") != 0)
        return ROLE_BSS;
    bool is_like_stack = word_list_has(entry->flags, "nh") || vma->end - vma->start == 8 * MIB;
    return follows_guard(reading, vma) && is_like_stack ? ROLE_THREAD_STACK : 0;
}

static bool is_text(const struct vma *vma)
{
    return (vma->protection & PROT_EXEC) && !vma->hugetlb && vma_backing(vma) == BACKING_FILE;
}

static enum text_support text_support_of(const struct reading *reading, const struct vma *vma)
{
    const struct footprint *footprint = &reading->scan->footprint;
    return reading->request->is_survey || footprint->thp_switch == THP_SWITCH_OFF
               ? TEXT_UNKNOWN
               : huge_text_support(footprint->tid, vma);
}

// A write gives the process a page of its own, and one such page lets its block be collapsed. With
// so few of them, three blocks in four have none. KSM shares pages too.
static bool is_write_protected(const struct smaps_entry *entry)
{
    uint64_t blocks = (entry->resident - entry->huge) / machine_pmd_size();
    uint64_t own_pages = (entry->resident - entry->multiply_mapped) / machine_base_page_size();
    return vma_backing(&entry->vma) == BACKING_ANON && !word_list_has(entry->flags, "mg") &&
           4 * own_pages < blocks && collapse_needs_a_write();
}

// A recording leaves out shared memory, which hundreds of processes may map.
static bool may_have_zero_filling(const struct reading *reading,
                                  const struct mapping_snapshot *mapping)
{
    return reading->request->zero_reads && mapping->huge && !mapping_has_flag(mapping, "ht") &&
           (mapping->backing == BACKING_ANON ||
            (mapping->backing == BACKING_SHMEM && reading->request->is_survey));
}

static void add_mapping(struct reading *reading, struct smaps_entry *entry)
{
    struct memory_scan *scan = reading->scan;
    struct vma *vma = &entry->vma;
    if (!vma->hugetlb)
        filesystems_classify(reading->scanner->filesystems, scan->footprint.tid, vma);

    AUTO_FREE char *name = vma_display_name(vma);
    const struct mount *mount = vma->on_tmpfs ? find_tmpfs(reading, vma->device) : NULL;
    AUTO_FREE char *policy = mount ? mount_option(mount->options, "huge") : NULL;
    struct mapping_snapshot mapping = {
        .time = reading->request->time,
        .process = reading->request->process,
        .start = vma->start,
        .end = vma->end,
        .offset = vma->offset,
        .device = vma->device,
        .inode = vma->inode,
        .name = name,
        .backing = vma_backing(vma),
        .shared = vma->shared,
        .flags = entry->flags,
        .page_size = entry->page_size,
        .resident = entry->resident,
        .huge = entry->huge,
        .anonymous = entry->anonymous,
        .multiply_mapped = entry->multiply_mapped,
        .swapped = entry->swapped,
        .merged = entry->merged,
        .eligible = entry->eligible,
        .role = role_of(reading, entry),
        .guarded = follows_guard(reading, vma) && reading->before[1].is_anonymous &&
                   reading->before[1].end == reading->before[0].start,
        .text_support = text_support_of(reading, vma),
        .text_is_dirty = is_text(vma) && entry->dirty > entry->anonymous,
        .is_write_protected = is_write_protected(entry),
        .mount_point = mount ? mount->point : NULL,
        .mount_policy = mount && !policy ? "never" : policy,
    };
    VECTOR_PUSH(&scan->mappings, fact_copy(FACT_MAPPING_SNAPSHOT, &mapping));
    if (reading->request->is_survey)
        map_slot(&scan->proportional, vma->start, 0)->number = entry->proportional;
    if (may_have_zero_filling(reading, &mapping)) {
        reading->huge_mappings++;
        reading->huge_bytes += mapping.huge;
    }
}

static void add_runtimes(struct reading *reading, const struct vma *vma)
{
    struct mapping_range range = {vma->start, vma->end, .mapping = tracked_mapping_create(vma)};
    runtimes_add_file(&reading->runtimes, reading->scan->footprint.tid, &range);
    mapping_release(range.mapping);
}

static void take_entry(struct smaps_entry *entry, void *context)
{
    struct reading *reading = context;
    if (!reading->request->is_brief && entry->vma.inode && (entry->vma.protection & PROT_EXEC))
        add_runtimes(reading, &entry->vma);
    if (is_wanted(reading, entry))
        add_mapping(reading, entry);
    else
        reading->others_share += entry->resident - min_u64(entry->resident, entry->proportional);
    reading->scan->share += entry->proportional;
    const struct vma *vma = &entry->vma;
    reading->before[1] = reading->before[0];
    reading->before[0] = (struct neighbour){vma->start, vma->end, vma->protection, !vma->inode,
                                            vma->protection & PROT_WRITE && vma->inode &&
                                                !strcmp(vma->name, reading->executable)};
    const _Atomic uint64_t *deadline = reading->request->deadline;
    reading->given_up = ++reading->entries > ALWAYS_READ && deadline && clock_now() > *deadline;
    entry->last = reading->given_up;
}

static struct error *read_error(pid_t pid, int errnum)
{
    if (errnum == ENOENT || errnum == ESRCH) {
        struct error *error = error_new("process %d has exited, or has no memory of its own", pid);
        error->errnum = ESRCH;
        return error;
    }
    struct error *error = error_errno(errnum, "cannot read the mappings of process %d", pid);
    if (errnum == EACCES || errnum == EPERM)
        return error_hint(error, "run as the user who owns it, or with CAP_SYS_PTRACE (sudo)");
    return error;
}

static struct error *read_mappings(struct reading *reading)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/smaps", reading->scan->footprint.tid);
    AUTO_FREE char *buffer = xmalloc(READ_BUFFER);
    AUTO_FCLOSE FILE *file = fopen(path, "re");
    if (!file || setvbuf(file, buffer, _IOFBF, READ_BUFFER) ||
        !smaps_parse(file, take_entry, reading))
        return read_error(reading->request->pid, errno);
    if (reading->given_up)
        return read_error(reading->request->pid, ETIMEDOUT);
    return reading->entries ? NULL : read_error(reading->request->pid, ESRCH);
}

// Of the most resident mappings that are still on base pages, which must come first.
static void add_layouts(struct reading *reading, int pagemap)
{
    struct memory_scan *scan = reading->scan;
    size_t probes = 0;
    VECTOR_FOR_EACH(item, &scan->mappings) {
        struct mapping_snapshot *mapping = *item;
        if (!strcmp(mapping->name, "[heap]"))
            mapping->layout = LAYOUT_MALLOC;
        else if (mapping->backing == BACKING_ANON && pagemap >= 0 &&
                 mapping->resident - mapping->huge >= machine_pmd_size() &&
                 probes++ < MOST_HEAP_PROBES)
            mapping->layout =
                heap_probe(scan->footprint.tid, pagemap, mapping->start, mapping->end);
        runtimes_add_layout(&reading->runtimes, mapping->layout);
    }
}

// What the process has not touched of shared memory need not be a hole.
static void look_at_object(pid_t tid, struct mapping_snapshot *mapping, block_runs *runs)
{
    AUTO(shared_object_close) struct shared_object object;
    shared_object_open(&object, tid,
                       &(struct vma){mapping->start, mapping->end, mapping->offset, mapping->device,
                                     mapping->inode, .shared = true, .on_tmpfs = true,
                                     .name = *mapping->name == '/' ? mapping->name : ""});
    mapping->object_bytes = object.bytes;
    if (object.view)
        residency_take_object(&object, runs);
}

// Half of the reads go by size, for the total, and half evenly, for each mapping.
static uint64_t zero_reads_for(const struct reading *reading,
                               const struct mapping_snapshot *mapping)
{
    double share =
        (double)mapping->huge / (double)reading->huge_bytes + 1 / (double)reading->huge_mappings;
    return 1 + (uint64_t)(share / 2 * (double)reading->request->zero_reads);
}

static void add_residency(struct reading *reading, struct mapping_snapshot *mapping, int pagemap)
{
    struct memory_scan *scan = reading->scan;
    block_runs runs = {0};
    if (mapping_has_flag(mapping, "ht") || !residency_measure(pagemap, mapping, &runs))
        runs.count = 0;
    mapping->broken = breakage_of(mapping, &runs, pagemap);
    if (may_have_zero_filling(reading, mapping)) {
        AUTO(zero_reader_deinit) struct zero_reader reader;
        zero_reader_init(&reader, scan->footprint.tid, pagemap);
        zeros_measure(&reader, mapping, &runs, zero_reads_for(reading, mapping));
    }
    if (!reading->request->is_brief && runs.count && mapping->shared &&
        mapping->backing == BACKING_SHMEM)
        look_at_object(scan->footprint.tid, mapping, &runs);
    uint64_t address = align_up(mapping->start, machine_pmd_size());
    for (size_t next = 0; next < runs.count;) {
        struct residency residency = {mapping->time, mapping->process, address, NULL};
        AUTO_BUFFER struct buffer text = {0};
        for (size_t end = min_u64(runs.count, next + RUNS_PER_FACT); next < end; next++) {
            block_run_format(&runs.items[next], &text);
            address += runs.items[next].count * machine_pmd_size();
        }
        residency.blocks = buffer_text(&text);
        VECTOR_PUSH(&scan->residency, fact_copy(FACT_RESIDENCY, &residency));
    }
    VECTOR_FREE(&runs);
}

static void add_process(struct reading *reading)
{
    const struct footprint *footprint = &reading->scan->footprint;
    AUTO(memory_limits_deinit) struct memory_limits limits = {0};
    if (!reading->request->is_brief)
        memory_limits_read(&reading->scanner->mounts, footprint->tid, &limits);

    struct process_snapshot process = {
        .time = reading->request->time,
        .process = reading->request->process,
        .resident = footprint->resident,
        .page_tables = footprint->page_tables,
        .thp_switch = footprint->thp_switch,
        .executable = reading->executable,
        .runtimes = buffer_text(&reading->runtimes),
        .cgroup = limits.cgroup,
        .memory_limit = limits.limit,
        .memory_used = limits.used,
        .hugetlb_limit = limits.hugetlb_limit,
        .others_share = reading->others_share,
    };
    AUTO_BUFFER struct buffer configured = {0};
    if (!reading->request->is_brief)
        configured_add(&configured, footprint->tid, &process);
    process.configured = buffer_text(&configured);
    reading->scan->process = fact_copy(FACT_PROCESS_SNAPSHOT, &process);
}

static void reading_deinit(struct reading *reading)
{
    buffer_deinit(&reading->runtimes);
    mounts_deinit(&reading->mounts);
}

struct error *memory_scan_take(struct memory_scanner *scanner,
                               const struct memory_scan_request *request, struct memory_scan *scan)
{
    *scan = (struct memory_scan){0};
    if (!footprint_read(request->pid, &scan->footprint))
        return read_error(request->pid, errno);
    AUTO(reading_deinit)
    struct reading reading = {.scanner = scanner, .request = request, .scan = scan};
    proc_executable(scan->footprint.tid, reading.executable);
    TRY(read_mappings(&reading));

    AUTO_CLOSE int pagemap = pagemap_open(scan->footprint.tid);
    VECTOR_SORT(&scan->mappings, by_resident);
    if (!request->is_brief)
        add_layouts(&reading, pagemap);
    add_process(&reading);
    VECTOR_SORT(&scan->mappings, by_address);
    VECTOR_FOR_EACH(mapping, &scan->mappings)
        add_residency(&reading, *mapping, pagemap);
    return NULL;
}

void memory_scan_deinit(struct memory_scan *scan)
{
    free(TAKE(scan->process));
    VECTOR_FREE_ALL(&scan->mappings);
    VECTOR_FREE_ALL(&scan->residency);
    map_deinit(&scan->proportional);
}

void memory_scan_visit(const struct memory_scan *scan,
                       void (*visit)(enum fact_kind kind, void *fact, void *context), void *context)
{
    visit(FACT_PROCESS_SNAPSHOT, scan->process, context);
    for (size_t i = 0; i < scan->mappings.count; i++)
        visit(FACT_MAPPING_SNAPSHOT, scan->mappings.items[i], context);
    for (size_t i = 0; i < scan->residency.count; i++)
        visit(FACT_RESIDENCY, scan->residency.items[i], context);
}
