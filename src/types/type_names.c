#include "types/type_names.h"

#include "pagesnoop/symbols/demangle.h"

#include <inttypes.h>
#include <string.h>

// gcc's spellings, which would keep its types apart from clang's.
static const char *usual_spelling(const char *name)
{
    static const char *const spellings[][2] = {
        {"short int", "short"},
        {"short unsigned int", "unsigned short"},
        {"long int", "long"},
        {"long unsigned int", "unsigned long"},
        {"long long int", "long long"},
        {"long long unsigned int", "unsigned long long"},
        {"__vtbl_ptr_type", "vtable entry"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(spellings); i++)
        if (!strcmp(name, spellings[i][0]))
            return spellings[i][1];
    return name;
}

static bool prefers_typedef(struct type_table *table, Dwarf_Die *aggregate)
{
    const char *tag = die_name(aggregate);
    return tag && *tag == '_' && unit_index_alias(table->index, aggregate);
}

// value_type and its like say nothing outside their templates.
static bool is_telling_typedef(struct type_table *table, Dwarf_Die *die)
{
    const char *name = die_name(die);
    return name && *name != '_' && !unit_index_is_in_class(table->index, die);
}

static void print_named(struct type_table *table, Dwarf_Die *die, const char *name,
                        struct buffer *text)
{
    unit_index_print_scope(table->index, die, text);
    buffer_printf(text, "%.*s", LONGEST_NAME, usual_spelling(name));
}

static void print_type(struct type_table *table, Dwarf_Die die, unsigned depth, struct buffer *text)
{
    Dwarf_Die inner, last_typedef = {0};
    for (; depth < DEEPEST_NESTING; depth++, die = inner) {
        int tag = dwarf_tag(&die);
        const char *name = die_name(&die);
        bool has_inner =
            die_reference(&die, DW_AT_type, &inner) || die_reference(&die, DW_AT_signature, &inner);
        if (tag == DW_TAG_typedef && name) {
            last_typedef = die;
            if (!is_telling_typedef(table, &die) && has_inner)
                continue;
        }
        if (tag_is_aggregate(tag) && prefers_typedef(table, &die))
            name = unit_index_alias(table->index, &die);
        if (name) {
            print_named(table, &die, name, text);
        } else if (tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type ||
                   tag == DW_TAG_rvalue_reference_type ||
                   dwarf_hasattr(&die, DW_AT_data_location)) {
            if (has_inner)
                print_type(table, inner, depth + 1, text);
            else
                buffer_printf(text, "void");
            buffer_printf(text, "%s%c", text->bytes[text->size - 1] == '*' ? "" : " ",
                          tag == DW_TAG_pointer_type || tag == DW_TAG_array_type ? '*' : '&');
        } else if (tag == DW_TAG_subroutine_type) {
            buffer_printf(text, "function");
        } else if (has_inner && tag != DW_TAG_enumeration_type) {
            continue;
        } else if (last_typedef.addr) {
            print_named(table, &last_typedef, die_name(&last_typedef), text);
        } else {
            buffer_printf(text, "%s",
                          tag == DW_TAG_union_type         ? "(anonymous union)"
                          : tag_is_aggregate(tag)          ? "(anonymous struct)"
                          : tag == DW_TAG_enumeration_type ? "(anonymous enum)"
                                                           : "void");
        }
        return;
    }
    buffer_printf(text, "...");
}

char *type_name(struct type_table *table, struct type *type)
{
    if (type->kind == TYPE_ARRAY) {
        AUTO_FREE char *element = type_name(table, type->target);
        return type->size ? xasprintf("%s[%" PRIu64 "]", element, type->size / type->target->size)
                          : xasprintf("%s[]", element);
    }
    AUTO_BUFFER struct buffer text = {0};
    print_type(table, type->written, 0, &text);
    return xasprintf("%.*s%s", LONGEST_NAME, buffer_text(&text),
                     text.size > LONGEST_NAME ? "..." : "");
}

const char *type_alias(struct type_table *table, struct type *type)
{
    if (!type_is_aggregate(type) || !die_name(&type->die))
        return NULL;
    return prefers_typedef(table, &type->die) ? die_name(&type->die)
                                              : unit_index_alias(table->index, &type->die);
}
