// Changes its mappings and page sizes in known ways. Usage: remapping SCENE [ARGUMENT]
#include "touching.h"

#include <fcntl.h>
#include <sys/shm.h>
#include <sys/wait.h>

static void use(const char *label, char *memory, size_t size)
{
    announce(label, memory, size);
    touch(memory, size);
    fill_until_sampled(memory, size, 0.15);
}

static char *map_hugetlb(size_t size, unsigned shift, int sharing)
{
    return map_at(free_place(size), size, sharing | MAP_HUGETLB | (int)(shift << MAP_HUGE_SHIFT),
                  -1);
}

static void page_sizes(const char *pools)
{
    use("base", map_small_pages(4 * BLOCK), 4 * BLOCK);
    use("thp", map_advised(free_place(4 * BLOCK), 4 * BLOCK, MADV_HUGEPAGE), 4 * BLOCK);
    if (strstr(pools, "2M"))
        use("hugetlb-2M", map_hugetlb(8 * MIB, 21, MAP_PRIVATE), 8 * MIB);
    if (strstr(pools, "1G"))
        use("hugetlb-1G", map_hugetlb(1024 * MIB, 30, MAP_PRIVATE), 8 * MIB);
    usleep(200 * 1000); // a look-up follows its sample by some milliseconds
}

static int create_file(const char *name, size_t size)
{
    int fd = open(name, O_RDWR | O_CREAT | O_TRUNC, 0600);
    check(fd >= 0 && !ftruncate(fd, (off_t)size), name);
    return fd;
}

// Each step uses addresses of its own, so that a sample's address says which step took it.
static void moves(const char *unused)
{
    (void)unused;
    size_t size = 4 * MIB;
    char *first = map_small_pages(2 * size);
    use("anon", first, size);
    check(!munmap(first, 2 * size), "munmap");
    use("reused", map_at(first, 2 * size, MAP_SHARED, create_file("reused.bin", 2 * size)) + size,
        size);

    // The file's range stays in the recorder's table, and no record announces what lands on it.
    char *stale = map_at(free_place(size), size, MAP_SHARED, create_file("stale.bin", size));
    char *moved = mremap(map_small_pages(PAGE), PAGE, size, MREMAP_MAYMOVE | MREMAP_FIXED, stale);
    check(moved == stale, "mremap");
    use("moved", moved, size);
    check(mremap(moved, size, 2 * size, 0) == moved, "mremap");
    use("grown", moved + size, size);

    check(!mprotect(moved + size, PAGE, PROT_READ), "mprotect");
    use("split", moved + size + PAGE, size - PAGE);
    check((intptr_t)sbrk((intptr_t)PAGE) != -1, "sbrk");
    use("heap", sbrk((intptr_t)size), size);

    char *inherited = map_small_pages(size);
    if (!fork()) {
        use("inherited", inherited, size);
        execl("/proc/self/exe", "remapping", "after-exec", NULL);
    }
    wait(NULL);
}

static void after_exec(const char *unused)
{
    (void)unused;
    // Where the program before had a file.
    use("after-exec", map_small_pages(12 * MIB) + 8 * MIB, 4 * MIB);
}

static void collapse_block(char *block)
{
    madvise(block, BLOCK, MADV_HUGEPAGE);
    for (int tries = 0; madvise(block, BLOCK, MADV_COLLAPSE); tries++)
        check(tries < 20, "MADV_COLLAPSE");
}

// One block in three states, each of which touches only its own quarter.
static void collapse(const char *unused)
{
    (void)unused;
    size_t quarter = BLOCK / 4;
    char *block = map_advised(free_place(BLOCK), BLOCK, MADV_NOHUGEPAGE);
    use("before", block, quarter);
    usleep(300 * 1000); // a look-up follows its sample by some milliseconds
    collapse_block(block);
    use("collapsed", block + quarter, quarter);
    usleep(300 * 1000);
    madvise(block, BLOCK, MADV_NOHUGEPAGE);
    check(!mprotect(block, PAGE, PROT_READ) && !mprotect(block, PAGE, PROT_READ | PROT_WRITE),
          "mprotect");
    use("split", block + 2 * quarter, quarter);
    usleep(300 * 1000);
}

// A block that is used on small pages only, and stays huge afterwards.
static void collapse_afterwards(const char *unused)
{
    (void)unused;
    char *block = map_advised(free_place(BLOCK), BLOCK, MADV_NOHUGEPAGE);
    wait_for_release();
    use("before", block, BLOCK);
    collapse_block(block);
    say("collapsed");
    pause();
}

// Small and huge pages take turns at one address, faster than anyone could look them up.
static void churn(const char *unused)
{
    (void)unused;
    char *place = free_place(BLOCK);
    announce("small", place, BLOCK / 2);
    announce("huge", place + BLOCK / 2, BLOCK / 2);
    for (int round = 0; round < 120; round++) {
        bool huge = round % 2;
        char *memory = map_advised(place, BLOCK, huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
        fill_for(memory + (huge ? BLOCK / 2 : 0), BLOCK / 2, 0.001 * (round % 23 + 1));
        check(!munmap(memory, BLOCK), "munmap");
    }
}

static void for_seconds(const char *seconds)
{
    char *memory = map_small_pages(64 * MIB);
    announce("memory", memory, 64 * MIB);
    fill_for(memory, 64 * MIB, strtod(seconds, NULL));
}

// Eight workers share a segment, each at its own address, under an idle parent.
static void workers(const char *kind)
{
    enum {
        WORKERS = 8
    };
    size_t size = 8 * MIB;
    int segment = !strcmp(kind, "sysv") ? shmget(IPC_PRIVATE, size, 0600) : -1;
    char *memory =
        segment < 0 ? map_at(free_place(size), size, MAP_SHARED, -1) : shmat(segment, NULL, 0);
    check(memory != MAP_FAILED && (segment < 0 || !shmctl(segment, IPC_RMID, NULL)), "shm");
    int gate[2];
    check(!pipe(gate), "pipe");
    for (int i = 0; i < WORKERS; i++) {
        char *place = free_place(size);
        if (fork())
            continue;
        char byte = 0;
        close(gate[1]);
        check(mremap(memory, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, place) == place, "mremap");
        check(read(gate[0], &byte, 1) == 0, "read");
        fill_for(place, size, 0.1);
        usleep(100 * 1000);
        _exit(0);
    }
    wait_for_release();
    close(gate[1]);
    while (wait(NULL) > 0)
        continue;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*play)(const char *argument);
    } scenes[] = {{"page-sizes", page_sizes}, {"moves", moves},
                  {"after-exec", after_exec}, {"collapse", collapse},
                  {"churn", churn},           {"for-seconds", for_seconds},
                  {"workers", workers},       {"collapse-afterwards", collapse_afterwards}};
    for (size_t i = 0; argc > 1 && i < sizeof(scenes) / sizeof(*scenes); i++) {
        if (!strcmp(argv[1], scenes[i].name)) {
            scenes[i].play(argc > 2 ? argv[2] : "");
            return 0;
        }
    }
    return 2;
}
