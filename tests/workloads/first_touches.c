// Usage: first_touches BASE_PAGES HUGE_BLOCKS [FILE]
// Touches that many base pages and 2M blocks advised for THP, once each. Then it reads every
// page of FILE through a mapping, after evicting them. Prints "NAME START-END" for each region.
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define BLOCK ((size_t)2 << 20)

static void *checked(void *memory)
{
    if (memory != MAP_FAILED)
        return memory;
    perror("mmap");
    exit(1);
}

static void touch(const char *name, size_t count, size_t step, int advice)
{
    char *memory = checked(mmap(NULL, count * step + BLOCK, PROT_READ | PROT_WRITE,
                                MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    memory += -(uintptr_t)memory % BLOCK;
    madvise(memory, count * step, advice);
    for (size_t i = 0; i < count; i++)
        ((volatile char *)memory)[i * step] = 1;
    printf("%s %p-%p\n", name, (void *)memory, (void *)(memory + count * step));
}

static void read_from_disk(const char *path, size_t page_size)
{
    int fd = open(path, O_RDONLY);
    size_t size = (size_t)lseek(fd, 0, SEEK_END);
    fsync(fd);
    posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    char *memory = checked(mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0));
    madvise(memory, size, MADV_RANDOM);
    for (size_t offset = 0; offset < size; offset += page_size)
        (void)((volatile char *)memory)[offset];
    printf("file %p-%p\n", (void *)memory, (void *)(memory + size));
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    size_t page_size = (size_t)sysconf(_SC_PAGESIZE);
    touch("base", strtoul(argv[1], NULL, 10), page_size, MADV_NOHUGEPAGE);
    touch("huge", strtoul(argv[2], NULL, 10), BLOCK, MADV_HUGEPAGE);
    if (argc > 3)
        read_from_disk(argv[3], page_size);
    return 0;
}
