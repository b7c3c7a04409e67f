#include "pagesnoop/pages/huge_text.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "pagesnoop/base/alloc.h"
#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/base/file.h"
#include "pagesnoop/host/machine.h"
#include "pagesnoop/host/proc.h"
#include "pagesnoop/host/target_files.h"
#include "pagesnoop/pages/collapse.h"

// Maps the file's first block, and collapses `size` bytes of it. Returns 0 or the errno:
// EINVAL is the kernel's refusal. A size below a block passes its checks, and collapses nothing.
static int collapse_file(int fd, int protection, uint64_t size)
{
    uint64_t block = machine_pmd_size();
    char *room = mmap(NULL, 2 * block, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED)
        return errno;
    char *text = room + (-(uintptr_t)room & (block - 1));
    int errnum = 0;
    if (madvise(text, 0, MADV_COLLAPSE))
        errnum = ENOSYS;
    else if (mmap(text, block, protection, MAP_PRIVATE | MAP_FIXED, fd, 0) == MAP_FAILED ||
             madvise(text, size, MADV_COLLAPSE))
        errnum = errno;
    munmap(room, 2 * block);
    return errnum;
}

static enum text_support support_of(int fd, int protection)
{
    int errnum = collapse_file(fd, protection, machine_base_page_size());
    return errnum == EINVAL ? TEXT_REFUSED : errnum ? TEXT_UNKNOWN : TEXT_ALLOWED;
}

// The kernel lets nobody write to a running program. So where it accepts the program and refuses
// another file of that file system, that one is open for writing. A lease would tell, but would
// hold up whoever opens the file next.
static bool is_open_for_writing(pid_t tid, int fd, int protection)
{
    AUTO_CLOSE int program = proc_open(tid, "exe");
    struct stat file, other;
    return program >= 0 && !fstat(fd, &file) && !fstat(program, &other) &&
           file.st_dev == other.st_dev && support_of(program, protection) == TEXT_ALLOWED;
}

// A huge page of a file is dirtied and written back whole, so data that may be written is left out.
enum text_support huge_text_support(pid_t tid, const struct vma *vma)
{
    int protection = PROT_READ | (int)(vma->protection & PROT_EXEC);
    if (vma->hugetlb || vma_backing(vma) != BACKING_FILE ||
        vma->end - vma->start < machine_pmd_size() ||
        !((vma->protection & PROT_EXEC) || vma->protection == PROT_READ))
        return TEXT_UNKNOWN;
    struct mapping_range range = {vma->start, vma->end, .mapping = tracked_mapping_create(vma)};
    AUTO_CLOSE int fd = target_mapped_file_open(tid, &range);
    mapping_release(range.mapping);
    enum text_support support = fd < 0 ? TEXT_UNKNOWN : support_of(fd, protection);
    return support == TEXT_REFUSED && is_open_for_writing(tid, fd, protection)
               ? TEXT_OPEN_FOR_WRITING
               : support;
}

struct error *huge_text_try(const char *directory, enum text_support *support)
{
    AUTO_FREE void *bytes = xcalloc(1, machine_pmd_size());
    AUTO_CLOSE int writer = open(directory, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0700);
    if (writer < 0 || !file_write_all(writer, bytes, machine_pmd_size()) || fsync(writer))
        return error_errno(errno, "cannot write a file in %s", directory);
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", writer);
    AUTO_CLOSE int reader = open(path, O_RDONLY | O_CLOEXEC);
    close_fd(&writer);
    posix_fadvise(reader, 0, 0, POSIX_FADV_DONTNEED);
    int errnum = collapse_file(reader, PROT_READ | PROT_EXEC, machine_pmd_size());
    *support = errnum ? TEXT_REFUSED : TEXT_ALLOWED;
    if (errnum == ENOSYS)
        return error_new("this kernel lacks MADV_COLLAPSE (Linux 6.1)");
    return errnum && errnum != EINVAL
               ? error_errno(errnum, "cannot collapse a file in %s", directory)
               : NULL;
}
