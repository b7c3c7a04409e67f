#include "types/dies.h"

const char *die_name(Dwarf_Die *die)
{
    const char *name = dwarf_diename(die);
    return name && *name ? name : NULL;
}

bool die_reference(Dwarf_Die *die, unsigned attribute, Dwarf_Die *target)
{
    Dwarf_Attribute found;
    return dwarf_formref_die(dwarf_attr_integrate(die, attribute, &found), target);
}

bool die_flag(Dwarf_Die *die, unsigned attribute)
{
    Dwarf_Attribute found;
    bool flag;
    return !dwarf_formflag(dwarf_attr_integrate(die, attribute, &found), &flag) && flag;
}

uint64_t die_number(Dwarf_Die *die, unsigned attribute, uint64_t otherwise)
{
    Dwarf_Attribute found;
    Dwarf_Word number;
    return dwarf_formudata(dwarf_attr(die, attribute, &found), &number) ? otherwise : number;
}

int die_language(Dwarf_Die *die)
{
    Dwarf_Die unit;
    return dwarf_diecu(die, &unit, NULL, NULL) ? (int)die_number(&unit, DW_AT_language, 0) : 0;
}

bool language_is_c(int language)
{
    enum {
        LANGUAGE_C17 = 0x2c
    };
    return language == DW_LANG_C89 || language == DW_LANG_C || language == DW_LANG_C99 ||
           language == DW_LANG_C11 || language == LANGUAGE_C17;
}

bool tag_is_aggregate(int tag)
{
    return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

void die_walk(Dwarf_Die *root, die_visitor *visit, void *context)
{
    Dwarf_Die path[DEEPEST_NESTING];
    uintptr_t last = (uintptr_t)root->addr;
    unsigned depth = !dwarf_child(root, path);
    while (depth) {
        Dwarf_Die *die = &path[depth - 1];
        // A damaged DW_AT_sibling can lead back into the children just visited.
        if ((uintptr_t)die->addr <= last)
            return;
        last = (uintptr_t)die->addr;
        if (visit(context, die, depth) && depth < DEEPEST_NESTING && !dwarf_child(die, die + 1))
            depth++;
        else
            while (depth && dwarf_siblingof(&path[depth - 1], &path[depth - 1]))
                depth--;
    }
}
