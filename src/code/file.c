#include "code/file.h"

#include "pagesnoop/host/debug_files.h"
#include "pagesnoop/host/target_files.h"
#include "pagesnoop/source/architecture.h"
#include "pagesnoop/symbols/debug_info.h"
#include "pagesnoop/symbols/debug_search.h"
#include "pagesnoop/symbols/line_table.h"

#include "code/site_typer.h"
#include <string.h>

// The debug information that is read for lines which a report could find too, and for those that
// would be lost.
#define LARGEST_CHEAP_DWARF (4 * MIB)
#define LARGEST_DWARF_WHILE_RECORDING (256 * MIB)

bool code_file_is(const struct code_file *file, const struct binary *binary)
{
    const struct stat *was = &file->status, *now = &binary->file->status;
    if (was->st_size != now->st_size || strcmp(file->build_id, binary->file->build_id) != 0)
        return false;
    return file->build_id[0] || (was->st_mtim.tv_sec == now->st_mtim.tv_sec &&
                                 was->st_mtim.tv_nsec == now->st_mtim.tv_nsec);
}

void code_file_open(struct code_file *file, struct binary *binary)
{
    file->binary = binary;
    file->status = binary->file->status;
}

void code_file_close(struct code_file *file)
{
    binary_destroy(TAKE(file->binary));
    file->sought_debug_file = file->owes_lines = false;
    map_deinit(&file->functions);
    map_free_all(&file->rules);
}

void code_file_destroy(struct code_file *file)
{
    code_file_close(file);
    code_object_deinit(&file->object);
    map_deinit(&file->folded);
    VECTOR_FREE(&file->arrays);
    free(file->path);
    free(file->build_id);
    free(file);
}

static int open_below(const char *path, void *root)
{
    return target_file_open(*(int *)root, path);
}

// Whether a later report will find these lines by the path and build id.
static bool lines_are_at_hand(const struct code_file *file, int own_root, bool debug_file_is_ours)
{
    AUTO_ELF_FILE struct elf_file *same = elf_file_create(target_file_open(own_root, file->path));
    return same && same->build_id[0] && !strcmp(same->build_id, file->build_id) &&
           (same->has_lines || same->go_table.size || debug_file_is_ours);
}

void code_file_seek_debug_file(struct code_file *file, pid_t tid)
{
    if (file->sought_debug_file)
        return;
    file->sought_debug_file = true;
    struct binary *binary = file->binary;
    binary->open_unit = debug_file_open;
    AUTO_CLOSE int own_root = target_root_open(0);
    for (const char *const *directory = debug_directories(); *directory; directory++)
        binary_seek_debug_file(binary, file->path, *directory, open_below, &own_root);
    bool debug_file_is_ours = binary->debug;
    AUTO_CLOSE int root = target_root_open(tid);
    if (root >= 0)
        binary_seek_debug_file(binary, file->path, SYSTEM_DEBUG_DIRECTORY, open_below, &root);
    const struct sink *sink = file->object.publisher->sink;
    const struct elf_file *source = binary_line_source(binary);
    file->owes_lines = !sink->is_live_view && source &&
                       (sink->all_lines || source->dwarf_size <= LARGEST_CHEAP_DWARF ||
                        !lines_are_at_hand(file, own_root, debug_file_is_ours));
}

// Replaced or deleted since it was opened.
static bool is_unlinked(const struct elf_file *file)
{
    struct stat status;
    return !fstat(file->fd, &status) && !status.st_nlink;
}

void code_file_publish_lines(struct code_file *file)
{
    struct elf_file *source = file->binary ? binary_line_source(file->binary) : NULL;
    if (!source || !file->object.sites.count || file->object.publisher->sink->is_live_view ||
        !(file->owes_lines || is_unlinked(source)))
        return;
    if (source->dwarf_size > LARGEST_DWARF_WHILE_RECORDING &&
        !file->object.publisher->sink->all_lines)
        return;
    struct debug_info *table = debug_info_create(file->binary);
    struct site_typer *typer = site_typer_create(file->object.publisher, file->binary, table);
    site_vector sites = {0};
    code_object_list_sites(&file->object, &sites);
    VECTOR_FOR_EACH(site, &sites) {
        AUTO_SOURCE_LINE struct source_line line = site_find_line(site, file->binary, table);
        if (!line.line && !line.function)
            continue;
        site_typer_fill(typer, site);
        publish_fact(file->object.publisher, FACT_SITE, site);
    }
    VECTOR_FREE(&sites);
    site_typer_destroy(typer);
    debug_info_destroy(table);
}

bool code_file_function(struct code_file *file, pid_t tid, uint64_t offset, struct extent *found)
{
    union map_value *known = map_find(&file->functions, offset, 0);
    if (!known) {
        code_file_seek_debug_file(file, tid);
        known = map_slot(&file->functions, offset, 0);
        uint64_t address;
        struct extent function;
        if (elf_file_code_address(file->binary->file, offset, &address) &&
            binary_find(file->binary, SYMBOL_FUNCTION, address, &function) &&
            function.size <= UINT32_MAX && address - function.start <= offset)
            known->number = (address - function.start) << 32 | function.size;
    }
    *found = (struct extent){offset - (known->number >> 32), (uint32_t)known->number};
    return found->size;
}

struct frame_rule code_file_rule(struct code_file *file, pid_t tid, uint64_t offset)
{
    union map_value *known = map_slot(&file->rules, offset, 0);
    if (!known->pointer) {
        code_file_seek_debug_file(file, tid);
        struct frame_rule rule = {.kind = RULE_UNUSABLE};
        uint64_t address;
        if (elf_file_code_address(file->binary->file, offset, &address))
            rule = binary_frame_rule(file->binary, address);
        known->pointer = xmemdup(&rule, sizeof(rule));
    }
    return *(const struct frame_rule *)known->pointer;
}

static uint64_t function_symbol(struct code_file *file, pid_t tid, uint64_t offset)
{
    struct extent stored, loaded;
    if (!file->binary || !code_file_function(file, tid, offset, &stored) ||
        !elf_file_code_address(file->binary->file, stored.start, &loaded.start))
        return 0;
    loaded.size = stored.size;
    uint64_t id = code_object_symbol(&file->object, SYMBOL_FUNCTION, loaded);
    if (id)
        return id;
    AUTO_FREE char *name = binary_name(file->binary, SYMBOL_FUNCTION, loaded);
    if (!name)
        name = binary_offset_name(file->path, stored.start);
    id = code_object_add_symbol(&file->object, SYMBOL_FUNCTION, loaded, name, stored.start);
    if (binary_may_be_folded(file->binary, loaded))
        map_slot(&file->folded, id, 0);
    return id;
}

uint64_t code_file_site(struct code_file *file, pid_t tid, uint64_t offset, uint64_t caller,
                        struct target_view *view, uint64_t ip)
{
    const struct site *plain = map_pointer(&file->object.sites, offset, 0);
    if (plain && !plain->may_be_folded)
        return plain->id;
    code_object_publish(&file->object, file->path, file->build_id);
    struct site site = {.offset = offset, .function = function_symbol(file, tid, offset)};
    site.may_be_folded = !!map_find(&file->folded, site.function, 0);
    site.caller = site.may_be_folded ? caller : 0;
    uint64_t id = code_object_site(&file->object, offset, site.caller);
    if (id)
        return id;
    AUTO_FREE char *instruction =
        file->binary ? disassemble_at(view, ip, 8 * file->binary->file->pointer_size) : NULL;
    site.instruction = instruction;
    return code_object_add_site(&file->object, site);
}

uint64_t code_file_variable(struct code_file *file, pid_t tid, uint64_t address)
{
    code_file_seek_debug_file(file, tid);
    struct extent found;
    if (!binary_find(file->binary, SYMBOL_VARIABLE, address, &found))
        return 0;
    uint64_t id = code_object_symbol(&file->object, SYMBOL_VARIABLE, found);
    if (id)
        return id;
    AUTO_FREE char *name = binary_name(file->binary, SYMBOL_VARIABLE, found);
    if (!name)
        return 0;
    code_object_publish(&file->object, file->path, file->build_id);
    return code_object_add_symbol(&file->object, SYMBOL_VARIABLE, found, name, 0);
}

uint64_t code_file_array(struct code_file *file, const char *name)
{
    struct extent key = {hash_bytes(name, strlen(name)), 0};
    code_object_publish(&file->object, file->path, file->build_id);
    return code_object_symbol(&file->object, SYMBOL_VARIABLE, key)
               ?: code_object_add_symbol(&file->object, SYMBOL_VARIABLE, key, name, 0);
}
