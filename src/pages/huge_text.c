#include "pagesnoop/pages/huge_text.h"

#include <errno.h>
#include <fcntl.h>

#include "pagesnoop/base/alloc.h"
#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/base/file.h"
#include "pagesnoop/host/machine.h"
#include "pagesnoop/pages/collapse.h"

// Maps the file's first block as text, and collapses `size` bytes of it. Returns 0 or the errno:
// EINVAL is the kernel's refusal. A size below a block passes its checks, and collapses nothing.
static int collapse_text(int fd, uint64_t size)
{
    uint64_t block = machine_pmd_size();
    char *room = mmap(NULL, 2 * block, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED)
        return errno;
    char *text = room + (-(uintptr_t)room & (block - 1));
    int errnum = 0;
    if (madvise(text, 0, MADV_COLLAPSE))
        errnum = ENOSYS;
    else if (mmap(text, block, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED, fd, 0) ==
                 MAP_FAILED ||
             madvise(text, size, MADV_COLLAPSE))
        errnum = errno;
    munmap(room, 2 * block);
    return errnum;
}

enum text_support huge_text_support(int fd)
{
    int errnum = collapse_text(fd, machine_base_page_size());
    return errnum == EINVAL ? TEXT_REFUSED : errnum ? TEXT_UNKNOWN : TEXT_ALLOWED;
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
    int errnum = collapse_text(reader, machine_pmd_size());
    *support = errnum ? TEXT_REFUSED : TEXT_ALLOWED;
    if (errnum == ENOSYS)
        return error_new("this kernel lacks MADV_COLLAPSE (Linux 6.1)");
    return errnum && errnum != EINVAL
               ? error_errno(errnum, "cannot collapse a file in %s", directory)
               : NULL;
}
