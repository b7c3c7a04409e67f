// delicate [-m MIB] [-e EVERY] [-k KIND] [-w ACT] [-b MIB] [-s] [-r SEED]
// Reads random pages of a table that a change of page size can hurt. It prints "ready".
//   -e: only one page in so many is ever written
//   -k: zeros (most pages hold only zeros), lazy (half are given up by MADV_FREE), interleaved
//       (over two nodes), forked (two children read the table), or huge
//   -w: what it does once, when half of the table has become huge: move, shift (a move to an
//       unaligned address), carve (a shift, after which it frees each aligned page), fork, rewrite
//       (it forks, writes, and the child exits), or grow (by -b); with -k huge, when half has been
//       split. Then it prints "acted".
//   -b: it needs so much more memory for a moment, at the start and every 3 s; with -w grow, once
//   -s: it copies whole pages, where an emulator can interrupt it
//   -r: it forks, remaps, frees, grows and exits at random, from its first huge page on
// At SIGTERM it prints "intact", the bytes of private memory that it should have, and those it has.
#include "timed_regions.h"

#include <fcntl.h>
#include <linux/mempolicy.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum {
    PAGE = 4096,
    MIB = 1 << 20,
    BLOCK = 2 * MIB,
    MOST_PAGES = 1 << 18,
    SHIFT = 5, // pages
    HOLE = 0,
    ZEROS = 255 // resident; the other marks are the byte that fills the page
};

static char *table;
static size_t pages, resident, most_resident;
static unsigned char marks[MOST_PAGES];
static uint64_t seed = 1;
static bool copies;
static pid_t child;
static volatile sig_atomic_t ended;

static void end(int signal)
{
    ended = signal;
}

static size_t pick(size_t count)
{
    seed = NEXT_RANDOM(seed);
    return (seed >> 33) % count;
}

static size_t own_bytes(const char *field)
{
    char text[4096] = "";
    int fd = open("/proc/self/smaps_rollup", O_RDONLY | O_CLOEXEC);
    if (read(fd, text, sizeof(text) - 1) <= 0)
        die("smaps_rollup");
    close(fd);
    return strtoul(strstr(text, field) + strlen(field), NULL, 10) << 10;
}

static char *reserve(size_t size)
{
    char *room = mmap(NULL, size + 3UL * BLOCK, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED)
        die("mmap");
    return room + BLOCK + (-(uintptr_t)room & (BLOCK - 1));
}

static char *take_memory(size_t size)
{
    char *memory = reserve(size);
    mprotect(memory, size, PROT_READ | PROT_WRITE);
    return memset(memory, 1, size);
}

static void fill(size_t page, unsigned char mark)
{
    resident += marks[page] == HOLE;
    marks[page] = mark;
    memset(table + page * PAGE, mark == ZEROS ? 0 : mark, PAGE);
}

static void release(size_t first, size_t count)
{
    madvise(table + first * PAGE, count * PAGE, MADV_DONTNEED);
    for (size_t page = first; page < first + count; page++) {
        resident -= marks[page] != HOLE;
        marks[page] = HOLE;
    }
}

static void move(size_t new_pages, size_t shift)
{
    table = mremap(table, pages * PAGE, new_pages * PAGE, MREMAP_MAYMOVE | MREMAP_FIXED,
                   reserve(new_pages * PAGE) + shift);
    if (table == MAP_FAILED)
        die("mremap");
    pages = new_pages;
}

static bool is_new_child(void)
{
    child = fork();
    if (!child)
        prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
    return !child;
}

static void start_child(void)
{
    if (is_new_child())
        for (;;)
            pause();
}

static void end_child(void)
{
    if (child && !kill(child, SIGKILL))
        waitpid(child, NULL, 0);
    child = 0;
}

static void rewrite(size_t step)
{
    for (size_t page = 0; page < pages; page += step)
        if (marks[page] != HOLE)
            fill(page, marks[page]);
}

static void check(size_t page, const char *bytes, size_t size)
{
    char expected = (char)(marks[page] == ZEROS ? 0 : marks[page]);
    if (*bytes != expected || memcmp(bytes, bytes + 1, size - 1) != 0) {
        printf("damaged: page %zu\n", page);
        exit(1);
    }
}

KERNEL static void read_pages(void)
{
    static uint64_t state = 1;
    for (int i = 0; i < (copies ? 200 : 20000); i++) {
        state = NEXT_RANDOM(state);
        size_t page = (state >> 32) * pages >> 32;
        if (marks[page] == HOLE)
            continue;
        char copy[PAGE];
        copy[0] = 0;
        char *from = table + page * PAGE;
        if (copies) {
#ifdef __x86_64__
            __asm__ volatile("rep movsb"
                             : "+S"(from), "+D"((char *){copy}), "+c"((size_t){PAGE - 1})
                             :
                             : "memory");
#else
            memcpy(copy, from, PAGE);
#endif
        } else {
            copy[0] = from[state >> 20 & (PAGE - 1)];
        }
        check(page, copy, 1);
        state += (unsigned char)copy[0];
    }
}

static void act_at_random(void)
{
    size_t first = pick(pages), count = 1 + pick(pages - first < 600 ? pages - first : 600);
    switch (pick(8)) {
    case 0:
        end_child();
        if (pick(2)) {
            start_child();
            puts("forked");
        }
        break;
    case 1:
        rewrite(1 + pick(64));
        break;
    case 2:
        move(pages, pick(2) * pick(BLOCK / PAGE) * PAGE);
        break;
    case 3:
        move(pages + BLOCK / PAGE, (uintptr_t)table % BLOCK);
        break;
    case 4:
        release(first, count);
        break;
    case 5:
        if (!pick(6))
            ended = puts("exits") >= 0;
        break;
    default:
        for (size_t page = first; page < first + count && resident < most_resident; page++)
            fill(page, 1 + pick(ZEROS - 1));
    }
}

static void act(const char *what, size_t burst)
{
    bool carves = !strcmp(what, "carve"), shifts = carves || !strcmp(what, "shift");
    if (!strcmp(what, "move") || shifts)
        move(pages, shifts ? SHIFT * PAGE : 0);
    else if (!strcmp(what, "grow"))
        take_memory(burst);
    else
        start_child();
    if (!strcmp(what, "rewrite")) {
        rewrite(1);
        end_child();
    }
    for (size_t page = BLOCK / PAGE - SHIFT; carves && page < pages; page += BLOCK / PAGE)
        release(page, 1);
    puts("acted");
}

static void prepare(const char *kind, size_t every)
{
    bool huge = !strcmp(kind, "huge"), zeros = !strcmp(kind, "zeros");
    table = reserve(pages * PAGE);
    mprotect(table, pages * PAGE, PROT_READ | PROT_WRITE);
    if (huge)
        madvise(table, pages * PAGE, MADV_HUGEPAGE);
    if (!strcmp(kind, "interleaved") &&
        syscall(SYS_mbind, table, pages * PAGE, MPOL_INTERLEAVE, &(unsigned long){3}, 64, 0))
        die("mbind");
    for (size_t page = 0; page < pages; page += every)
        fill(page, zeros && page % 16 ? ZEROS : 1 + page % (ZEROS - 1));
    for (size_t at = 0; !strcmp(kind, "lazy") && at < pages * PAGE; at += BLOCK)
        madvise(table + at, BLOCK / 2, MADV_FREE);
    most_resident = resident + resident / 4;
}

static double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void run(const char *what, size_t burst, bool starts_huge, bool is_random)
{
    bool has_begun = false;
    bool repeats_burst = burst && strcmp(what, "grow") != 0;
    for (double next_burst = 0, next_act = 0; !ended; read_pages()) {
        double now = seconds_now();
        if (repeats_burst && now > next_burst) {
            munmap(take_memory(burst), burst);
            next_burst = now + (is_random ? 1e9 : 3);
        }
        if (now < next_act)
            continue;
        has_begun = has_begun || (is_random && own_bytes("AnonHugePages:"));
        next_act = now + (has_begun ? (double)pick(300) / 1000 : 0.02);
        if (has_begun)
            act_at_random();
        if (*what && (own_bytes("AnonHugePages:") > pages * PAGE / 2) != starts_huge) {
            act(what, burst);
            what = "";
        }
    }
}

int main(int argc, char **argv)
{
    size_t every = 1, burst = 0;
    const char *kind = "", *what = "";
    bool is_random = false;
    pages = 64 * MIB / PAGE;
    for (int option; (option = getopt(argc, argv, "m:e:k:w:b:sr:")) > 0;) {
        size_t number = optarg ? strtoul(optarg, NULL, 10) : 0;
        pages = option == 'm' ? number * MIB / PAGE : pages;
        every = option == 'e' ? number : every;
        burst = option == 'b' ? number * MIB : burst;
        seed = option == 'r' ? number * 0x9e3779b97f4a7c15U : seed;
        kind = option == 'k' && optarg ? optarg : kind;
        what = option == 'w' && optarg ? optarg : what;
        copies |= option == 's';
        is_random |= option == 'r';
    }
    setlinebuf(stdout);
    memset(marks, HOLE, sizeof(marks));
    prepare(kind, every);
    (void)signal(SIGTERM, end);
    printf("ready\n");
    size_t others = own_bytes("Anonymous:") - resident * PAGE;
    for (int workers = 0; !strcmp(kind, "forked") && !is_new_child();)
        if (++workers == 2)
            for (;;)
                pause();

    run(what, burst, !strcmp(kind, "huge"), is_random);
    size_t has = own_bytes("Anonymous:");
    end_child();
    for (size_t page = 0; page < pages; page++)
        check(page, table + page * PAGE, PAGE);
    printf("intact %zu %zu\n", others + resident * PAGE, has);
    return 0;
}
