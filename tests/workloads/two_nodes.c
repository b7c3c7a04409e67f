// Faults 300 pages of `on_node_0` and 100 of `on_node_1`, each bound to that NUMA node, and stays
// until a file exists, so that the pages can still be looked up.
//
//   two_nodes RELEASE
#include <linux/mempolicy.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

__attribute__((aligned(4096))) char on_node_0[300 << 12], on_node_1[100 << 12];

static void place(char *memory, size_t size, unsigned node)
{
    unsigned long mask = 1UL << node;
    if (syscall(SYS_mbind, memory, size, MPOL_BIND, &mask, 8 * sizeof(mask), 0)) {
        perror("mbind");
        exit(1);
    }
    for (size_t i = 0; i < size; i += 4096)
        ((volatile char *)memory)[i] = 1;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        return 2;
    place(on_node_0, sizeof(on_node_0), 0);
    place(on_node_1, sizeof(on_node_1), 1);
    alarm(120); // in case the test has gone
    while (access(argv[1], F_OK))
        usleep(10000);
    return 0;
}
