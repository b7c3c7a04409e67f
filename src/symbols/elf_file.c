#include "pagesnoop/symbols/elf_file.h"

#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/base/cursor.h"

#include <endian.h>
#include <gelf.h>

enum {
    MOST_SEGMENTS = 256,
    MOST_DEBUG_SECTIONS = 64,
    MOST_INFLATION = 1032, // deflate can do no more
    LONGEST_SECTION_NAMES = 4 << 20,
    LONGEST_NOTES = 2048,
};

size_t elf_file_read(const struct elf_file *file, uint64_t offset, void *bytes, size_t size)
{
    uint64_t file_size = (uint64_t)file->status.st_size;
    if (offset >= file_size)
        return 0;
    ssize_t got = pread(file->fd, bytes, min_u64(size, file_size - offset), (off_t)offset);
    return got < 0 ? 0 : (size_t)got;
}

size_t elf_file_read_address(const struct elf_file *file, uint64_t address, void *bytes,
                             size_t size)
{
    VECTOR_FOR_EACH(segment, &file->segments) {
        uint64_t within = address - segment->address;
        if (within < segment->file_size)
            return elf_file_read(file, segment->offset + within, bytes,
                                 min_u64(size, segment->file_size - within));
    }
    return 0;
}

bool elf_file_code_address(const struct elf_file *file, uint64_t offset, uint64_t *address)
{
    VECTOR_FOR_EACH(segment, &file->segments) {
        if (segment->executable && offset - segment->offset < segment->file_size) {
            *address = segment->address + (offset - segment->offset);
            return true;
        }
    }
    return false;
}

static bool read_build_id(const struct elf_file *file, struct elf_part notes, char *hex)
{
    uint8_t bytes[LONGEST_NOTES];
    size_t size = elf_file_read(file, notes.offset, bytes, min_u64(notes.size, sizeof(bytes)));
    struct cursor in = cursor_over(bytes, size);
    while (in.left) {
        uint32_t name_size = cursor_u32(&in);
        uint32_t id_size = cursor_u32(&in);
        uint32_t type = cursor_u32(&in);
        const uint8_t *name = cursor_take(&in, align_up(name_size, 4));
        const uint8_t *id = cursor_take(&in, id_size);
        if (in.failed)
            break;
        if (type == NT_GNU_BUILD_ID && name_size == 4 && !memcmp(name, ELF_NOTE_GNU, 4) &&
            id_size >= 2 && id_size <= LONGEST_BUILD_ID) {
            for (size_t i = 0; i < id_size; i++)
                snprintf(hex + 2 * i, 3, "%02x", id[i]);
            return true;
        }
        cursor_take(&in, align_up(id_size, 4) - id_size);
    }
    return false;
}

static void note_build_id(struct elf_file *file, struct elf_part notes)
{
    if (!file->build_id[0] && read_build_id(file, notes, file->build_id))
        file->build_id_note = notes;
}

bool elf_file_intact(struct elf_file *file)
{
    struct stat now;
    if (file->changed || fstat(file->fd, &now) || now.st_size != file->status.st_size) {
        file->changed = true;
    } else if (now.st_mtim.tv_sec != file->status.st_mtim.tv_sec ||
               now.st_mtim.tv_nsec != file->status.st_mtim.tv_nsec) {
        // Only the build id can show that it was merely touched.
        char build_id[sizeof(file->build_id)];
        file->changed = !read_build_id(file, file->build_id_note, build_id) ||
                        strcmp(build_id, file->build_id) != 0;
        if (!file->changed)
            file->status.st_mtim = now.st_mtim;
    }
    return !file->changed;
}

static void read_segments(struct elf_file *file, Elf *elf, const GElf_Ehdr *header)
{
    if (header->e_phnum > MOST_SEGMENTS)
        return;
    GElf_Phdr entry;
    for (int i = 0; i < header->e_phnum && gelf_getphdr(elf, i, &entry); i++) {
        struct elf_part part = {entry.p_vaddr, entry.p_offset, entry.p_filesz};
        if (entry.p_type == PT_LOAD)
            VECTOR_PUSH(&file->segments,
                        (struct elf_segment){entry.p_vaddr, entry.p_offset, entry.p_filesz,
                                             entry.p_memsz, entry.p_flags & PF_X});
        else if (entry.p_type == PT_GNU_EH_FRAME)
            file->eh_frame_hdr = part;
        else if (entry.p_type == PT_NOTE)
            note_build_id(file, part);
    }
}

static struct elf_part section_part(const struct elf_file *file, const GElf_Shdr *section)
{
    uint64_t file_size = (uint64_t)file->status.st_size;
    if (section->sh_type == SHT_NOBITS || section->sh_offset > file_size ||
        section->sh_size > file_size - section->sh_offset)
        return (struct elf_part){0};
    return (struct elf_part){section->sh_addr, section->sh_offset, section->sh_size};
}

static struct elf_symbol_parts symbol_parts(const struct elf_file *file, Elf *elf,
                                            const GElf_Shdr *section)
{
    GElf_Shdr strings;
    if (!gelf_getshdr(elf_getscn(elf, section->sh_link), &strings))
        return (struct elf_symbol_parts){0};
    return (struct elf_symbol_parts){section_part(file, section), section_part(file, &strings)};
}

static void skip_header(struct debug_section *debug, size_t size)
{
    debug->stored.offset += size;
    debug->stored.size -= min_u64(size, debug->stored.size);
}

static void read_compression(const struct elf_file *file, struct debug_section *debug)
{
    union {
        Elf32_Chdr narrow;
        Elf64_Chdr wide;
    } header = {.wide = {0}};
    bool is_narrow = file->pointer_size == 4;
    elf_file_read(file, debug->stored.offset, &header, sizeof(header));
    debug->compression =
        header.narrow.ch_type == COMPRESSION_ZSTD ? COMPRESSION_ZSTD : COMPRESSION_ZLIB;
    debug->size = is_narrow ? header.narrow.ch_size : header.wide.ch_size;
    skip_header(debug, is_narrow ? sizeof(header.narrow) : sizeof(header.wide));
}

// The older scheme, of .zdebug sections: "ZLIB", and then the size with its high byte first.
static void read_old_compression(const struct elf_file *file, struct debug_section *debug)
{
    elf_file_read(file, debug->stored.offset + strlen("ZLIB"), &debug->size, sizeof(debug->size));
    debug->compression = COMPRESSION_ZLIB;
    debug->size = be64toh(debug->size);
    skip_header(debug, strlen("ZLIB") + sizeof(debug->size));
}

static void add_debug_section(struct elf_file *file, const char *name, const GElf_Shdr *section)
{
    const char *kind = strchr(name, '_') + 1;
    struct debug_section debug = {.stored = section_part(file, section), .size = section->sh_size};
    snprintf(debug.name, sizeof(debug.name), ".debug_%s", kind);
    if (section->sh_flags & SHF_COMPRESSED)
        read_compression(file, &debug);
    else if (starts_with(name, ".zdebug_"))
        read_old_compression(file, &debug);
    bool is_unused = starts_with(kind, "mac") || strstr(kind, "pub") || !strcmp(kind, "names");
    if (is_unused || !debug.size || debug.size / MOST_INFLATION > debug.stored.size ||
        file->debug_sections.count == MOST_DEBUG_SECTIONS)
        return;
    VECTOR_PUSH(&file->debug_sections, debug);
    file->dwarf_size += min_u64(debug.size, 1024 * GIB);
    file->has_lines |= !strcmp(kind, "line");
}

static void read_named_section(struct elf_file *file, const char *name, const GElf_Shdr *section)
{
    struct elf_part part = section_part(file, section);
    if (!part.size)
        return;
    if (!strcmp(name, ".eh_frame")) {
        file->eh_frame = part;
    } else if (!strcmp(name, ".gnu_debuglink")) {
        elf_file_read(file, part.offset, file->debug_link,
                      min_u64(part.size, sizeof(file->debug_link) - 1));
        if (strchr(file->debug_link, '/'))
            file->debug_link[0] = '\0';
        elf_file_read(file, part.offset + part.size - sizeof(uint32_t), &file->debug_link_checksum,
                      sizeof(uint32_t));
    } else if (!strcmp(name, ".gnu_debugaltlink")) {
        file->shared_link = part;
    } else if (!strcmp(name, ".gnu_debugdata")) {
        file->packed_symbols = part;
    } else if (!strcmp(name, ".gopclntab") || !strcmp(name, ".data.rel.ro.gopclntab")) {
        file->go_table = part;
    } else if (!strcmp(name, ".note.gnu.gold-version")) {
        file->is_from_gold = true;
    } else if (!strcmp(name, ".text")) {
        file->text_address = part.address;
    } else if (starts_with(name, ".debug_") || starts_with(name, ".zdebug_")) {
        add_debug_section(file, name, section);
    }
}

static void read_sections(struct elf_file *file, Elf *elf)
{
    size_t names;
    GElf_Shdr section;
    if (elf_getshdrstrndx(elf, &names) || !gelf_getshdr(elf_getscn(elf, names), &section) ||
        section.sh_size > LONGEST_SECTION_NAMES || (section.sh_flags & SHF_COMPRESSED))
        return;
    for (Elf_Scn *next = NULL; (next = elf_nextscn(elf, next)) && gelf_getshdr(next, &section);) {
        const char *name = elf_strptr(elf, names, section.sh_name);
        if (section.sh_type == SHT_SYMTAB)
            file->symtab = symbol_parts(file, elf, &section);
        else if (section.sh_type == SHT_DYNSYM)
            file->dynsym = symbol_parts(file, elf, &section);
        else if (section.sh_type == SHT_NOTE)
            note_build_id(file, section_part(file, &section));
        if (name)
            read_named_section(file, name, &section);
    }
}

// libelf allocates for every section as it opens a file, and a sparse file can claim billions.
static bool header_is_plausible(struct elf_file *file)
{
    union {
        Elf32_Ehdr narrow;
        Elf64_Ehdr wide;
    } header;
    if (elf_file_read(file, 0, &header, sizeof(header)) != sizeof(header) ||
        memcmp(header.wide.e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    bool narrow = header.wide.e_ident[EI_CLASS] == ELFCLASS32;
    file->pointer_size = narrow ? 4 : 8;
    bool count_is_elsewhere = narrow ? header.narrow.e_shoff && !header.narrow.e_shnum
                                     : header.wide.e_shoff && !header.wide.e_shnum;
    return header.wide.e_ident[EI_DATA] == NATIVE_ELF_DATA && !count_is_elsewhere;
}

static bool read_layout(struct elf_file *file)
{
    if (fstat(file->fd, &file->status) || !header_is_plausible(file))
        return false;
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(file->fd, ELF_C_READ, NULL);
    GElf_Ehdr header;
    if (elf && gelf_getehdr(elf, &header)) {
        file->machine = header.e_machine;
        file->entry = header.e_entry;
        read_sections(file, elf);
        read_segments(file, elf, &header);
    }
    elf_end(elf);
    return elf_file_intact(file);
}

struct elf_file *elf_file_create_for_debugging(int fd)
{
    if (fd < 0)
        return NULL;
    AUTO_ELF_FILE struct elf_file *file = xcalloc(1, sizeof(*file));
    file->fd = fd;
    return read_layout(file) ? TAKE(file) : NULL;
}

struct elf_file *elf_file_create(int fd)
{
    AUTO_ELF_FILE struct elf_file *file = elf_file_create_for_debugging(fd);
    return file && file->segments.count ? TAKE(file) : NULL;
}

void elf_file_destroy(struct elf_file *file)
{
    if (!file)
        return;
    close(file->fd);
    VECTOR_FREE(&file->segments);
    VECTOR_FREE(&file->debug_sections);
    free(file);
}
