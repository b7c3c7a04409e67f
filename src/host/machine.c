#include "pagesnoop/host/machine.h"

#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/base/file.h"

#include <unistd.h>

uint64_t machine_base_page_size(void)
{
    return (uint64_t)getpagesize();
}

static uint64_t read_pmd_size(void)
{
    int64_t size = 0;
    if (file_read_number(AT_FDCWD, "/sys/kernel/mm/transparent_hugepage/hpage_pmd_size", &size) &&
        is_power_of_two((uint64_t)size))
        return (uint64_t)size;
    // Without THP the file is absent; a page table is one page of 8-byte entries.
    uint64_t page = machine_base_page_size();
    return page / sizeof(uint64_t) * page;
}

uint64_t machine_pmd_size(void)
{
    static _Atomic uint64_t size;
    if (!size)
        size = read_pmd_size();
    return size;
}

uint64_t machine_cacheline_size(void)
{
    int64_t size = 0;
    file_read_number(AT_FDCWD, "/sys/devices/system/cpu/cpu0/cache/index0/coherency_line_size",
                     &size);
    return size > 0 && is_power_of_two((uint64_t)size) ? (uint64_t)size : 64;
}

struct error *machine_online_cpus(struct cpu_list *cpus)
{
    return cpu_list_read("/sys/devices/system/cpu/online", cpus);
}

struct error *machine_present_cpus(struct cpu_list *cpus)
{
    return cpu_list_read("/sys/devices/system/cpu/present", cpus);
}

bool machine_has_several_nodes(void)
{
    static _Atomic int answer; // 1 for no, 2 for yes
    if (!answer) {
        AUTO_FREE char *nodes = file_read(AT_FDCWD, "/sys/devices/system/node/has_memory", NULL);
        answer = nodes && strpbrk(nodes, ",-") ? 2 : 1;
    }
    return answer == 2;
}
