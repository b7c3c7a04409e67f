// The table that Go's runtime keeps for its own stack traces, which survives stripping: functions,
// lines and frame sizes. It is read as Go 1.18 and later write it.
#pragma once

#include "pagesnoop/symbols/eh_frame.h"
#include "pagesnoop/symbols/elf_file.h"
#include "pagesnoop/symbols/frame_rule.h"
#include "pagesnoop/symbols/line_table.h"

struct go_table;

// NULL if the file has none. The other functions take NULL, and find nothing in it.
struct go_table *go_table_create(struct elf_file *file);
void go_table_destroy(struct go_table *table);

bool go_table_function(const struct go_table *table, uint64_t address, struct extent *found);
// Of the function around the address, or NULL. Free it.
char *go_table_name(const struct go_table *table, uint64_t address);
struct source_line go_table_line(const struct go_table *table, uint64_t address);
struct frame_rule go_table_rule(const struct go_table *table, uint64_t address);
