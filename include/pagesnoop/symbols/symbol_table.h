// An ELF symbol table by address. It keeps 16 bytes a symbol and reads names when asked.
#pragma once

#include "pagesnoop/symbols/aliases.h"
#include "pagesnoop/symbols/eh_frame.h"
#include "pagesnoop/symbols/elf_file.h"

enum symbol_kind {
    SYMBOL_FUNCTION,
    SYMBOL_VARIABLE,
    SYMBOL_KIND_COUNT
};

struct symbol_table;

// From the file's full table, or else its dynamic one. The file must outlive the table.
struct symbol_table *symbol_table_create(struct elf_file *file, enum symbol_kind kind);
void symbol_table_destroy(struct symbol_table *table);

// In the order of their addresses. False past the last.
bool symbol_table_at(const struct symbol_table *table, size_t index, struct extent *symbol);
// The innermost symbol that covers the address.
bool symbol_table_find(const struct symbol_table *table, uint64_t address, struct extent *symbol);
// Looks for a name, mangled or not, in all of the table. Returns at how many addresses it is.
size_t symbol_table_seek(const struct symbol_table *table, const char *name, uint64_t *address);
// Those that start at `symbol` and have its size or none, sorted.
alias_list symbol_table_aliases(const struct symbol_table *table, struct extent symbol);
