// Source lines from DWARF. It holds the file's debug sections in memory, and opens no other file.
#pragma once

#include "pagesnoop/symbols/elf_file.h"

struct line_table;

// NULL if `file` is NULL or its debug information cannot be read. The file must outlive the table.
struct line_table *line_table_create(struct elf_file *file);
void line_table_destroy(struct line_table *table);
#define AUTO_SOURCE_LINE AUTO(source_line_deinit)

// Both are NULL if the line is not known.
struct source_line {
    char *line; // table.c:88
    char *file; // its path, as the compiler saw it
};

struct source_line line_table_find(const struct line_table *table, uint64_t address);
void source_line_deinit(struct source_line *line);
