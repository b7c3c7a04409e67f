#include "pagesnoop/symbols/binary.h"

#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/symbols/demangle.h"
#include "symbols/packed_symbols.h"

#include <inttypes.h>
#include <string.h>

#define LARGEST_FRAMES (64 * MIB)
#define MOST_SEARCHED MIB
#define LONGEST_STARTUP 80

struct binary *binary_create(int fd)
{
    struct elf_file *file = elf_file_create(fd);
    if (!file)
        return NULL;
    struct binary *binary = xcalloc(1, sizeof(*binary));
    binary->file = file;
    return binary;
}

void binary_destroy(struct binary *binary)
{
    if (!binary)
        return;
    for (size_t kind = 0; kind < SYMBOL_KIND_COUNT; kind++)
        symbol_table_destroy(binary->tables[kind]);
    VECTOR_FREE(&binary->frames);
    call_frames_destroy(binary->rules);
    call_frames_destroy(binary->debug_rules);
    symbol_table_destroy(binary->unpacked_functions);
    elf_file_destroy(binary->unpacked);
    go_table_destroy(binary->go);
    elf_file_destroy(binary->debug);
    elf_file_destroy(binary->shared_debug);
    elf_file_destroy(binary->package);
    VECTOR_FREE_ALL(&binary->directories);
    elf_file_destroy(binary->file);
    free(binary);
}

struct elf_file *binary_line_file(const struct binary *binary)
{
    if (binary->file->has_lines)
        return binary->file;
    return binary->debug && binary->debug->has_lines ? binary->debug : NULL;
}

const struct symbol_table *binary_symbols(struct binary *binary, enum symbol_kind kind)
{
    if (!binary->tables[kind]) {
        bool from_debug = binary->debug && binary->debug->symtab.entries.size;
        binary->tables[kind] = symbol_table_create(from_debug ? binary->debug : binary->file, kind);
    }
    return binary->tables[kind];
}

static bool mentions_fortran(const struct elf_file *file, struct elf_part names)
{
    AUTO_FREE char *text = xmalloc(min_u64(names.size, MOST_SEARCHED));
    size_t size = elf_file_read(file, names.offset, text, min_u64(names.size, MOST_SEARCHED));
    return memmem(text, size, "gfortran", strlen("gfortran")) ||
           memmem(text, size, "_MOD_", strlen("_MOD_"));
}

bool binary_is_fortran(struct binary *binary)
{
    const struct elf_file *file = binary->file, *full = binary->debug ?: file;
    return mentions_fortran(file, file->dynsym.strings) ||
           mentions_fortran(full, full->symtab.strings);
}

static void read_frames(struct binary *binary)
{
    const struct elf_file *file = binary->file;
    struct elf_part part = file->eh_frame;
    binary->has_read_frames = true;
    if (!part.size && file->eh_frame_hdr.size) { // the section headers have been stripped too
        uint8_t header[12];
        size_t got = elf_file_read(file, file->eh_frame_hdr.offset, header, sizeof(header));
        part.address = eh_frame_start(header, got, file->eh_frame_hdr.address);
        part.size = part.address ? (uint64_t)file->status.st_size : 0;
    }
    size_t size = min_u64(part.size, LARGEST_FRAMES);
    AUTO_FREE uint8_t *bytes = xmalloc(size);
    size = elf_file_read_address(file, part.address, bytes, size);
    eh_frame_list(bytes, size, part.address, file->pointer_size, &binary->frames);
}

bool binary_find_frame(struct binary *binary, uint64_t address, struct extent *found)
{
    if (!binary->has_read_frames)
        read_frames(binary);
    size_t count = VECTOR_SEARCH(&binary->frames, frame, frame->start <= address);
    *found = count ? binary->frames.items[count - 1] : (struct extent){0};
    return address - found->start < found->size && elf_file_intact(binary->file);
}

static void read_extras(struct binary *binary)
{
    if (binary->has_read_extras)
        return;
    binary->has_read_extras = true;
    binary->go = go_table_create(binary->file);
    binary->unpacked = packed_symbols_unpack(binary->file);
    if (binary->unpacked)
        binary->unpacked_functions = symbol_table_create(binary->unpacked, SYMBOL_FUNCTION);
}

static struct call_frames *debug_rules(struct binary *binary)
{
    if (!binary->has_read_debug_rules)
        binary->debug_rules = call_frames_create_for_debugging(binary->file)
                                  ?: call_frames_create_for_debugging(binary->debug);
    binary->has_read_debug_rules = true;
    return binary->debug_rules;
}

// Assembly at the entry point often has no size of its own.
static bool is_startup(struct binary *binary, uint64_t address)
{
    struct extent function;
    return address - binary->file->entry < LONGEST_STARTUP &&
           (!binary_find(binary, SYMBOL_FUNCTION, address, &function) ||
            function.start == binary->file->entry);
}

struct frame_rule binary_frame_rule(struct binary *binary, uint64_t address)
{
    if (!binary->rules)
        binary->rules = call_frames_create(binary->file);
    struct frame_rule rule = call_frames_rule(binary->rules, address);
    if (rule.kind == RULE_NONE) {
        read_extras(binary);
        rule = go_table_rule(binary->go, address);
    }
    if (rule.kind == RULE_NONE)
        rule = call_frames_rule(debug_rules(binary), address);
    // The start of a dynamic loader, and musl's, has no rule that says so.
    if (rule.kind == RULE_NONE && is_startup(binary, address))
        rule.kind = RULE_OUTERMOST;
    return elf_file_intact(binary->file) ? rule : (struct frame_rule){.kind = RULE_UNUSABLE};
}

struct elf_file *binary_line_source(const struct binary *binary)
{
    return binary_line_file(binary) ?: binary->file->go_table.size ? binary->file : NULL;
}

struct source_line binary_line(struct binary *binary, struct debug_info *info, uint64_t address,
                               uint64_t caller)
{
    if (info)
        return line_table_find(info, address, caller);
    read_extras(binary);
    return go_table_line(binary->go, address);
}

bool binary_find(struct binary *binary, enum symbol_kind kind, uint64_t address,
                 struct extent *found)
{
    if (binary->file->changed)
        return false;
    if (symbol_table_find(binary_symbols(binary, kind), address, found))
        return true;
    if (kind != SYMBOL_FUNCTION)
        return false;
    read_extras(binary);
    return (binary->unpacked && symbol_table_find(binary->unpacked_functions, address, found)) ||
           binary_find_frame(binary, address, found) ||
           go_table_function(binary->go, address, found);
}

alias_list binary_functions(struct binary *binary, struct extent found)
{
    alias_list aliases = symbol_table_aliases(binary_symbols(binary, SYMBOL_FUNCTION), found);
    if (!aliases.count && binary->unpacked)
        aliases = symbol_table_aliases(binary->unpacked_functions, found);
    aliases_keep_functions(&aliases);
    return aliases;
}

bool binary_may_be_folded(struct binary *binary, struct extent found)
{
    AUTO_ALIASES alias_list functions = binary_functions(binary, found);
    return functions.count > 1 || (binary->file->is_from_gold && binary_line_file(binary));
}

char *binary_name(struct binary *binary, enum symbol_kind kind, struct extent found)
{
    if (kind == SYMBOL_VARIABLE) {
        AUTO_ALIASES alias_list aliases = symbol_table_aliases(binary_symbols(binary, kind), found);
        return aliases.count ? demangle(aliases.items[0].name) : NULL;
    }
    AUTO_ALIASES alias_list functions = binary_functions(binary, found);
    return aliases_name(&functions) ?: go_table_name(binary->go, found.start);
}

char *binary_offset_name(const char *path, uint64_t offset)
{
    const char *slash = strrchr(path, '/');
    return xasprintf("%s+0x%" PRIx64, slash ? slash + 1 : path, offset);
}
