// A file's debug sections, copied and inflated into an ELF image in memory for libdw. By itself,
// libdw would inflate every section, with the slower zlib, and older ones cannot read zstd.
#pragma once

#include "pagesnoop/base/cursor.h"
#include "pagesnoop/symbols/elf_file.h"

#include <elfutils/libdw.h>

enum {
    SECTION_SLACK = 32 // zeros after each section
};

struct dwarf_image {
    Dwarf *dwarf;
    struct elf_file *file;
    const struct debug_section *sections;
    size_t section_count;
    Elf *elf;
    uint8_t *bytes;
    size_t size;
};

// NULL if the file is NULL, or has no DWARF that can be read. The file must outlive the image.
struct dwarf_image *dwarf_image_create(struct elf_file *file);
// The same without `dwarf`, for what libdw may not understand.
struct dwarf_image *dwarf_image_read(struct elf_file *file);
// With only the section of this name, if that is no larger.
struct dwarf_image *dwarf_image_create_with(struct elf_file *file, const char *name,
                                            uint64_t largest);
void dwarf_image_destroy(struct dwarf_image *image);
// The lists of variables' locations are large, and read as empty until this call.
void dwarf_image_add_locations(struct dwarf_image *image);

// Empty if there is no such section.
struct cursor dwarf_image_section(const struct dwarf_image *image, const char *name);

struct image_section {
    const char *name;
    struct cursor contents;
};

// A descriptor of an ELF file that holds just these sections, or -1.
int dwarf_image_write(unsigned machine, const struct image_section *sections, size_t count);
