#include "types/unit_index.h"

#include "pagesnoop/base/map.h"
#include "pagesnoop/base/vector.h"
#include "pagesnoop/symbols/demangle.h"

#include <string.h>

enum {
    MOST_RANGES = 64, // of one function
};

// A namespace or class. Scopes are numbered from 1 within their unit; 0 is the top level.
struct scope {
    const char *name;
    uint64_t hash; // of its qualified name
    uint32_t parent;
    bool is_class;
};

struct placed_die {
    uint64_t start, end;
    Dwarf_Die *die;
};

struct unit {
    VECTOR(struct scope) scopes;
    struct map scope_of; // an entry's address to the scope around it
    VECTOR(struct placed_die) functions;
};

struct unit_index {
    struct debug_info *info;
    struct map units;       // by the address of their first entry
    struct map functions;   // by where they start
    struct map definitions; // by the hash of their qualified names; NULL where they disagree
    struct map externals;   // the same
    struct map aliases;     // a struct's address to a name
    VECTOR(struct placed_die) variables;
    size_t sorted_variables;
    VECTOR(Dwarf_Die *) kept;
    Dwarf_CU *last_searched;
    bool has_searched_all;
};

struct reading {
    struct unit_index *index;
    struct unit *unit;
    bool only_definitions;
    VECTOR(Dwarf_Die) imports;
    struct {
        uint32_t scope;
        bool in_function;
    } levels[DEEPEST_NESTING + 1];
};

DEFINE_ORDER(by_start, struct placed_die, COMPARE(a->start, b->start))

static Dwarf_Die *keep(struct unit_index *index, const Dwarf_Die *die)
{
    Dwarf_Die *copy = xmemdup(die, sizeof(*die));
    VECTOR_PUSH(&index->kept, copy);
    return copy;
}

static uint64_t hash_within(uint64_t scope_hash, const char *name, size_t length)
{
    return hash_u64(scope_hash) + hash_bytes(name, length);
}

static uint64_t qualified_hash(const struct unit *unit, uint32_t scope, const char *name)
{
    return hash_within(scope ? unit->scopes.items[scope - 1].hash : 0, name,
                       strnlen(name, LONGEST_NAME));
}

// gcc may define a nested class at the top level, and point to its declaration in the right scope.
static uint32_t scope_around(const struct unit *unit, Dwarf_Die *die)
{
    Dwarf_Die declaration;
    if (dwarf_hasattr(die, DW_AT_specification) &&
        die_reference(die, DW_AT_specification, &declaration))
        die = &declaration;
    return map_number(&unit->scope_of, (uintptr_t)die->addr, 0);
}

static uint32_t open_scope(struct unit *unit, uint32_t parent, const char *name, bool is_class)
{
    struct scope scope = {name, qualified_hash(unit, parent, name), parent, is_class};
    VECTOR_PUSH(&unit->scopes, scope);
    return unit->scopes.count;
}

static void add_definition(struct unit_index *index, uint64_t hash, Dwarf_Die *die)
{
    union map_value *known = map_find(&index->definitions, hash, 0);
    if (!known)
        map_slot(&index->definitions, hash, 0)->pointer = keep(index, die);
    else if (known->pointer && dwarf_bytesize(known->pointer) != dwarf_bytesize(die))
        known->pointer = NULL;
}

static void add_function(struct reading *in, Dwarf_Die *die)
{
    if (!dwarf_hasattr(die, DW_AT_low_pc) && !dwarf_hasattr(die, DW_AT_ranges))
        return;
    Dwarf_Die *kept = keep(in->index, die);
    Dwarf_Addr base, start, end;
    ptrdiff_t at = 0;
    for (int count = 0;
         count < MOST_RANGES && (at = dwarf_ranges(die, at, &base, &start, &end)) > 0; count++) {
        VECTOR_PUSH(&in->unit->functions, (struct placed_die){start, end, kept});
        map_slot(&in->index->functions, start, 0)->pointer = kept;
    }
}

static uint64_t fixed_address(Dwarf_Die *variable)
{
    Dwarf_Attribute location, indexed;
    Dwarf_Block block;
    Dwarf_Op *operations;
    size_t count;
    Dwarf_Addr address;
    // The first byte spares parsing the expressions of all local variables.
    if (!dwarf_attr(variable, DW_AT_location, &location) || dwarf_formblock(&location, &block) ||
        !block.length ||
        (*block.data != DW_OP_addr && *block.data != DW_OP_addrx &&
         *block.data != DW_OP_GNU_addr_index) ||
        dwarf_getlocation(&location, &operations, &count) || count != 1)
        return 0;
    if (operations->atom == DW_OP_addr)
        return operations->number;
    return dwarf_getlocation_attr(&location, operations, &indexed) ||
                   dwarf_formaddr(&indexed, &address)
               ? 0
               : address;
}

static void add_variable(struct reading *in, Dwarf_Die *die, uint32_t scope, bool in_function)
{
    uint64_t address = fixed_address(die);
    const char *name;
    if (address) {
        struct placed_die variable = {address, address, keep(in->index, die)};
        VECTOR_PUSH(&in->index->variables, variable);
    } else if (!in_function && dwarf_hasattr(die, DW_AT_external) && (name = die_name(die))) {
        union map_value *slot =
            map_slot(&in->index->externals, qualified_hash(in->unit, scope, name), 0);
        if (!slot->pointer)
            slot->pointer = keep(in->index, die);
    }
}

static void add_alias(struct unit_index *index, Dwarf_Die *die)
{
    const char *name = die_name(die);
    Dwarf_Die target;
    if (!name || *name == '_' || !die_reference(die, DW_AT_type, &target) ||
        !tag_is_aggregate(dwarf_tag(&target)))
        return;
    union map_value *slot = map_slot(&index->aliases, (uintptr_t)target.addr, 0);
    if (!slot->pointer)
        slot->pointer = (void *)name;
}

static bool read_entry(void *context, Dwarf_Die *die, unsigned depth)
{
    struct reading *in = context;
    struct unit *unit = in->unit;
    uint32_t scope = in->levels[depth - 1].scope;
    bool in_function = in->levels[depth - 1].in_function;
    in->levels[depth] = in->levels[depth - 1];
    int tag = dwarf_tag(die);
    if (scope && (tag_is_aggregate(tag) || tag == DW_TAG_enumeration_type || tag == DW_TAG_typedef))
        map_slot(&unit->scope_of, (uintptr_t)die->addr, 0)->number = scope;

    if (tag == DW_TAG_namespace || tag == DW_TAG_module || tag_is_aggregate(tag)) {
        const char *name = die_name(die);
        bool is_class = tag_is_aggregate(tag);
        if (!name || (!is_class && die_flag(die, DW_AT_export_symbols)))
            return true;
        in->levels[depth].scope =
            open_scope(unit, is_class ? scope_around(unit, die) : scope, name, is_class);
        if (is_class && !in_function && dwarf_hasattr(die, DW_AT_byte_size))
            add_definition(in->index, unit->scopes.items[unit->scopes.count - 1].hash, die);
        return true;
    }
    Dwarf_Die imported;
    if (tag == DW_TAG_imported_unit && die_reference(die, DW_AT_import, &imported))
        VECTOR_PUSH(&in->imports, imported);
    if (in->only_definitions)
        return false;
    if (tag == DW_TAG_subprogram) {
        add_function(in, die);
        in->levels[depth].in_function = true;
        return !dwarf_hasattr(die, DW_AT_declaration);
    }
    if (tag == DW_TAG_variable)
        add_variable(in, die, scope, in_function);
    if (tag == DW_TAG_typedef && !scope && !in_function)
        add_alias(in->index, die);
    return tag == DW_TAG_lexical_block || tag == DW_TAG_common_block;
}

static void unit_deinit(struct unit *unit)
{
    VECTOR_FREE(&unit->scopes);
    VECTOR_FREE(&unit->functions);
    map_deinit(&unit->scope_of);
}

static struct unit *unit_of(struct unit_index *index, Dwarf_Die *die)
{
    static struct unit unreadable;
    Dwarf_Die top;
    if (!dwarf_diecu(die, &top, NULL, NULL))
        return &unreadable;
    struct unit *unit = map_pointer(&index->units, (uintptr_t)top.addr, 0);
    if (unit)
        return unit;
    struct reading reading = {.index = index};
    VECTOR_PUSH(&reading.imports, top);
    for (size_t i = 0; i < reading.imports.count; i++) {
        Dwarf_Die next;
        if (!dwarf_diecu(&reading.imports.items[i], &next, NULL, NULL) ||
            map_find(&index->units, (uintptr_t)next.addr, 0))
            continue;
        reading.unit = map_slot(&index->units, (uintptr_t)next.addr, 0)->pointer =
            xcalloc(1, sizeof(*unit));
        die_walk(&next, read_entry, &reading);
        VECTOR_SORT(&reading.unit->functions, by_start);
    }
    VECTOR_FREE(&reading.imports);
    return map_pointer(&index->units, (uintptr_t)top.addr, 0) ?: &unreadable;
}

struct unit_index *unit_index_create(struct debug_info *info)
{
    struct unit_index *index = xcalloc(1, sizeof(*index));
    index->info = info;
    return index;
}

void unit_index_destroy(struct unit_index *index)
{
    if (!index)
        return;
    MAP_FOR_EACH(entry, &index->units)
        unit_deinit(entry->value.pointer);
    map_free_all(&index->units);
    map_deinit(&index->functions);
    map_deinit(&index->definitions);
    map_deinit(&index->externals);
    map_deinit(&index->aliases);
    VECTOR_FREE(&index->variables);
    VECTOR_FREE_ALL(&index->kept);
    free(index);
}

void unit_index_add(struct unit_index *index, Dwarf_Die *die)
{
    unit_of(index, die);
}

Dwarf_Die *unit_index_function(struct unit_index *index, Dwarf_Die *unit, uint64_t address)
{
    const struct unit *read = unit_of(index, unit);
    size_t count = VECTOR_SEARCH(&read->functions, function, function->start <= address);
    return count && address < read->functions.items[count - 1].end
               ? read->functions.items[count - 1].die
               : NULL;
}

Dwarf_Die *unit_index_function_starting(const struct unit_index *index, uint64_t address)
{
    return map_pointer(&index->functions, address, 0);
}

Dwarf_Die *unit_index_variable(struct unit_index *index, uint64_t address, uint64_t *start)
{
    if (index->sorted_variables < index->variables.count)
        VECTOR_SORT(&index->variables, by_start);
    index->sorted_variables = index->variables.count;
    size_t count = VECTOR_SEARCH(&index->variables, variable, variable->start <= address);
    if (!count)
        return NULL;
    *start = index->variables.items[count - 1].start;
    return index->variables.items[count - 1].die;
}

Dwarf_Die *unit_index_external(const struct unit_index *index, const char *name)
{
    uint64_t hash = 0;
    for (const char *end; (end = strstr(name, "::")); name = end + 2)
        hash = hash_within(hash, name, (size_t)(end - name));
    return map_pointer(&index->externals, hash_within(hash, name, strlen(name)), 0);
}

static void search_next_unit(struct unit_index *index)
{
    Dwarf_Die top;
    index->has_searched_all = dwarf_get_units(index->info->dwarf, index->last_searched,
                                              &index->last_searched, NULL, NULL, &top, NULL);
    if (index->has_searched_all || !top.addr)
        return;
    top = *debug_info_full_unit(index->info, &top);
    if (map_find(&index->units, (uintptr_t)top.addr, 0))
        return;
    AUTO(unit_deinit) struct unit unit = {0};
    struct reading reading = {.index = index, .unit = &unit, .only_definitions = true};
    die_walk(&top, read_entry, &reading);
    VECTOR_FOR_EACH(imported, &reading.imports)
        unit_of(index, imported);
    VECTOR_FREE(&reading.imports);
}

Dwarf_Die *unit_index_definition(struct unit_index *index, Dwarf_Die *declaration)
{
    const char *name = die_name(declaration);
    if (!name)
        return NULL;
    const struct unit *unit = unit_of(index, declaration);
    uint64_t hash = qualified_hash(unit, scope_around(unit, declaration), name);
    bool may_search = !language_is_c(die_language(declaration));
    while (may_search && !index->has_searched_all && !map_find(&index->definitions, hash, 0))
        search_next_unit(index);
    return map_pointer(&index->definitions, hash, 0);
}

const char *unit_index_alias(struct unit_index *index, Dwarf_Die *aggregate)
{
    unit_of(index, aggregate);
    return map_pointer(&index->aliases, (uintptr_t)aggregate->addr, 0);
}

bool unit_index_is_in_class(struct unit_index *index, Dwarf_Die *type)
{
    const struct unit *unit = unit_of(index, type);
    uint32_t scope = scope_around(unit, type);
    return scope && unit->scopes.items[scope - 1].is_class;
}

void unit_index_print_scope(struct unit_index *index, Dwarf_Die *type, struct buffer *text)
{
    const struct unit *unit = unit_of(index, type);
    const char *names[DEEPEST_NESTING];
    size_t count = 0;
    for (uint32_t scope = scope_around(unit, type); scope && count < DEEPEST_NESTING;
         scope = unit->scopes.items[scope - 1].parent)
        names[count++] = unit->scopes.items[scope - 1].name;
    while (count--)
        buffer_printf(text, "%.*s::", LONGEST_NAME, names[count]);
}
