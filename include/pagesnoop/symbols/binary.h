// A program or library with its separate debug file: which function or variable is where. Tables
// are loaded on first use. Once the file has been written to, nothing more is found in it.
#pragma once

#include "pagesnoop/symbols/call_frames.h"
#include "pagesnoop/symbols/go_table.h"
#include "pagesnoop/symbols/symbol_table.h"

struct binary {
    struct elf_file *file;
    struct elf_file *debug;        // or NULL
    struct elf_file *shared_debug; // what dwz moved out of the debug information, or NULL
    struct elf_file *package;      // the .dwp of its split units, or NULL
    // For .dwo files: where else than in their build directory to look, and how. That may be NULL.
    VECTOR(char *) directories;
    int (*open_unit)(const char *path);
    struct symbol_table *tables[SYMBOL_KIND_COUNT];
    bool has_read_frames;
    extent_list frames;
    struct call_frames *rules, *debug_rules;
    bool has_read_debug_rules;
    struct elf_file *unpacked; // the symbols of .gnu_debugdata, or NULL
    struct symbol_table *unpacked_functions;
    struct go_table *go;
    bool has_read_extras; // those three
};

// Takes the descriptor, which may be -1. NULL if it holds no ELF program or library.
struct binary *binary_create(int fd);
void binary_destroy(struct binary *binary);

// The file that has its line tables, or NULL.
struct elf_file *binary_line_file(const struct binary *binary);

// The function around the address, by the unwind tables alone.
bool binary_find_frame(struct binary *binary, uint64_t address, struct extent *found);
struct frame_rule binary_frame_rule(struct binary *binary, uint64_t address);

// The same, or the program itself where it has Go's table.
struct elf_file *binary_line_source(const struct binary *binary);
// `info` is the binary's, or NULL if it has no DWARF. `caller` is as for folding_find.
struct source_line binary_line(struct binary *binary, struct debug_info *info, uint64_t address,
                               uint64_t caller);

const struct symbol_table *binary_symbols(struct binary *binary, enum symbol_kind kind);
// Whether gfortran made some of it.
bool binary_is_fortran(struct binary *binary);

// Functions come from the symbol table, or else from what stripping has left.
bool binary_find(struct binary *binary, enum symbol_kind kind, uint64_t address,
                 struct extent *found);
// The name of what binary_find found, or NULL if it has none. Free it.
char *binary_name(struct binary *binary, enum symbol_kind kind, struct extent found);
// A symbol for each of the functions there.
alias_list binary_functions(struct binary *binary, struct extent found);
// Whether there are several, or the debug information may know of more.
bool binary_may_be_folded(struct binary *binary, struct extent found);
// What stands for the name of stripped code: "libz.so.1+0x3c40", with the offset in the file.
char *binary_offset_name(const char *path, uint64_t offset);
