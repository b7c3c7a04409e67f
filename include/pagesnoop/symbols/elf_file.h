// The layout and bytes of one ELF file. It is read, never mapped, so that nothing done to the file
// meanwhile can crash us. "Address" means the file's own virtual addresses, before loading.
#pragma once

#include "pagesnoop/base/vector.h"

#include <elf.h>
#include <sys/stat.h>

struct elf_segment {
    uint64_t address, offset;
    uint64_t file_size, memory_size;
    bool executable;
};

// A size of 0 means that the file has no such part.
struct elf_part {
    uint64_t address, offset, size;
};

struct elf_symbol_parts {
    struct elf_part entries, strings;
};

enum {
    LONGEST_BUILD_ID = 64,
    LONGEST_DEBUG_SECTION_NAME = 32,
    NATIVE_ELF_DATA = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? ELFDATA2LSB : ELFDATA2MSB,
};

// ELF's own numbers, of which older headers lack the last.
enum compression {
    COMPRESSION_NONE,
    COMPRESSION_ZLIB,
    COMPRESSION_ZSTD
};

struct debug_section {
    char name[LONGEST_DEBUG_SECTION_NAME]; // starts with ".debug_"
    struct elf_part stored;                // without the header of its compression
    enum compression compression;
    uint64_t size; // once inflated; never 0
};

struct elf_file {
    int fd;
    struct stat status; // when it was opened
    bool changed;
    unsigned pointer_size;
    unsigned machine;
    char build_id[2 * LONGEST_BUILD_ID + 1]; // in hex; "" if there is none
    struct elf_part build_id_note;
    char debug_link[256]; // the base name of its separate debug file, or ""
    uint32_t debug_link_checksum;
    struct elf_part shared_link; // .gnu_debugaltlink
    VECTOR(struct elf_segment) segments;
    struct elf_symbol_parts symtab, dynsym;
    struct elf_part eh_frame, eh_frame_hdr;
    struct elf_part packed_symbols; // .gnu_debugdata
    struct elf_part go_table;       // .gopclntab
    uint64_t text_address, entry;
    bool has_lines;
    bool is_from_gold; // that linker drops the symbols of the static functions that it folds
    VECTOR(struct debug_section) debug_sections; // those that we read
    uint64_t dwarf_size;                         // of all of them, once inflated
};

#define AUTO_ELF_FILE __attribute__((cleanup(elf_file_cleanup)))

// Takes the descriptor, which may be -1. NULL unless it is a program or library in this machine's
// byte order.
struct elf_file *elf_file_create(int fd);
// The same for a file that need hold nothing to load.
struct elf_file *elf_file_create_for_debugging(int fd);
void elf_file_destroy(struct elf_file *file);

static inline void elf_file_cleanup(struct elf_file **file)
{
    elf_file_destroy(*file);
}

// Whether it still holds what it held when opened. Ask after reading, before trusting the result.
bool elf_file_intact(struct elf_file *file);
// Both return the number of bytes read.
size_t elf_file_read(const struct elf_file *file, uint64_t offset, void *bytes, size_t size);
size_t elf_file_read_address(const struct elf_file *file, uint64_t address, void *bytes,
                             size_t size);

// The address of the instruction at `offset`, if an executable segment holds it.
bool elf_file_code_address(const struct elf_file *file, uint64_t offset, uint64_t *address);
