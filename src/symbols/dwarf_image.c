#include "pagesnoop/symbols/dwarf_image.h"

#include "pagesnoop/base/alloc.h"
#include "pagesnoop/base/file.h"

#include <libdeflate.h>
#include <string.h>
#include <sys/mman.h>
#include <zstd.h>

#define LARGEST_DWARF (8 * GIB)
#define HUGE_PAGE (2 * MIB)

static bool inflate_into(uint8_t *plain, const uint8_t *packed, const struct debug_section *section)
{
    if (section->compression == COMPRESSION_ZSTD)
        return ZSTD_decompress(plain, section->size, packed, section->stored.size) == section->size;
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    if (!inflater)
        alloc_fail();
    enum libdeflate_result result = libdeflate_zlib_decompress(
        inflater, packed, section->stored.size, plain, section->size, NULL);
    libdeflate_free_decompressor(inflater);
    return result == LIBDEFLATE_SUCCESS;
}

static bool read_section(struct elf_file *file, const struct debug_section *section, uint8_t *plain)
{
    struct elf_part stored = section->stored;
    AUTO_FREE uint8_t *packed = section->compression ? xmalloc(stored.size) : NULL;
    return elf_file_read(file, stored.offset, packed ?: plain, stored.size) == stored.size &&
           (!packed || inflate_into(plain, packed, section)) && elf_file_intact(file);
}

static Elf64_Shdr *section_headers(const struct dwarf_image *image)
{
    return (Elf64_Shdr *)(image->bytes + sizeof(Elf64_Ehdr));
}

// The first header is empty by rule, and the second is that of the names.
enum {
    NAMES = 1,
    FIRST_COPIED
};

static uint8_t *contents_of(const struct dwarf_image *image, size_t index)
{
    return image->bytes + section_headers(image)[FIRST_COPIED + index].sh_offset;
}

static bool fill(struct dwarf_image *image, bool locations)
{
    for (size_t i = 0; i < image->section_count; i++) {
        const struct debug_section *section = &image->sections[i];
        uint8_t *plain = contents_of(image, i);
        if (starts_with(section->name, ".debug_loc") != locations)
            continue;
        if (!read_section(image->file, section, plain)) {
            memset(plain, 0, section->size);
            return false;
        }
        // libdw reads past the end of a string section that lacks its last 0.
        if (strstr(section->name, "_str") && !strstr(section->name, "_offsets"))
            plain[section->size - 1] = '\0';
    }
    return true;
}

static void lay_out(struct dwarf_image *image, unsigned machine, uint64_t contents_size)
{
    size_t count = FIRST_COPIED + image->section_count;
    size_t names = sizeof(Elf64_Ehdr) + count * sizeof(Elf64_Shdr);
    size_t end = names + count * LONGEST_DEBUG_SECTION_NAME;
    image->bytes = xcalloc(1, end + contents_size + count * (SECTION_SLACK + sizeof(uint64_t)));
    // Filling it would otherwise spend much of its time in page faults.
    if (contents_size > 2 * HUGE_PAGE)
        madvise(image->bytes + -(uintptr_t)image->bytes % HUGE_PAGE,
                align_down(contents_size - HUGE_PAGE, HUGE_PAGE), MADV_HUGEPAGE);
    *(Elf64_Ehdr *)image->bytes = (Elf64_Ehdr){
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, NATIVE_ELF_DATA, EV_CURRENT},
        .e_type = ET_DYN,
        .e_machine = (Elf64_Half)machine,
        .e_version = EV_CURRENT,
        .e_shoff = sizeof(Elf64_Ehdr),
        .e_ehsize = sizeof(Elf64_Ehdr),
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = (Elf64_Half)count,
        .e_shstrndx = NAMES};
    Elf64_Shdr *headers = section_headers(image);
    headers[NAMES] =
        (Elf64_Shdr){.sh_type = SHT_STRTAB, .sh_offset = names, .sh_size = end - names};
    for (size_t i = FIRST_COPIED; i < count; i++) {
        const struct debug_section *section = &image->sections[i - FIRST_COPIED];
        headers[i] = (Elf64_Shdr){.sh_name = (Elf64_Word)(i * LONGEST_DEBUG_SECTION_NAME),
                                  .sh_type = SHT_PROGBITS,
                                  .sh_offset = end,
                                  .sh_size = section->size};
        memcpy(image->bytes + names + headers[i].sh_name, section->name, sizeof(section->name));
        end += align_up(section->size, sizeof(uint64_t)) + SECTION_SLACK;
    }
    image->size = end;
}

static struct dwarf_image *read_image(struct elf_file *file, const struct debug_section *sections,
                                      size_t count, uint64_t size)
{
    if (!size || size > LARGEST_DWARF)
        return NULL;
    struct dwarf_image *image = xcalloc(1, sizeof(*image));
    *image = (struct dwarf_image){.file = file, .sections = sections, .section_count = count};
    lay_out(image, file->machine, size);
    if (!fill(image, false))
        dwarf_image_destroy(TAKE(image));
    return image;
}

static struct dwarf_image *begin(struct dwarf_image *image)
{
    if (!image)
        return NULL;
    image->elf = elf_memory((char *)image->bytes, image->size);
    image->dwarf = image->elf ? dwarf_begin_elf(image->elf, DWARF_C_READ, NULL) : NULL;
    if (!image->dwarf)
        dwarf_image_destroy(TAKE(image));
    return image;
}

struct dwarf_image *dwarf_image_read(struct elf_file *file)
{
    return file ? read_image(file, file->debug_sections.items, file->debug_sections.count,
                             file->dwarf_size)
                : NULL;
}

struct dwarf_image *dwarf_image_create(struct elf_file *file)
{
    return begin(dwarf_image_read(file));
}

struct dwarf_image *dwarf_image_create_with(struct elf_file *file, const char *name,
                                            uint64_t largest)
{
    for (size_t i = 0; file && i < file->debug_sections.count; i++) {
        const struct debug_section *section = &file->debug_sections.items[i];
        if (!strcmp(section->name, name) && section->size <= largest)
            return begin(read_image(file, section, 1, section->size));
    }
    return NULL;
}

void dwarf_image_destroy(struct dwarf_image *image)
{
    if (!image)
        return;
    dwarf_end(image->dwarf);
    elf_end(image->elf);
    free(image->bytes);
    free(image);
}

void dwarf_image_add_locations(struct dwarf_image *image)
{
    fill(image, true);
}

struct cursor dwarf_image_section(const struct dwarf_image *image, const char *name)
{
    // In a .dwo, gcc puts the units of single types first, each in a section of the same name.
    for (size_t i = image->section_count; i--;)
        if (!strcmp(image->sections[i].name, name))
            return cursor_over(contents_of(image, i), image->sections[i].size);
    return (struct cursor){0};
}

int dwarf_image_write(unsigned machine, const struct image_section *sections, size_t count)
{
    AUTO_FREE struct debug_section *described = xcalloc(count, sizeof(*described));
    uint64_t size = 0;
    for (size_t i = 0; i < count; i++) {
        snprintf(described[i].name, sizeof(described[i].name), "%s", sections[i].name);
        size += described[i].size = sections[i].contents.left;
    }
    struct dwarf_image image = {.sections = described, .section_count = count};
    lay_out(&image, machine, size);
    AUTO_FREE uint8_t *bytes = image.bytes;
    for (size_t i = 0; i < count; i++)
        if (described[i].size)
            memcpy(contents_of(&image, i), sections[i].contents.next, described[i].size);
    AUTO_CLOSE int fd = memfd_create("dwarf", MFD_CLOEXEC);
    return fd >= 0 && file_write_all(fd, bytes, image.size) ? take_fd(&fd) : -1;
}
