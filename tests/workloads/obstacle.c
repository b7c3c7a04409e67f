// Reads at random from memory that is set up in a chosen way, so that something keeps it off huge
// pages, or nothing does.
//
//   obstacle MIB WORD...
//
// Prints "region START END" and "ready", and runs until it is killed. The words are in `main`.
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    BLOCK = 2 << 20,
    PIECE = 64 << 10
};

static char **words;
static size_t size;
static char **pieces;
static size_t piece_count;

// Returns what follows "WORD=", "" for a bare word, or NULL.
static const char *word(const char *name)
{
    size_t length = strlen(name);
    for (char **each = words; *each; each++)
        if (!strncmp(*each, name, length) && (!(*each)[length] || (*each)[length] == '='))
            return *each + length + ((*each)[length] == '=');
    return NULL;
}

static void check(bool succeeded, const char *what)
{
    if (!succeeded) {
        perror(what);
        exit(1);
    }
}

static char *reserve(size_t length)
{
    char *start = mmap(NULL, length + 3 * BLOCK, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    check(start != MAP_FAILED, "reserve");
    return start + BLOCK - (uintptr_t)start % BLOCK;
}

static char *attach_sysv(void)
{
    int id = shmget(IPC_PRIVATE, size, 0600);
    char *region = shmat(id, reserve(size), SHM_REMAP);
    check(!shmctl(id, IPC_RMID, NULL) && region != MAP_FAILED, "sysv");
    return region;
}

static char *map_region(void)
{
    const char *path = word("file");
    int fd = -1;
    if (path || word("memfd")) {
        fd = path ? open(path, O_RDWR | O_CREAT, 0600) : memfd_create("obstacle", 0);
        check(fd >= 0 && !ftruncate(fd, size), "file");
    }
    int flags = (fd >= 0 || word("shared") ? MAP_SHARED : MAP_PRIVATE) |
                (fd < 0 ? MAP_ANONYMOUS : 0) | (word("hugetlb") ? MAP_HUGETLB : 0) |
                (word("populate") ? MAP_POPULATE : 0);
    char *place = reserve(size) + (word("shifted") ? PIECE : 0);
    char *region = word("anywhere")
                       ? mmap(NULL, size, PROT_READ | PROT_WRITE, flags, fd, 0)
                       : mmap(place, size, PROT_READ | PROT_WRITE, flags | MAP_FIXED, fd, 0);
    check(region != MAP_FAILED, "mmap");
    if (word("executable"))
        check(!mprotect(region, size, PROT_READ | PROT_WRITE | PROT_EXEC), "mprotect");
    if (word("read-only")) {
        static const char zeros[4096];
        for (size_t done = 0; done < size; done += sizeof(zeros))
            check(write(fd, zeros, sizeof(zeros)) == sizeof(zeros), "write");
        check(!fsync(fd) && !mprotect(region, size, PROT_READ), "read-only");
    }
    if (word("alias"))
        check(mmap(reserve(size), size, PROT_READ, MAP_SHARED | MAP_FIXED | MAP_POPULATE, fd, 0) !=
                  MAP_FAILED,
              "alias");
    if (word("advise") || word("nohuge"))
        check(!madvise(region, size, word("nohuge") ? MADV_NOHUGEPAGE : MADV_HUGEPAGE), "madvise");
    return region;
}

// Unaligned, as statics are.
static struct {
    char before[24], cells[64 << 20];
} table __attribute__((aligned(8)));

static char *static_region(void)
{
    check(size <= sizeof(table.cells), "the table is 64M");
    if (word("advise"))
        check(!madvise((void *)((uintptr_t)&table & -4096UL), sizeof table, MADV_HUGEPAGE),
              "madvise");
    return table.cells;
}

static void serve_by_userfaultfd(const char *region)
{
    int fd = (int)syscall(SYS_userfaultfd, 1); // for user mode only, which needs no privilege
    struct uffdio_register range = {.range = {(uintptr_t)region, size},
                                    .mode = UFFDIO_REGISTER_MODE_MISSING};
    check(!ioctl(fd, UFFDIO_API, &(struct uffdio_api){.api = UFFD_API}) &&
              !ioctl(fd, UFFDIO_REGISTER, &range),
          "userfaultfd");
}

// Huge pages, moved to where none of them starts on a block's boundary.
static char *move_region(char *region)
{
    memset(region, 0, size);
    region = mremap(region, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, reserve(size) + PIECE);
    check(region != MAP_FAILED, "mremap");
    return region;
}

static void write_beside_child(void)
{
    if (!fork()) {
        prctl(PR_SET_PDEATHSIG, 9, 0, 0, 0);
        pause();
    }
    for (size_t piece = 0; piece < piece_count; piece += BLOCK / PIECE)
        *(volatile char *)pieces[piece] = 0;
}

static void *allocate(void *unused)
{
    char *region = word("static")   ? static_region()
                   : word("moved")  ? move_region(map_region())
                   : word("malloc") ? malloc(size)
                   : word("sysv")   ? attach_sysv()
                   : word("pieces") ? NULL
                                    : map_region();
    bool sparse = word("sparse");
    if (word("late"))
        prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    for (size_t offset = 0; offset < size; offset += PIECE) {
        if (sparse && offset % BLOCK >= BLOCK / 2)
            continue;
        char *piece = region ? region + offset : malloc(PIECE);
        check(piece, "malloc");
        pieces[piece_count++] = word("read-only") ? piece : memset(piece, 0, PIECE);
    }
    if (word("late"))
        prctl(PR_SET_THP_DISABLE, 0, 0, 0, 0);
    for (size_t offset = PIECE; word("fenced") && offset < size; offset += BLOCK / 2)
        check(!mprotect(region + offset, PIECE, PROT_READ), "mprotect");
    for (size_t offset = BLOCK - PIECE; word("guarded") && offset < size; offset += BLOCK)
        check(!mprotect(region + offset, 4096, PROT_NONE), "mprotect");
    for (size_t offset = BLOCK - PIECE; word("markers") && offset < size; offset += BLOCK)
        check(!madvise(region + offset, 4096, 102), "MADV_GUARD_INSTALL");
    for (size_t offset = 0; word("dotted") && offset < size; offset += BLOCK)
        region[offset] = 8; // the reader adds it to an address
    if (word("userfaultfd"))
        serve_by_userfaultfd(region);
    printf("region %p %p\n", (void *)pieces[0], (void *)(pieces[0] + size));
    return unused;
}

// Memory holds zeros: adding each value to the next address makes the loads wait for each other.
static void read_at_random(size_t count, double seconds)
{
    uint64_t state = getpid();
    uint64_t value = 0;
    do {
        for (int i = 0; i < 1000000; i++) {
            state = state * 6364136223846793005U + 1442695040888963407U;
            const char *address = pieces[(state >> 40) * count >> 24] + (state >> 24 & (PIECE - 8));
#ifdef __x86_64__
            __asm__ volatile("movq (%1), %0" : "=&r"(value) : "r"(address + value) : "memory");
#else
            value = *(const volatile uint64_t *)(const void *)(address + value);
#endif
        }
    } while (seconds <= 0 || (double)clock() / CLOCKS_PER_SEC < seconds);
}

// An emulator takes interrupts only between blocks of code, but a string instruction is a block.
static void stream_at_random(bool only_read)
{
    static char copy[PIECE];
    for (uint64_t state = 1;;) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        char *address = pieces[(state >> 40) * piece_count >> 24];
#ifdef __x86_64__
        size_t count = PIECE - 1;
        char *to = copy;
        if (only_read)
            __asm__ volatile("rep movsb" : "+S"(address), "+D"(to), "+c"(count) : : "memory");
        else
            __asm__ volatile("rep stosb" : "+D"(address), "+c"(count) : "a"(0) : "memory");
#else
        memcpy(only_read ? copy : address, only_read ? address : copy, PIECE);
#endif
    }
}

// The children end with their parent, which stays idle.
static void fork_workers(long workers)
{
    int mapped[2];
    check(!pipe(mapped), "pipe");
    for (long i = 0; i < workers; i++) {
        if (fork())
            continue;
        prctl(PR_SET_PDEATHSIG, 9, 0, 0, 0);
        for (size_t piece = 0; piece < piece_count; piece++)
            for (size_t offset = 0; offset < PIECE; offset += 4096)
                (void)*(volatile char *)(pieces[piece] + offset);
        check(write(mapped[1], "", 1) == 1, "write");
        if (word("idle"))
            pause();
        read_at_random(piece_count, 0);
    }
    for (char byte; workers--;)
        check(read(mapped[0], &byte, 1) == 1, "read");
}

static void *use_memory(void *unused)
{
    const char *use = word("use");
    const char *seconds = word("seconds");
    const char *stream = word("stream");
    if (stream)
        stream_at_random(!strcmp(stream, "read"));
    read_at_random(use ? (strtoul(use, NULL, 10) << 20) / PIECE : piece_count,
                   seconds ? strtod(seconds, NULL) : 0);
    return unused;
}

// Where the memory comes from; a private anonymous mapping unless one of these says otherwise:
//   shared, memfd, file=PATH, hugetlb; malloc (one block), pieces (many), thread (from a thread);
//   static, sysv; with file: read-only (it is written page by page first)
// What is done to it:
//   advise, nohuge, disable (the prctl), late (first touched under the prctl), shifted (off the
//   block boundary), fenced (split by mprotect), sparse (half of each block is touched), alias,
//   anywhere (the kernel picks the address), populate (before the advice); with sparse: guarded
//   (by mprotect), markers (MADV_GUARD_INSTALL), userfaultfd; executable, forked (by a child that
//   exits), dotted (one byte of each block is not zero), moved (by mremap), copied (written beside
//   a child that stays); with idle: mergeable
// How it is used:
//   idle, workers=N, stream[=read] (with string instructions), use=MIB (only so much is read),
//   seconds=N (of CPU time, and then it exits), leaderless (the main thread exits)
int main(int argc, char **argv)
{
    check(argc >= 2, "usage: obstacle MIB WORD...");
    size = strtoul(argv[1], NULL, 10) << 20;
    words = argv + 2;
    pieces = calloc(size / PIECE, sizeof(*pieces));
    setlinebuf(stdout);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
    if (word("disable"))
        check(!prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0), "prctl");

    pthread_t thread;
    if (word("thread"))
        check(!pthread_create(&thread, NULL, allocate, NULL) && !pthread_join(thread, NULL),
              "thread");
    else
        allocate(NULL);

    if (word("forked")) {
        if (!fork())
            _exit(0);
        wait(NULL);
    }
    if (word("copied"))
        write_beside_child();
    if (word("mergeable")) // zeros would be dropped, and not merged
        check(!madvise(memset(pieces[0], 1, size), size, MADV_MERGEABLE), "madvise");
    const char *workers = word("workers");
    if (workers)
        fork_workers(strtol(workers, NULL, 10));
    puts("ready");
    if (workers || word("idle"))
        pause();
    if (word("leaderless") && !pthread_create(&thread, NULL, use_memory, NULL))
        pthread_exit(NULL);
    use_memory(NULL);
    return 0;
}
