// A program or library with its separate debug file: which function or variable is where. Tables
// are loaded on first use. Once the file has been written to, nothing more is found in it.
#pragma once

#include "pagesnoop/symbols/symbol_table.h"

struct binary {
    struct elf_file *file;
    struct elf_file *debug; // or NULL
    struct symbol_table *tables[SYMBOL_KIND_COUNT];
    bool has_read_frames;
    extent_list frames;
};

// Returns a descriptor for the file at an absolute path, or -1.
typedef int binary_opener(const char *path, void *context);

// Takes the descriptor, which may be -1. NULL if it holds no ELF program or library.
struct binary *binary_create(int fd);
void binary_destroy(struct binary *binary);

// Looks for the debug file of a stripped binary at `path`: by build id and by its debug link,
// beside it and below `debug_directory`. Only an equal build id is accepted. Call it before any
// search.
void binary_seek_debug_file(struct binary *binary, const char *path, const char *debug_directory,
                            binary_opener *open_path, void *context);
// The path below a debug directory, such as /usr/lib/debug, for this build id. Free it.
char *binary_debug_path(const char *debug_directory, const char *build_id);
// The file that has its line tables, or NULL.
struct elf_file *binary_line_file(const struct binary *binary);

// The function around the address, by the unwind tables alone.
bool binary_find_frame(struct binary *binary, uint64_t address, struct extent *found);
// Functions come from the symbol table, or else from the unwind tables.
bool binary_find(struct binary *binary, enum symbol_kind kind, uint64_t address,
                 struct extent *found);
// The name of what binary_find found, or NULL if it has none. Free it.
char *binary_name(struct binary *binary, enum symbol_kind kind, struct extent found);
// What stands for the name of stripped code: "libz.so.1+0x3c40", with the offset in the file.
char *binary_offset_name(const char *path, uint64_t offset);
