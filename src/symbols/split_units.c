// libdw joins a skeleton only with a file that it opens by the skeleton's own word, and older ones
// read no packages. So we find the unit, copy it into a file of our own, and point libdw at that.
#include "symbols/split_units.h"

#include "pagesnoop/base/buffer.h"

#include <dwarf.h>

#define LARGEST_UNITS (2 * GIB) // all together

enum {
    MOST_UNITS = 16 << 10, // each keeps a mapping
    INDEX_VERSION_GNU = 2,
    MOST_COLUMNS = 16,
    OFFSETS_HEADER_SIZE = 8,
};

enum part {
    INFO,
    ABBREVIATIONS,
    LINES,
    LOCATIONS,
    LOCATION_LISTS,
    RANGE_LISTS,
    STRING_OFFSETS,
    STRINGS,
    PART_COUNT
};

// With its number in a package's index: in GNU's, and in that of DWARF 5.
static const struct {
    const char *name;
    uint32_t gnu_column, column;
} parts[PART_COUNT] = {
    [INFO] = {".debug_info.dwo", 1, 1},
    [ABBREVIATIONS] = {".debug_abbrev.dwo", 3, 3},
    [LINES] = {".debug_line.dwo", 4, 4},
    [LOCATIONS] = {".debug_loc.dwo", 5, 0},
    [LOCATION_LISTS] = {".debug_loclists.dwo", 0, 5},
    [RANGE_LISTS] = {".debug_rnglists.dwo", 0, 8},
    [STRING_OFFSETS] = {".debug_str_offsets.dwo", 6, 6},
    [STRINGS] = {".debug_str.dwo", 0, 0},
};

struct request {
    struct debug_info *info;
    Dwarf_CU *skeleton;
    Dwarf_Half version;
    uint64_t id;
    char *name; // within the image's strings
};

static struct cursor slice(struct cursor in, uint64_t offset, uint64_t size)
{
    cursor_take(&in, offset);
    return cursor_slice(&in, size);
}

static uint32_t word_at(struct cursor table, uint64_t index)
{
    cursor_take(&table, index * sizeof(uint32_t));
    return cursor_u32(&table);
}

// Narrows the sections of a package down to one unit's parts.
static bool select_unit(struct cursor index, uint64_t id, struct image_section *sections)
{
    bool is_gnu = cursor_u32(&index) == INDEX_VERSION_GNU;
    uint64_t columns = cursor_u32(&index), units = cursor_u32(&index), slots = cursor_u32(&index);
    struct cursor ids = cursor_slice(&index, slots * sizeof(id));
    struct cursor rows = cursor_slice(&index, slots * sizeof(uint32_t));
    uint64_t row = 0;
    for (uint64_t slot = 0; !row && ids.left; slot++)
        row = cursor_u64(&ids) == id ? word_at(rows, slot) : 0;
    if (!row || row > units || columns > MOST_COLUMNS)
        return false;
    for (size_t part = 0; part < STRINGS; part++) {
        uint32_t wanted = is_gnu ? parts[part].gnu_column : parts[part].column;
        struct cursor whole = sections[part].contents;
        sections[part].contents = (struct cursor){0};
        for (uint64_t column = 0; wanted && column < columns; column++)
            if (word_at(index, column) == wanted)
                sections[part].contents = slice(whole, word_at(index, row * columns + column),
                                                word_at(index, (units + row) * columns + column));
    }
    return true;
}

// A package's units share its strings, which are too many to copy for each.
static void select_strings(const struct request *request, struct image_section *sections,
                           struct buffer *offsets, struct buffer *strings)
{
    struct cursor in = sections[STRING_OFFSETS].contents;
    if (request->version >= 5 && in.left >= OFFSETS_HEADER_SIZE)
        buffer_append(offsets, cursor_take(&in, OFFSETS_HEADER_SIZE), OFFSETS_HEADER_SIZE);
    while (in.left && strings->size < GIB) {
        struct cursor all = sections[STRINGS].contents;
        cursor_take(&all, cursor_u32(&in));
        const char *text = cursor_string(&all);
        buffer_append(offsets, &(uint32_t){strings->size}, sizeof(uint32_t));
        buffer_append(strings, text, strlen(text) + 1);
    }
    sections[STRING_OFFSETS].contents = cursor_over(offsets->bytes, offsets->size);
    sections[STRINGS].contents = cursor_over(strings->bytes, strings->size);
}

static bool holds_unit(const struct request *request, const struct dwarf_image *image)
{
    uint64_t id = 0;
    for (Dwarf_CU *unit = NULL; id != request->id;)
        if (dwarf_get_units(image->dwarf, unit, &unit, NULL, NULL, NULL, NULL) ||
            dwarf_cu_info(unit, NULL, NULL, NULL, NULL, &id, NULL, NULL))
            return false;
    return true;
}

// Returns a descriptor, or -1 if the image lacks the unit.
static int copy_unit(const struct request *request, const struct dwarf_image *image)
{
    struct image_section sections[PART_COUNT];
    for (size_t i = 0; i < PART_COUNT; i++)
        sections[i] =
            (struct image_section){parts[i].name, dwarf_image_section(image, parts[i].name)};
    struct cursor index = dwarf_image_section(image, ".debug_cu_index");
    AUTO_BUFFER struct buffer offsets = {0};
    AUTO_BUFFER struct buffer strings = {0};
    if (!(index.left ? select_unit(index, request->id, sections) : holds_unit(request, image)))
        return -1;
    if (index.left)
        select_strings(request, sections, &offsets, &strings);
    struct debug_info *info = request->info;
    for (size_t i = 0; i < PART_COUNT; i++)
        info->split_size += sections[i].contents.left;
    return info->split_size > LARGEST_UNITS
               ? -1
               : dwarf_image_write(info->binary->file->machine, sections, PART_COUNT);
}

static struct dwarf_image *with_locations(struct dwarf_image *image)
{
    if (image)
        dwarf_image_add_locations(image);
    return image;
}

static int copy_from_file(const struct request *request, const char *directory, const char *name)
{
    const struct binary *binary = request->info->binary;
    AUTO_FREE char *path = xasprintf("%s/%s", *name == '/' ? "" : directory, name);
    AUTO_ELF_FILE struct elf_file *file = elf_file_create_for_debugging(binary->open_unit(path));
    struct dwarf_image *image = with_locations(dwarf_image_create(file));
    int fd = image ? copy_unit(request, image) : -1;
    dwarf_image_destroy(image);
    return fd;
}

static int find_unit(const struct request *request, Dwarf_Die *skeleton)
{
    struct debug_info *info = request->info;
    if (!info->split_units.count)
        info->package = with_locations(dwarf_image_read(info->binary->package));
    int fd = info->package ? copy_unit(request, info->package) : -1;
    if (fd >= 0 || !info->binary->open_unit)
        return fd;
    Dwarf_Attribute attribute;
    const char *built_in = dwarf_formstring(dwarf_attr(skeleton, DW_AT_comp_dir, &attribute));
    const char *slash = strrchr(request->name, '/');
    fd = built_in && *built_in == '/' ? copy_from_file(request, built_in, request->name) : -1;
    VECTOR_FOR_EACH(directory, &info->binary->directories) {
        if (fd < 0)
            fd = copy_from_file(request, *directory, request->name);
        if (fd < 0 && slash)
            fd = copy_from_file(request, *directory, slash + 1);
    }
    return fd;
}

static bool join(const struct request *request, int fd, Dwarf_Die *unit)
{
    char kept[SECTION_SLACK];
    memcpy(kept, request->name, sizeof(kept));
    snprintf(request->name, sizeof(kept), "/proc/self/fd/%d", fd);
    bool is_joined = !dwarf_cu_info(request->skeleton, NULL, NULL, NULL, unit, NULL, NULL, NULL);
    memcpy(request->name, kept, sizeof(kept));
    return is_joined && unit->addr;
}

bool split_unit_open(struct debug_info *info, Dwarf_Die *skeleton, Dwarf_Die *unit)
{
    Dwarf_Attribute attribute;
    const char *name =
        dwarf_formstring(dwarf_attr(skeleton, DW_AT_dwo_name, &attribute)
                             ?: dwarf_attr(skeleton, DW_AT_GNU_dwo_name, &attribute));
    struct cursor strings = dwarf_image_section(info->image, ".debug_str");
    struct request request = {info, skeleton->cu, .name = (char *)name};
    if (!name || (uintptr_t)name - (uintptr_t)strings.next >= strings.left ||
        info->split_units.count >= MOST_UNITS ||
        dwarf_cu_info(skeleton->cu, &request.version, NULL, NULL, NULL, &request.id, NULL, NULL))
        return false;
    AUTO_CLOSE int fd = find_unit(&request, skeleton);
    return fd >= 0 && join(&request, fd, unit);
}
