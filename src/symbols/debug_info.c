#include "pagesnoop/symbols/debug_info.h"

#include "pagesnoop/base/alloc.h"

#define LARGEST_DWARF (8 * GIB)

DEFINE_ORDER(compare_ranges, struct unit_range, COMPARE(a->start, b->start))

// libdw's own search needs .debug_aranges, which clang does not write.
static void index_units(struct debug_info *info)
{
    Dwarf_Die unit;
    for (Dwarf_CU *next = NULL;
         !dwarf_get_units(info->dwarf, next, &next, NULL, NULL, &unit, NULL);) {
        Dwarf_Addr base, start, end;
        for (ptrdiff_t at = 0; (at = dwarf_ranges(&unit, at, &base, &start, &end)) > 0;)
            if (start > 1 && start < end) // linkers move discarded code to 0 or 1
                VECTOR_PUSH(&info->ranges, (struct unit_range){start, end, unit});
    }
    VECTOR_SORT(&info->ranges, compare_ranges);
}

static Dwarf *read_dwarf(struct elf_file *file, Elf **elf)
{
    if (!file || file->dwarf_size > LARGEST_DWARF)
        return NULL;
    *elf = elf_begin(file->fd, ELF_C_READ, NULL); // dwarf_begin would map the file
    Dwarf *dwarf = *elf ? dwarf_begin_elf(*elf, DWARF_C_READ, NULL) : NULL;
    if (elf_file_intact(file))
        return dwarf;
    dwarf_end(dwarf);
    return NULL;
}

struct debug_info *debug_info_create(struct binary *binary)
{
    struct elf_file *file = binary_line_file(binary);
    struct debug_info *info = xcalloc(1, sizeof(*info));
    info->dwarf = read_dwarf(file, &info->elf);
    if (!info->dwarf) {
        debug_info_destroy(info);
        return NULL;
    }
    info->shared = read_dwarf(binary->shared_debug, &info->shared_elf);
    info->lacks_shared = file->shared_link.size && !info->shared;
    // Left without one, libdw would open whatever path .gnu_debugaltlink names.
    dwarf_setalt(info->dwarf, info->shared ? info->shared : info->dwarf);
    if (info->shared)
        dwarf_setalt(info->shared, info->shared);
    index_units(info);
    return info;
}

void debug_info_destroy(struct debug_info *info)
{
    if (!info)
        return;
    VECTOR_FREE(&info->ranges);
    dwarf_end(info->dwarf);
    dwarf_end(info->shared);
    elf_end(info->elf);
    elf_end(info->shared_elf);
    free(info);
}

Dwarf_Die *debug_info_unit(const struct debug_info *info, uint64_t address)
{
    size_t count = VECTOR_SEARCH(&info->ranges, range, range->start <= address);
    struct unit_range *range = count ? &info->ranges.items[count - 1] : NULL;
    return range && address < range->end ? &range->unit : NULL;
}
