#include "pagesnoop/symbols/debug_info.h"

#include "pagesnoop/base/alloc.h"
#include "pagesnoop/base/util.h"
#include <dwarf.h>

enum {
    DEEPEST_SCOPE = 128
};

DEFINE_ORDER(compare_ranges, struct die_range, COMPARE(a->start, b->start))

static void add_ranges(Dwarf_Die *die, die_ranges *ranges)
{
    Dwarf_Addr base, start, end;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
        if (start > 1 && start < end) // linkers move discarded code to 0 or 1
            VECTOR_PUSH(ranges, (struct die_range){start, end, *die});
}

static Dwarf_Die *die_at(const die_ranges *ranges, uint64_t address)
{
    size_t count = VECTOR_SEARCH(ranges, range, range->start <= address);
    struct die_range *range = count ? &ranges->items[count - 1] : NULL;
    return range && address < range->end ? &range->die : NULL;
}

// libdw's own search needs .debug_aranges, which clang does not write.
static void index_units(struct debug_info *info)
{
    Dwarf_Die unit;
    for (Dwarf_CU *next = NULL;
         !dwarf_get_units(info->dwarf, next, &next, NULL, NULL, &unit, NULL);)
        add_ranges(&unit, &info->units);
    VECTOR_SORT(&info->units, compare_ranges);
}

struct debug_info *debug_info_create(struct binary *binary)
{
    struct dwarf_image *image = dwarf_image_create(binary_line_file(binary));
    if (!image)
        return NULL;
    struct debug_info *info = xcalloc(1, sizeof(*info));
    info->image = image;
    info->shared_image = dwarf_image_create(binary->shared_debug);
    info->dwarf = image->dwarf;
    info->shared = info->shared_image ? info->shared_image->dwarf : NULL;
    info->lacks_shared = image->file->shared_link.size && !info->shared;
    // Left without one, libdw would open whatever path .gnu_debugaltlink names.
    dwarf_setalt(info->dwarf, info->shared ? info->shared : info->dwarf);
    if (info->shared)
        dwarf_setalt(info->shared, info->shared);
    index_units(info);
    return info;
}

void debug_info_destroy(struct debug_info *info)
{
    if (!info)
        return;
    VECTOR_FREE(&info->units);
    MAP_FOR_EACH(entry, &info->functions)
        VECTOR_FREE((die_ranges *)entry->value.pointer);
    map_free_all(&info->functions);
    dwarf_image_destroy(info->image);
    dwarf_image_destroy(info->shared_image);
    free(info);
}

Dwarf_Die *debug_info_unit(const struct debug_info *info, uint64_t address)
{
    return die_at(&info->units, address);
}

// Functions can be defined in namespaces, in types and, as lambdas are, in other functions.
static void index_functions(Dwarf_Die *parent, unsigned depth, die_ranges *functions)
{
    Dwarf_Die die;
    for (int end = dwarf_child(parent, &die); !end; end = dwarf_siblingof(&die, &die)) {
        int tag = dwarf_tag(&die);
        if (tag == DW_TAG_subprogram)
            add_ranges(&die, functions);
        if (tag != DW_TAG_inlined_subroutine && depth < DEEPEST_SCOPE)
            index_functions(&die, depth + 1, functions);
    }
}

static bool enter_scope(Dwarf_Die *scope, uint64_t address)
{
    int end = dwarf_child(scope, scope);
    while (!end && dwarf_haspc(scope, address) <= 0)
        end = dwarf_siblingof(scope, scope);
    return !end;
}

void debug_info_scopes(struct debug_info *info, uint64_t address, die_vector *scopes)
{
    Dwarf_Die *unit = info->lacks_shared ? NULL : debug_info_unit(info, address);
    if (!unit)
        return;
    union map_value *slot = map_slot(&info->functions, (uintptr_t)unit->addr, 0);
    die_ranges *functions = slot->pointer;
    if (!functions) {
        slot->pointer = functions = xcalloc(1, sizeof(*functions));
        index_functions(unit, 0, functions);
        VECTOR_SORT(functions, compare_ranges);
    }
    const Dwarf_Die *function = die_at(functions, address);
    if (!function)
        return;
    Dwarf_Die scope = *function;
    do
        VECTOR_PUSH(scopes, scope);
    while (scopes->count < DEEPEST_SCOPE && enter_scope(&scope, address));
}
