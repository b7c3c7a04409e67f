// The functions that Fedora and its relatives keep in stripped files: .gnu_debugdata is a small ELF
// file, compressed with xz.
#pragma once

#include "pagesnoop/symbols/elf_file.h"

// NULL if there is none, or it cannot be read.
struct elf_file *packed_symbols_unpack(const struct elf_file *file);
