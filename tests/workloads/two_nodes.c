// Keeps faulting the pages of `on_node_0` and `on_node_1`, each bound to that NUMA node, until a
// file exists. It pauses after each round, so that the pages can be looked up.
//
//   two_nodes RELEASE
#include <linux/mempolicy.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    SIZE = 16 << 12
};

__attribute__((aligned(4096))) char on_node_0[SIZE], on_node_1[SIZE];

static void fault_on(char *memory, unsigned node)
{
    unsigned long mask = 1UL << node;
    if (syscall(SYS_mbind, memory, SIZE, MPOL_BIND, &mask, 8 * sizeof(mask), 0) ||
        madvise(memory, SIZE, MADV_DONTNEED)) {
        perror("two_nodes");
        exit(1);
    }
    for (size_t i = 0; i < SIZE; i += 4096)
        ((volatile char *)memory)[i] = 1;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        return 2;
    alarm(120); // in case the test has gone
    while (access(argv[1], F_OK)) {
        fault_on(on_node_0, 0);
        fault_on(on_node_1, 1);
        usleep(250000);
    }
    return 0;
}
