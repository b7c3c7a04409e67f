#include "pagesnoop/symbols/debug_info.h"

#include "pagesnoop/base/alloc.h"
#include "pagesnoop/base/util.h"
#include "symbols/split_units.h"

#include <dwarf.h>

enum {
    DEEPEST_SCOPE = 128,
    MOST_OVERLAPS = 256,
};

DEFINE_ORDER(compare_ranges, struct die_range, COMPARE(a->start, b->start))

static void add_ranges(Dwarf_Die *die, die_ranges *ranges)
{
    Dwarf_Addr base, start, end;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
        if (start > 1 && start < end) // linkers move discarded code to 0 or 1
            VECTOR_PUSH(ranges, (struct die_range){start, end, *die});
}

// The ranges that hold the address, as a part of the list. Folded functions have several.
static die_ranges ranges_at(const die_ranges *ranges, uint64_t address)
{
    size_t end = VECTOR_SEARCH(ranges, range, range->start <= address), first = end;
    while (first && address < ranges->items[first - 1].end && end - first < MOST_OVERLAPS)
        first--;
    return first < end ? (die_ranges){ranges->items + first, end - first, 0} : (die_ranges){0};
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
    info->binary = binary;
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
    map_free_all(&info->split_units);
    dwarf_image_destroy(info->package);
    dwarf_image_destroy(info->image);
    dwarf_image_destroy(info->shared_image);
    free(info);
}

Dwarf_Die *debug_info_full_unit(struct debug_info *info, Dwarf_Die *unit)
{
    uint8_t type;
    if (dwarf_cu_info(unit->cu, NULL, &type, NULL, NULL, NULL, NULL, NULL) ||
        type != DW_UT_skeleton)
        return unit;
    if (!map_find(&info->split_units, (uintptr_t)unit->addr, 0)) {
        Dwarf_Die full;
        bool is_found = split_unit_open(info, unit, &full);
        map_slot(&info->split_units, (uintptr_t)unit->addr, 0)->pointer =
            is_found ? xmemdup(&full, sizeof(full)) : NULL;
        info->lacks_split |= !is_found;
    }
    return map_pointer(&info->split_units, (uintptr_t)unit->addr, 0) ?: unit;
}

Dwarf_Die *debug_info_unit(struct debug_info *info, uint64_t address)
{
    die_ranges units = ranges_at(&info->units, address);
    return units.count ? debug_info_full_unit(info, &units.items[units.count - 1].die) : NULL;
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

static const die_ranges *functions_of(struct debug_info *info, Dwarf_Die *unit)
{
    union map_value *slot = map_slot(&info->functions, (uintptr_t)unit->addr, 0);
    die_ranges *functions = slot->pointer;
    if (!functions) {
        slot->pointer = functions = xcalloc(1, sizeof(*functions));
        index_functions(unit, 0, functions);
        VECTOR_SORT(functions, compare_ranges);
    }
    return functions;
}

void debug_info_functions(struct debug_info *info, uint64_t address, die_vector *functions)
{
    die_ranges units = info->lacks_shared ? (die_ranges){0} : ranges_at(&info->units, address);
    AUTO(map_deinit) struct map seen = {0};
    VECTOR_FOR_EACH(unit, &units) {
        if (map_slot(&seen, (uintptr_t)unit->die.addr, 0)->number++)
            continue;
        die_ranges found =
            ranges_at(functions_of(info, debug_info_full_unit(info, &unit->die)), address);
        VECTOR_FOR_EACH(function, &found)
            VECTOR_PUSH(functions, function->die);
    }
}
