#include "code/image.h"

#include "pagesnoop/host/target_files.h"

#include <sys/mman.h>

enum {
    // madvise and mprotect can cut .bss into several ranges.
    MOST_BSS_PIECES = 16,
};

// The way down from a range of data to the mapping of its file.
struct descent {
    const struct mapping_range *mapped;
    bool crossed_hole;
    // Part of the image was mapped anew. The program may have moved it to huge pages, or the
    // library was unloaded, which no record announces, and its addresses were reused.
    bool remapped;
};

static bool descend(struct address_space *space, const struct mapping_range *range,
                    struct descent *descent)
{
    *descent = (struct descent){0};
    const struct mapping_range *piece = range;
    for (unsigned count = 0; piece && !piece->mapping->shared && count < MOST_BSS_PIECES; count++) {
        if (mapping_is_named_file(piece->mapping)) {
            descent->mapped = piece;
            return true;
        }
        descent->remapped |= piece->replaced != range->replaced;
        const struct mapping_range *below = address_space_find(space, piece->start - 1);
        if (!below && !descent->crossed_hole) {
            below = address_space_find_before(space, piece->start);
            descent->crossed_hole = true;
        }
        piece = below;
    }
    return false;
}

// Whether every segment would then lie in a mapping of its own part of the file. That tells a
// loaded file from one mapped as data, and two segments apart where they share a page of the file.
static bool is_loaded_at(struct address_space *space, const struct elf_file *file,
                         uint64_t load_bias, struct descent *descent)
{
    VECTOR_FOR_EACH(segment, &file->segments) {
        if (!segment->file_size)
            continue;
        uint64_t address = load_bias + segment->address;
        const struct mapping_range *range = address_space_find(space, address);
        if (!range || (segment->executable && !(range->protection & PROT_EXEC)))
            return false;
        if (!mapping_is_named_file(range->mapping))
            descent->remapped = true;
        else if (range->mapping->inode != descent->mapped->mapping->inode ||
                 address + range->mapping->bias != segment->offset)
            return false;
    }
    return true;
}

static bool overlaps(const struct mapping_range *range, struct extent extent)
{
    return range->end > extent.start && range->start < extent.start + extent.size;
}

struct code_image code_image_find(struct code_files *files, pid_t tid, struct address_space *space,
                                  const struct mapping_range *range)
{
    struct descent found;
    struct code_file *file =
        descend(space, range, &found) ? code_files_open(files, tid, found.mapped) : NULL;
    if (!file)
        return (struct code_image){0};
    const struct elf_file *elf = file->binary->file;
    const struct elf_segment *first = elf->segments.items, *last = first + elf->segments.count - 1;
    found.remapped |= found.crossed_hole && last->file_size;
    VECTOR_FOR_EACH(segment, &elf->segments) {
        uint64_t load_bias = segment->offset - found.mapped->mapping->bias - segment->address;
        struct extent extent = {load_bias + first->address,
                                last->address + last->memory_size - first->address};
        struct descent descent = found;
        if (overlaps(range, extent) && overlaps(descent.mapped, extent) &&
            is_loaded_at(space, elf, load_bias, &descent) &&
            (!descent.remapped || target_still_maps(tid, descent.mapped)))
            return (struct code_image){file, extent, load_bias};
    }
    return (struct code_image){0};
}
