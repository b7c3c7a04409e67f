// A file's debug sections, copied and inflated into an ELF image in memory for libdw. By itself,
// libdw would inflate every section, with the slower zlib, and older ones cannot read zstd.
#pragma once

#include "pagesnoop/symbols/elf_file.h"

#include <elfutils/libdw.h>

struct dwarf_image {
    Dwarf *dwarf;
    struct elf_file *file;
    Elf *elf;
    uint8_t *bytes;
};

// NULL if the file is NULL, or has no DWARF that can be read. The file must outlive the image.
struct dwarf_image *dwarf_image_create(struct elf_file *file);
void dwarf_image_destroy(struct dwarf_image *image);
// The lists of variables' locations are large, and read as empty until this call.
void dwarf_image_add_locations(struct dwarf_image *image);
