#include "pagesnoop/symbols/line_table.h"

#include <elfutils/libdw.h>
#include <string.h>

#define LARGEST_DWARF (8 * GIB)

struct unit_range {
    uint64_t start, end;
    Dwarf_Die unit;
};

struct line_table {
    Elf *elf;
    Dwarf *dwarf;
    VECTOR(struct unit_range) ranges;
};

DEFINE_ORDER(compare_ranges, struct unit_range, COMPARE(a->start, b->start))

// libdw's own search needs .debug_aranges, which clang does not write.
static void index_units(struct line_table *table)
{
    Dwarf_Die unit;
    for (Dwarf_CU *next = NULL;
         !dwarf_get_units(table->dwarf, next, &next, NULL, NULL, &unit, NULL);) {
        Dwarf_Addr base, start, end;
        for (ptrdiff_t at = 0; (at = dwarf_ranges(&unit, at, &base, &start, &end)) > 0;)
            if (start > 1 && start < end) // linkers move discarded code to 0 or 1
                VECTOR_PUSH(&table->ranges, (struct unit_range){start, end, unit});
    }
    VECTOR_SORT(&table->ranges, compare_ranges);
}

struct line_table *line_table_create(struct elf_file *file)
{
    if (!file || file->dwarf_size > LARGEST_DWARF)
        return NULL;
    struct line_table *table = xcalloc(1, sizeof(*table));
    table->elf = elf_begin(file->fd, ELF_C_READ, NULL); // dwarf_begin would map the file
    table->dwarf = table->elf ? dwarf_begin_elf(table->elf, DWARF_C_READ, NULL) : NULL;
    if (!table->dwarf || !elf_file_intact(file)) {
        line_table_destroy(table);
        return NULL;
    }
    // Or libdw would open whatever path .gnu_debugaltlink names. Of what dwz moves there, a line
    // table uses only the directory, which we drop.
    dwarf_setalt(table->dwarf, table->dwarf);
    index_units(table);
    return table;
}

void line_table_destroy(struct line_table *table)
{
    if (!table)
        return;
    VECTOR_FREE(&table->ranges);
    dwarf_end(table->dwarf);
    elf_end(table->elf);
    free(table);
}

char *line_table_find(const struct line_table *table, uint64_t address)
{
    size_t low = VECTOR_SEARCH(&table->ranges, range, range->start <= address);
    if (!low || address >= table->ranges.items[low - 1].end)
        return NULL;
    Dwarf_Line *line = dwarf_getsrc_die(&table->ranges.items[low - 1].unit, address);
    const char *path = line ? dwarf_linesrc(line, NULL, NULL) : NULL;
    int number;
    if (!path || dwarf_lineno(line, &number) || number <= 0)
        return NULL;
    const char *slash = strrchr(path, '/');
    return xasprintf("%.255s:%d", slash ? slash + 1 : path, number);
}
