// One member of a cgroup: faults in COUNT pages of one size, at an address that depends on the
// size. Usage: tenant base|thp|hugetlb COUNT [CGROUP_PROCS_FILE COUNT]...
// Before each further count it moves itself to that cgroup.
#include "touching.h"

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    bool base = !strcmp(argv[1], "base");
    size_t step = base ? PAGE : BLOCK;
    for (int i = 2; i < argc; i += 2) {
        if (i > 2) {
            FILE *members = fopen(argv[i - 1], "w");
            check(members && fputs("0", members) >= 0 && !fclose(members), argv[i - 1]);
        }
        size_t size = strtoul(argv[i], NULL, 10) * step;
        char *memory =
            !strcmp(argv[1], "hugetlb")
                ? map_at(free_place(size), size, MAP_PRIVATE | MAP_HUGETLB, -1)
                : map_advised(free_place(size), size, base ? MADV_NOHUGEPAGE : MADV_HUGEPAGE);
        for (size_t offset = 0; offset < size; offset += step)
            touch(memory + offset, 1);
    }
    return 0;
}
