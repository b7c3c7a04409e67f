#include "pagesnoop/host/maps.h"

#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/base/file.h"
#include "pagesnoop/host/machine.h"
#include "pagesnoop/host/proc.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

static bool take_number(const char **text, int base, char separator, uint64_t *number)
{
    if (!isxdigit((unsigned char)**text))
        return false;
    char *end = NULL;
    *number = strtoull(*text, &end, base);
    if (end == *text || (*end && *end != separator))
        return false;
    *text = *end ? end + 1 : end;
    return true;
}

bool maps_parse_line(const char *line, struct vma *vma)
{
    enum {
        FLAGS_LENGTH = sizeof("rwxp")
    };
    *vma = (struct vma){0};
    if (!take_number(&line, 16, '-', &vma->start) || !take_number(&line, 16, ' ', &vma->end) ||
        vma->start >= vma->end || strnlen(line, FLAGS_LENGTH) < FLAGS_LENGTH)
        return false;
    vma->protection = (line[0] == 'r' ? PROT_READ : 0) | (line[1] == 'w' ? PROT_WRITE : 0) |
                      (line[2] == 'x' ? PROT_EXEC : 0);
    vma->shared = line[3] == 's';
    line += FLAGS_LENGTH;

    uint64_t major = 0;
    uint64_t minor = 0;
    if (!take_number(&line, 16, ' ', &vma->offset) || !take_number(&line, 16, ':', &major) ||
        !take_number(&line, 16, ' ', &minor) || !take_number(&line, 10, ' ', &vma->inode))
        return false;
    vma->device = makedev((unsigned)major, (unsigned)minor);
    vma->name = line + strspn(line, " ");
    return true;
}

// The kernel writes a newline in a path as \012; perf records hold the byte itself.
static void restore_newlines(char *line)
{
    static const char escaped[] = "\\012";
    while ((line = strstr(line, escaped))) {
        *line++ = '\n';
        const char *rest = line + strlen(escaped) - 1;
        memmove(line, rest, strlen(rest) + 1);
    }
}

bool maps_listing_read(struct maps_listing *listing, pid_t tid)
{
    maps_listing_deinit(listing);
    listing->text = proc_read(tid, "maps");
    for (char *rest = listing->text; rest;) {
        char *line = strsep(&rest, "\n");
        struct vma vma;
        restore_newlines(line);
        if (maps_parse_line(line, &vma))
            VECTOR_PUSH(&listing->vmas, vma);
    }
    if (listing->text && !listing->vmas.count)
        errno = ESRCH;
    return listing->vmas.count;
}

void maps_listing_deinit(struct maps_listing *listing)
{
    free(TAKE(listing->text));
    VECTOR_FREE(&listing->vmas);
}

const struct vma *maps_listing_find(const struct maps_listing *listing, uint64_t address)
{
    size_t i = VECTOR_SEARCH(&listing->vmas, vma, vma->end <= address);
    return i < listing->vmas.count && listing->vmas.items[i].start <= address
               ? &listing->vmas.items[i]
               : NULL;
}

// The argument of PROCMAP_QUERY, which older kernel headers lack.
struct vma_query {
    uint64_t size, flags, address;
    uint64_t start, end, vma_flags, page_size, offset, inode;
    uint32_t major, minor, name_size, build_id_size;
    uint64_t name, build_id;
};

#define QUERY_VMA _IOWR('f', 17, struct vma_query)

enum {
    QUERY_PROTECTION = PROT_READ | PROT_WRITE | PROT_EXEC,
    QUERY_SHARED = 8
};

enum maps_answer maps_query(int fd, uint64_t address, struct vma *vma, char name[static PATH_MAX])
{
    name[0] = '\0';
    struct vma_query query = {
        .size = sizeof(query), .address = address, .name_size = PATH_MAX, .name = (uintptr_t)name};
    if (ioctl(fd, QUERY_VMA, &query))
        return errno == ENOENT ? MAPS_UNMAPPED : MAPS_NO_ANSWER;
    *vma = (struct vma){
        .start = query.start,
        .end = query.end,
        .offset = query.offset,
        .device = makedev(query.major, query.minor),
        .inode = query.inode,
        .protection = query.vma_flags & QUERY_PROTECTION,
        .shared = query.vma_flags & QUERY_SHARED,
        .name = name,
    };
    // Device DAX is the other kind of mapping that has a page size of its own.
    vma->hugetlb = query.page_size > machine_base_page_size() && !starts_with(name, "/dev/dax");
    vma->page_size = vma->hugetlb ? query.page_size : 0;
    return MAPS_MAPPED;
}

bool maps_can_query(void)
{
    AUTO_CLOSE int fd = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
    char name[PATH_MAX];
    struct vma vma;
    return maps_query(fd, (uintptr_t)name, &vma, name) == MAPS_MAPPED;
}
