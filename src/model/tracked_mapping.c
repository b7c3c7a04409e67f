#include "pagesnoop/model/address_space.h"

#include "pagesnoop/base/alloc.h"
#include "pagesnoop/base/cleanup.h"

#include <stdatomic.h>
#include <string.h>

static const char deleted_suffix[] = " (deleted)";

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
static size_t footprint(const struct tracked_mapping *mapping)
{
    enum {
        OVERHEAD = 32 // the allocator's
    };
    return sizeof(*mapping) + OVERHEAD + strlen(mapping->name) +
           (mapping->build_id ? strlen(mapping->build_id) : 0);
}

size_t tracked_mappings_footprint(void)
{
    return bytes_in_use;
}

static struct tracked_mapping *mapping_adopt(struct tracked_mapping contents)
{
    static atomic_uint_fast64_t last_serial;
    contents.references = 1;
    contents.serial = ++last_serial;
    bytes_in_use += footprint(&contents);
    return xmemdup(&contents, sizeof(contents));
}

struct tracked_mapping *tracked_mapping_create(const struct vma *vma)
{
    return mapping_adopt((struct tracked_mapping){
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

struct tracked_mapping *tracked_mapping_clone(const struct tracked_mapping *mapping)
{
    struct tracked_mapping copy = *mapping;
    copy.name = xstrdup(mapping->name);
    copy.build_id = mapping->build_id ? xstrdup(mapping->build_id) : NULL;
    copy.role = ROLE_NONE;
    copy.anchor = 0;
    return mapping_adopt(copy);
}

struct tracked_mapping *mapping_retain(struct tracked_mapping *mapping)
{
    if (mapping)
        mapping->references++;
    return mapping;
}

void mapping_release(struct tracked_mapping *mapping)
{
    if (!mapping || --mapping->references)
        return;
    bytes_in_use -= footprint(mapping);
    free(mapping->name);
    free(mapping->build_id);
    free(mapping);
}

bool mapping_is_sysv(const struct tracked_mapping *mapping)
{
    return starts_with(mapping->name, "/SYSV");
}

bool mapping_has_name_of(const struct tracked_mapping *mapping, const struct vma *vma)
{
    AUTO_FREE char *name = vma_display_name(vma);
    return !strcmp(name, mapping->name);
}

bool mapping_matches(const struct tracked_mapping *mapping, const struct vma *vma)
{
    if (mapping->has_file != has_file(vma) || mapping->shared != vma->shared)
        return false;
    if (!mapping->has_file) // perf records omit the names that prctl gives
        return mapping_has_name_of(mapping, vma) ||
               (is_nameless(vma) && mapping->backing == BACKING_ANON &&
                strcmp(mapping->name, "[stack]") != 0);
    if (mapping->bias != vma->offset - vma->start)
        return false;
    // On overlayfs, perf records and /proc can each show another layer's device and inode.
    if (mapping->device != vma->device)
        return mapping->name[0] == '/' && mapping_has_name_of(mapping, vma);
    // Beside a build id, a record has no inode.
    return mapping->inode == vma->inode && (vma->inode || mapping_has_name_of(mapping, vma));
}
