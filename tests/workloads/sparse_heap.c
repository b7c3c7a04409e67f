// sparse_heap MEGABYTES STEP [WORD...]: an advised region in which one page in STEP holds data, at
// its last byte. With STEP 0 none does. By default the first touches fill it with huge pages.
//   released  it is filled, and the other pages are given back, which leaves base pages
//   plain     it is not advised
//   dense     a second region, "dense", of the same size is full of data
//   spare     a second region, half as large, is like the first, but never locked
//   lock      it is locked in memory
//   protect   it is made unreadable
//   fork      a child shares it
//   shared    it is shared memory
//   hugetlb   it is hugetlb memory
//   read      the data is read over and over; otherwise it sleeps
//   clear     all the zeros are written over and over
#include "touching.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>

static char **words;

static bool has(const char *word)
{
    for (char **next = words; *next; next++)
        if (!strcmp(*next, word))
            return true;
    return false;
}

static void make_huge(char *memory, size_t size)
{
    for (size_t offset = 0; offset < size; offset += BLOCK)
        while (madvise(memory + offset, BLOCK, MADV_COLLAPSE))
            check(errno == EAGAIN, "collapse");
}

static void write_region(char *memory, size_t size, size_t stride)
{
    if (has("released") || !stride)
        memset(memory, stride != 0, size);
    for (size_t offset = 0; stride && offset < size; offset += stride) {
        memory[offset + PAGE - 1] = 1;
        if (has("released"))
            madvise(memory + offset + PAGE, stride - PAGE, MADV_DONTNEED);
    }
}

int main(int argc, char **argv)
{
    check(argc >= 3, "usage");
    size_t size = strtoul(argv[1], NULL, 10) * MIB, page = PAGE;
    size_t stride = strtoul(argv[2], NULL, 10) * page;
    words = argv + 3;
    int flags = (has("shared") ? MAP_SHARED : MAP_PRIVATE) | (has("hugetlb") ? MAP_HUGETLB : 0);
    char *memory = map_at(free_place(size), size, flags, -1);
    if (!has("plain"))
        madvise(memory, size, MADV_HUGEPAGE);
    write_region(memory, size, stride);
    if (!has("released") && !has("plain") && !has("hugetlb"))
        make_huge(memory, size);
    announce("region", memory, size);
    if (has("dense")) {
        char *dense = map_advised(free_place(size), size, MADV_HUGEPAGE);
        touch(dense, size);
        make_huge(dense, size);
        announce("dense", dense, size);
    }
    if (has("spare")) {
        char *spare = map_advised(free_place(size / 2), size / 2, MADV_HUGEPAGE);
        write_region(spare, size / 2, stride);
        make_huge(spare, size / 2);
    }
    check(!has("lock") || !mlock(memory, size), "mlock");
    check(!has("protect") || !mprotect(memory, size, PROT_NONE), "mprotect");
    if (has("fork")) {
        // The child has to map shared pages for itself.
        if (fork())
            pause();
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        for (size_t offset = 0; offset < size; offset += BLOCK)
            (void)((volatile char *)memory)[offset];
    }
    say("ready");
    for (uint64_t state = 1, count = size / (stride ?: page); has("read");)
        for (int i = 0; i < 1 << 20; i++) {
            volatile char *data = memory + (state >> 33) % count * (stride ?: page);
            state = state * 6364136223846793005U + 1 + (uint64_t)data[state >> 20 & (page - 1)];
        }
    for (; has("clear"); usleep(10000))
        for (size_t offset = 0; offset < size; offset += page)
            ((volatile char *)memory)[offset] = 0;
    pause();
}
