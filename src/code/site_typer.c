#include "code/site_typer.h"

#include "pagesnoop/types/type_finder.h"

#include <string.h>

enum {
    LONGEST_LAYOUT = 16000, // bytes: what a recording holds of a string
    DEEPEST_MEMBER = 8,
};

struct site_typer {
    struct publisher *publisher;
    struct binary *binary;
    struct type_finder *finder;
    struct map by_description; // hashes of a type's name, and of its size and members, to its id
    struct map by_layout;      // spares laying out a struct again
    struct typed_access last;
};

struct site_typer *site_typer_create(struct publisher *publisher, struct binary *binary,
                                     struct debug_info *info)
{
    struct site_typer typer = {publisher, binary, .finder = type_finder_create(binary, info)};
    return xmemdup(&typer, sizeof(typer));
}

void site_typer_destroy(struct site_typer *typer)
{
    if (!typer)
        return;
    typed_access_deinit(&typer->last);
    type_finder_destroy(typer->finder);
    map_deinit(&typer->by_description);
    map_deinit(&typer->by_layout);
    free(typer);
}

// Opens as many levels of nested structs as there is room for.
static void describe_members(struct type_finder *finder, struct type *type, struct buffer *text)
{
    for (unsigned depth = DEEPEST_MEMBER;; depth /= 2) {
        AUTO(layout_deinit) layout members = type_finder_layout(finder, type, depth);
        layout_encode(&members, text);
        if (text->size <= LONGEST_LAYOUT)
            return;
        text->size = 0;
        if (!depth)
            return;
    }
}

static uint64_t publish_type(struct site_typer *typer, const struct typed_access *access)
{
    union map_value *laid_out = map_slot(&typer->by_layout, (uintptr_t)access->layout, 0);
    if (access->layout && laid_out->number)
        return laid_out->number;
    AUTO_BUFFER struct buffer members = {0};
    if (access->layout)
        describe_members(typer->finder, access->layout, &members);
    struct data_type type = {0, access->type, access->alias, access->type_size,
                             buffer_text(&members)};
    union map_value *known =
        map_slot(&typer->by_description, hash_bytes(type.name, strlen(type.name)),
                 hash_bytes(type.members, members.size) + type.size);
    if (!known->number) {
        publish_fact(typer->publisher, FACT_DATA_TYPE, &type);
        known->number = type.id;
    }
    return laid_out->number = known->number;
}

static uint64_t caller_address(const struct binary *binary, const struct site *site)
{
    uint64_t address;
    return site->caller && elf_file_code_address(binary->file, site->caller, &address) ? address
                                                                                       : 0;
}

void site_typer_fill(struct site_typer *typer, struct site *site)
{
    uint64_t address;
    struct typed_access *access = &typer->last;
    typed_access_deinit(access);
    *access = elf_file_code_address(typer->binary->file, site->offset, &address)
                  ? type_finder_find(typer->finder, address, caller_address(typer->binary, site))
                  : (struct typed_access){.untyped = UNTYPED_NO_DEBUG_INFO};
    site->untyped = access->untyped;
    site->type = access->untyped ? 0 : publish_type(typer, access);
    site->field = access->field;
    site->field_offset = access->offset;
    site->field_size = access->size;
}

struct source_line site_find_line(struct site *site, struct binary *binary, struct debug_info *info)
{
    uint64_t address;
    struct source_line line = {0};
    if (elf_file_code_address(binary->file, site->offset, &address))
        line = binary_line(binary, info, address, caller_address(binary, site));
    site->line = line.line;
    site->file = line.file;
    site->inlined = line.inlined;
    site->name = line.function;
    return line;
}
