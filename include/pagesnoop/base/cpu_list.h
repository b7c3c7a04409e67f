// Sets of CPU or NUMA node numbers, written 0-3,8.
#pragma once

#include "pagesnoop/base/error.h"

enum {
    CPU_LIST_LIMIT = 8192
};

struct cpu_list {
    uint64_t bits[CPU_LIST_LIMIT / 64];
};

#define CPU_LIST_FOR_EACH(cpu, list) \
    for (int(cpu) = cpu_list_next(list, 0); (cpu) >= 0; (cpu) = cpu_list_next(list, (cpu) + 1))

// An empty text is an empty list. Failure is a usage error.
MUST_CHECK struct error *cpu_list_parse(const char *text, struct cpu_list *list);
// Reads a sysfs file such as /sys/devices/system/cpu/online.
MUST_CHECK struct error *cpu_list_read(const char *path, struct cpu_list *list);
char *cpu_list_format(const struct cpu_list *list);
void cpu_list_add(struct cpu_list *list, unsigned cpu);
bool cpu_list_has(const struct cpu_list *list, unsigned cpu);
unsigned cpu_list_count(const struct cpu_list *list);
// The first member that is at least `from`, or -1.
int cpu_list_next(const struct cpu_list *list, int from);
