// Source lines from DWARF.
#pragma once

#include "pagesnoop/symbols/elf_file.h"
#include <stdint.h>

struct debug_info;

#define AUTO_SOURCE_LINE AUTO(source_line_deinit)

// `line` and `file` are NULL if the line is not known.
struct source_line {
    char *line;     // table.c:88
    char *file;     // its path, as the compiler saw it
    char *inlined;  // as in struct site; may be NULL
    char *function; // only for folded code: the name that struct folding has
};

// `caller` is as for folding_find.
struct source_line line_table_find(struct debug_info *info, uint64_t address, uint64_t caller);
// Unknown without a path or a positive number.
struct source_line source_line_of(const char *path, int number);
void source_line_deinit(struct source_line *line);
