#include "pagesnoop/symbols/folding.h"

#include <dwarf.h>

enum {
    DEEPEST_SCOPE = 128,
    MOST_REFERENCES = 8,
};

static bool follow(Dwarf_Die *die, unsigned name, Dwarf_Die *target)
{
    Dwarf_Attribute attribute;
    return dwarf_formref_die(dwarf_attr(die, name, &attribute), target);
}

static const char *linkage_name(Dwarf_Die *function)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(function, DW_AT_linkage_name, &attribute));
}

static const char *name_of(Dwarf_Die *function)
{
    return linkage_name(function) ?: dwarf_diename(function) ?: "";
}

static const void *first_declaration(Dwarf_Die function)
{
    for (int i = 0; i < MOST_REFERENCES && (follow(&function, DW_AT_abstract_origin, &function) ||
                                            follow(&function, DW_AT_specification, &function));
         i++)
        continue;
    return function.addr;
}

static bool is_same_function(Dwarf_Die *one, Dwarf_Die *other)
{
    if (!dwarf_hasattr_integrate(one, DW_AT_external) ||
        !dwarf_hasattr_integrate(other, DW_AT_external))
        return first_declaration(*one) == first_declaration(*other);
    AUTO_FREE char *stem = symbol_stem(name_of(one));
    AUTO_FREE char *other_stem = symbol_stem(name_of(other));
    return !strcmp(stem, other_stem);
}

// gcc leaves out the mangled name of a static C++ function.
static bool is_symbol_of(const struct alias *symbol, Dwarf_Die *function)
{
    AUTO_FREE char *stem = symbol_stem(symbol->name);
    AUTO_FREE char *name = symbol_stem(name_of(function));
    AUTO_FREE char *part = xasprintf("%zu%s", strlen(name), name);
    if (starts_with(stem, name) && (!stem[strlen(name)] || stem[strlen(name)] == '.'))
        return true;
    return !linkage_name(function) && starts_with(stem, "_Z") && strstr(stem, part);
}

static bool has_symbol(const alias_list *symbols, Dwarf_Die *function)
{
    VECTOR_FOR_EACH(symbol, symbols)
        if (is_symbol_of(symbol, function))
            return true;
    return false;
}

// A unit describes every inline function that it uses, though only one copy is kept.
static die_vector distinct_functions(struct debug_info *info, uint64_t address)
{
    die_vector all = {0};
    debug_info_functions(info, address, &all);
    size_t kept = 0;
    VECTOR_FOR_EACH(function, &all) {
        size_t i = 0;
        while (i < kept && !is_same_function(&all.items[i], function))
            i++;
        if (i == kept)
            all.items[kept++] = *function;
    }
    all.count = kept;
    return all;
}

static bool find_callee(Dwarf_Die *scope, uint64_t return_address, unsigned depth,
                        Dwarf_Die *callee)
{
    Dwarf_Die die;
    for (int end = dwarf_child(scope, &die); !end; end = dwarf_siblingof(&die, &die)) {
        bool is_standard = dwarf_tag(&die) == DW_TAG_call_site;
        Dwarf_Attribute attribute;
        Dwarf_Addr address;
        if (!is_standard && dwarf_tag(&die) != DW_TAG_GNU_call_site) {
            if (depth < DEEPEST_SCOPE && dwarf_haspc(&die, return_address - 1) > 0 &&
                find_callee(&die, return_address, depth + 1, callee))
                return true;
        } else if (!dwarf_formaddr(dwarf_attr(&die,
                                              is_standard ? DW_AT_call_return_pc : DW_AT_low_pc,
                                              &attribute),
                                   &address) &&
                   address == return_address) {
            return follow(&die, is_standard ? DW_AT_call_origin : DW_AT_abstract_origin, callee);
        }
    }
    return false;
}

static alias_list symbols_at(struct debug_info *info, uint64_t address)
{
    struct extent code;
    return binary_find(info->binary, SYMBOL_FUNCTION, address, &code)
               ? binary_functions(info->binary, code)
               : (alias_list){0};
}

// A caller that was folded itself may have been any of several, each with its own callee.
static bool callee_of(struct debug_info *info, uint64_t caller, Dwarf_Die *callee)
{
    AUTO_ALIASES alias_list symbols = symbols_at(info, caller);
    die_vector callers = distinct_functions(info, caller);
    bool is_known = callers.count == 1 && symbols.count < 2 &&
                    find_callee(callers.items, caller + 1, 0, callee);
    VECTOR_FREE(&callers);
    return is_known;
}

// Narrows the folding down to the callee, unless that is some other function which jumped here.
static void choose(struct folding *folding, const alias_list *symbols, const die_vector *described,
                   Dwarf_Die *callee)
{
    alias_list fitting = {0};
    VECTOR_FOR_EACH(symbol, symbols)
        if (is_symbol_of(symbol, callee))
            VECTOR_PUSH(&fitting, *symbol);
    char *name = aliases_name(&fitting);
    VECTOR_FREE(&fitting);
    if (!name)
        return;
    free(folding->name);
    folding->name = name;
    folding->functions.count = 0;
    VECTOR_FOR_EACH(function, described)
        if (is_same_function(function, callee))
            VECTOR_PUSH(&folding->functions, *function);
}

static bool is_alone_in_unit(const Dwarf_Die *function, const die_vector *described)
{
    size_t count = 0;
    VECTOR_FOR_EACH(other, described)
        count += other->cu == function->cu;
    return count == 1;
}

struct folding folding_find(struct debug_info *info, uint64_t address, uint64_t caller)
{
    AUTO_ALIASES alias_list symbols = symbols_at(info, address);
    struct folding folding = {0};
    if (symbols.count < 2 && !info->binary->file->is_from_gold)
        return folding;
    die_vector described = distinct_functions(info, address);
    if (described.count > max_u64(symbols.count, 1))
        VECTOR_FOR_EACH(function, &described)
            if (!has_symbol(&symbols, function))
                VECTOR_PUSH(&symbols, (struct alias){.name = xstrdup(name_of(function))});
    if (symbols.count > 1 || described.count > 1) {
        folding.name = aliases_name(&symbols);
        folding.shares_source = aliases_share_source(&symbols);
        for (size_t i = 0; described.count >= symbols.count && i < described.count; i++)
            VECTOR_PUSH(&folding.functions, described.items[i]);
        Dwarf_Die callee;
        if (caller && callee_of(info, caller, &callee))
            choose(&folding, &symbols, &described, &callee);
        folding.has_own_lines =
            folding.functions.count == 1 && is_alone_in_unit(folding.functions.items, &described);
    }
    VECTOR_FREE(&described);
    return folding;
}

void folding_deinit(struct folding *folding)
{
    free(folding->name);
    VECTOR_FREE(&folding->functions);
}
