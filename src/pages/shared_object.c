#include "pagesnoop/pages/shared_object.h"

#include "pagesnoop/base/alloc.h"
#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/host/machine.h"
#include "pagesnoop/host/target_files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

void shared_object_open(struct shared_object *object, pid_t tid, const struct vma *vma)
{
    *object = (struct shared_object){.start = vma->start, .end = vma->end};
    if (!vma->shared || vma->hugetlb || vma_backing(vma) != BACKING_SHMEM)
        return;
    struct mapping_range range = {vma->start, vma->end, .mapping = tracked_mapping_create(vma)};
    AUTO_CLOSE int fd = target_mapped_file_open(tid, &range);
    mapping_release(range.mapping);
    struct stat status;
    if (fd < 0 || fstat(fd, &status))
        return;
    object->bytes = optional_of((uint64_t)status.st_blocks * 512);
    // To anybody who may not write it, mincore says that every page is there.
    if (geteuid() != status.st_uid && faccessat(fd, "", W_OK, AT_EMPTY_PATH | AT_EACCESS))
        return;
    char *view = mmap(NULL, vma->end - vma->start, PROT_NONE, MAP_SHARED, fd, (off_t)vma->offset);
    object->view = view == MAP_FAILED ? NULL : view;
}

void shared_object_close(struct shared_object *object)
{
    if (object->view)
        munmap(object->view, object->end - object->start);
    *object = (struct shared_object){0};
}

struct optional shared_object_resident(const struct shared_object *object, uint64_t start,
                                       uint64_t end)
{
    if (!object->view || start < object->start || end > object->end)
        return (struct optional){0};
    uint64_t page = machine_base_page_size(), count = (end - start) / page, pages = 0;
    AUTO_FREE unsigned char *present = xmalloc(count);
    if (mincore(object->view + (start - object->start), end - start, present))
        return (struct optional){0};
    for (size_t i = 0; i < count; i++)
        pages += present[i] & 1;
    return optional_of(pages * page);
}
