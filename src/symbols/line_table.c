#include "pagesnoop/symbols/line_table.h"

#include "pagesnoop/base/buffer.h"

#include <dwarf.h>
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
    // table uses only the directory, without which files still differ by their own paths.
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

// Units in different directories reach one header by different paths.
static char *without_dots(const char *path)
{
    struct buffer clean = {0};
    for (const char *part = path; *part; part += strspn(part, "/")) {
        size_t length = strcspn(part, "/");
        const char *slash = clean.size ? memrchr(clean.bytes, '/', clean.size) : NULL;
        if (length == 2 && starts_with(part, ".."))
            clean.size = slash ? (size_t)(slash - (const char *)clean.bytes) : 0;
        else if (length > 1 || (length && *part != '.'))
            buffer_printf(&clean, "/%.*s", (int)length, part);
        part += length;
    }
    return buffer_text(&clean);
}

static char *full_path(Dwarf_Die *unit, const char *path)
{
    Dwarf_Attribute attribute;
    bool is_at_hand = dwarf_attr(unit, DW_AT_comp_dir, &attribute) &&
                      !dwarf_hasform(&attribute, DW_FORM_GNU_strp_alt) &&
                      !dwarf_hasform(&attribute, DW_FORM_strp_sup);
    const char *directory = is_at_hand && *path != '/' ? dwarf_formstring(&attribute) : NULL;
    AUTO_FREE char *joined =
        xasprintf("%.1024s/%.1024s", directory && *directory == '/' ? directory : "", path);
    return without_dots(joined);
}

struct source_line line_table_find(const struct line_table *table, uint64_t address)
{
    size_t low = VECTOR_SEARCH(&table->ranges, range, range->start <= address);
    if (!low || address >= table->ranges.items[low - 1].end)
        return (struct source_line){0};
    Dwarf_Die *unit = &table->ranges.items[low - 1].unit;
    Dwarf_Line *line = dwarf_getsrc_die(unit, address);
    const char *path = line ? dwarf_linesrc(line, NULL, NULL) : NULL;
    int number;
    if (!path || dwarf_lineno(line, &number) || number <= 0)
        return (struct source_line){0};
    const char *slash = strrchr(path, '/');
    return (struct source_line){xasprintf("%.255s:%d", slash ? slash + 1 : path, number),
                                full_path(unit, path)};
}

void source_line_deinit(struct source_line *line)
{
    free(line->line);
    free(line->file);
}
