// Source lines from DWARF.
#pragma once

#include "pagesnoop/symbols/debug_info.h"
#include "pagesnoop/symbols/elf_file.h"

#define AUTO_SOURCE_LINE AUTO(source_line_deinit)

// Both are NULL if the line is not known.
struct source_line {
    char *line; // table.c:88
    char *file; // its path, as the compiler saw it
};

struct source_line line_table_find(const struct debug_info *info, uint64_t address);
void source_line_deinit(struct source_line *line);
