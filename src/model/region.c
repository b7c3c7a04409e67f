#include "pagesnoop/model/address_space.h"

#include "pagesnoop/base/alloc.h"
#include "pagesnoop/base/cleanup.h"

#include <stdatomic.h>
#include <string.h>

static const char deleted_suffix[] = " (deleted)";

static bool starts_with(const char *text, const char *prefix)
{
    return !strncmp(text, prefix, strlen(prefix));
}

static size_t length_without_suffix(const char *name)
{
    size_t length = strlen(name);
    size_t suffix = strlen(deleted_suffix);
    return length > suffix && !strcmp(name + length - suffix, deleted_suffix) ? length - suffix
                                                                              : length;
}

static bool is_named(const struct vma *vma, const char *name)
{
    return length_without_suffix(vma->name) == strlen(name) && starts_with(vma->name, name);
}

// The kernel backs some anonymous memory with a file of its own, and shows that file's name.
static bool is_nameless(const struct vma *vma)
{
    return !*vma->name || is_named(vma, "//anon") || is_named(vma, "/dev/zero") ||
           is_named(vma, "/anon_hugepage");
}

char *vma_display_name(const struct vma *vma)
{
    static const char named_shmem[] = "[anon_shmem:";
    if (is_nameless(vma))
        return xstrdup(vma->shared ? "[shared anon]" : "[anon]");
    if (starts_with(vma->name, named_shmem))
        return xasprintf("[anon:%s", vma->name + strlen(named_shmem));
    return xstrndup(vma->name, length_without_suffix(vma->name));
}

enum backing vma_backing(const struct vma *vma)
{
    if (vma->hugetlb || is_nameless(vma) || starts_with(vma->name, "[anon"))
        return vma->shared ? BACKING_SHMEM : BACKING_ANON;
    if (is_named(vma, "[heap]") || starts_with(vma->name, "[stack"))
        return BACKING_ANON;
    if (vma->name[0] == '[')
        return BACKING_KERNEL; // [vdso], [vvar] and their like
    bool in_memory = vma->on_tmpfs || starts_with(vma->name, "/memfd:") ||
                     starts_with(vma->name, "/SYSV") || starts_with(vma->name, "/dev/shm/");
    return in_memory && vma->shared ? BACKING_SHMEM : BACKING_FILE;
}

static bool has_file(const struct vma *vma)
{
    return vma->inode || vma->device || (vma->name[0] == '/' && !is_named(vma, "//anon"));
}

static _Atomic size_t bytes_in_use;

// Renaming [anon] to [heap] keeps this as it is.
static size_t footprint(const struct region *region)
{
    enum {
        OVERHEAD = 32 // the allocator's
    };
    return sizeof(*region) + OVERHEAD + strlen(region->name) +
           (region->build_id ? strlen(region->build_id) : 0);
}

size_t regions_footprint(void)
{
    return bytes_in_use;
}

static struct region *region_adopt(struct region contents)
{
    static atomic_uint_fast64_t last_serial;
    contents.references = 1;
    contents.serial = ++last_serial;
    bytes_in_use += footprint(&contents);
    return xmemdup(&contents, sizeof(contents));
}

struct region *region_create(const struct vma *vma)
{
    return region_adopt((struct region){
        .device = vma->device,
        .inode = vma->inode,
        .ipc_namespace = vma->ipc_namespace,
        .has_file = has_file(vma),
        .bias = has_file(vma) ? vma->offset - vma->start : 0,
        .shared = vma->shared,
        .hugetlb = vma->hugetlb || is_named(vma, "/anon_hugepage"),
        .deleted = length_without_suffix(vma->name) != strlen(vma->name),
        .reserved = !vma->protection,
        .page_size = vma->page_size,
        .backing = vma_backing(vma),
        .name = vma_display_name(vma),
        .build_id = vma->build_id ? xstrdup(vma->build_id) : NULL,
    });
}

struct region *region_clone(const struct region *region)
{
    struct region copy = *region;
    copy.name = xstrdup(region->name);
    copy.build_id = region->build_id ? xstrdup(region->build_id) : NULL;
    copy.role = ROLE_NONE;
    copy.anchor = 0;
    return region_adopt(copy);
}

struct region *region_retain(struct region *region)
{
    if (region)
        region->references++;
    return region;
}

void region_release(struct region *region)
{
    if (!region || --region->references)
        return;
    bytes_in_use -= footprint(region);
    free(region->name);
    free(region->build_id);
    free(region);
}

bool region_is_sysv(const struct region *region)
{
    return starts_with(region->name, "/SYSV");
}

bool region_has_name_of(const struct region *region, const struct vma *vma)
{
    AUTO_FREE char *name = vma_display_name(vma);
    return !strcmp(name, region->name);
}

bool region_matches(const struct region *region, const struct vma *vma)
{
    if (region->has_file != has_file(vma) || region->shared != vma->shared)
        return false;
    if (!region->has_file) // perf records omit the names that prctl gives
        return region_has_name_of(region, vma) ||
               (is_nameless(vma) && region->backing == BACKING_ANON &&
                strcmp(region->name, "[stack]") != 0);
    if (region->bias != vma->offset - vma->start)
        return false;
    // On overlayfs, perf records and /proc can each show another layer's device and inode.
    if (region->device != vma->device)
        return region->name[0] == '/' && region_has_name_of(region, vma);
    // Beside a build id, a record has no inode.
    return region->inode == vma->inode && (vma->inode || region_has_name_of(region, vma));
}
