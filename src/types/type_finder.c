#include "pagesnoop/types/type_finder.h"

#include "pagesnoop/symbols/demangle.h"
#include "pagesnoop/symbols/folding.h"
#include "types/member_path.h"
#include "types/propagation.h"
#include "types/type_names.h"

#include <string.h>

enum {
    FUNCTION_BUDGET = 40 * 1000 * 1000, // about a second
    // After so many functions of one file have used it up, the rest get a small part of it.
    MOST_OVERRUNS = 2,
    SMALL_BUDGET = FUNCTION_BUDGET / 256,
    MOST_MEMBERS = 2048, // of a layout
};

struct type_finder {
    struct debug_info *info; // NULL if it is of no use
    struct program program;  // its set is NULL if the code cannot be decoded
    struct map functions;    // by the address of their entries, to their accesses
    unsigned overruns;
};

struct type_finder *type_finder_create(struct binary *binary, struct debug_info *info)
{
    struct type_finder *finder = xcalloc(1, sizeof(*finder));
    const struct instruction_set *set = instruction_set_find(binary->file->machine);
    finder->info = info && !info->lacks_shared ? info : NULL;
    if (finder->info && set && binary->file->pointer_size == POINTER_SIZE) {
        dwarf_image_add_locations(info->image);
        program_init(&finder->program, binary, info, set);
    }
    return finder;
}

void type_finder_destroy(struct type_finder *finder)
{
    if (!finder)
        return;
    MAP_FOR_EACH(entry, &finder->functions)
        VECTOR_FREE((traced_access_list *)entry->value.pointer);
    map_free_all(&finder->functions);
    program_deinit(&finder->program);
    free(finder);
}

static const traced_access_list *accesses_of(struct type_finder *finder, Dwarf_Die *function)
{
    union map_value *known = map_slot(&finder->functions, (uintptr_t)function->addr, 0);
    struct budget *budget = &finder->program.table.budget;
    if (!known->pointer) {
        budget->left = finder->overruns < MOST_OVERRUNS ? FUNCTION_BUDGET : SMALL_BUDGET;
        known->pointer = xcalloc(1, sizeof(traced_access_list));
        propagate_types(&finder->program, function, known->pointer);
        finder->overruns += !budget->left;
    }
    budget->left = SMALL_BUDGET;
    return known->pointer;
}

static struct typed_access describe(struct type_table *table, const struct traced_access *traced)
{
    struct member_path path;
    struct type *type = traced->object.type;
    if (!member_path_find(table, traced->object, traced->size, traced->is_float, &path))
        return (struct typed_access){.untyped = UNTYPED_UNSUPPORTED};
    struct typed_access access = {.type = type_name(table, type),
                                  .alias = type_alias(table, type),
                                  .type_size = type->size,
                                  .offset = path.offset,
                                  .size = path.size,
                                  .layout = type_is_aggregate(type) ? type : NULL};
    AUTO_BUFFER struct buffer members = {0};
    member_path_print(&path, &members);
    access.field = xasprintf("%s%.*s", access.type, LONGEST_NAME, buffer_text(&members));
    return access;
}

static struct typed_access find_in(struct type_finder *finder, Dwarf_Die *function,
                                   uint64_t address)
{
    unit_index_add(finder->program.table.index, function);
    const traced_access_list *accesses = accesses_of(finder, function);
    size_t count = VECTOR_SEARCH(accesses, access, access->address <= address);
    const struct traced_access *traced = count ? &accesses->items[count - 1] : NULL;
    if (!traced || traced->address != address)
        return (struct typed_access){.untyped = UNTYPED_UNSUPPORTED};
    return traced->untyped ? (struct typed_access){.untyped = traced->untyped}
                           : describe(&finder->program.table, traced);
}

static struct typed_access find_agreed(struct type_finder *finder, const die_vector *functions,
                                       uint64_t address)
{
    const struct typed_access conflict = {.untyped = UNTYPED_CONFLICT};
    struct typed_access first =
        functions->count ? find_in(finder, functions->items, address) : conflict;
    for (size_t i = 1; !first.untyped && i < functions->count; i++) {
        AUTO(typed_access_deinit)
        struct typed_access other = find_in(finder, &functions->items[i], address);
        if (other.untyped || strcmp(other.field, first.field) != 0 ||
            other.type_size != first.type_size) {
            typed_access_deinit(&first);
            first = conflict;
        }
    }
    return first;
}

struct typed_access type_finder_find(struct type_finder *finder, uint64_t address, uint64_t caller)
{
    Dwarf_Die *unit = finder->info ? debug_info_unit(finder->info, address) : NULL;
    if (!unit)
        return (struct typed_access){.untyped = UNTYPED_NO_DEBUG_INFO};
    if (die_language(unit) == DW_LANG_Mips_Assembler)
        return (struct typed_access){.untyped = UNTYPED_ASSEMBLY};
    if (!finder->program.set)
        return (struct typed_access){.untyped = UNTYPED_UNSUPPORTED};
    AUTO_FOLDING struct folding folding = folding_find(finder->info, address, caller);
    if (folding.name)
        return find_agreed(finder, &folding.functions, address);
    Dwarf_Die *function = unit_index_function(finder->program.table.index, unit, address);
    return function ? find_in(finder, function, address)
                    : (struct typed_access){.untyped = UNTYPED_NO_DEBUG_INFO};
}

void typed_access_deinit(struct typed_access *access)
{
    free(access->type);
    free(access->field);
}

// A union and a struct that wraps one word stay whole, if they have a name to go by.
static bool is_opened(const struct type_member *member)
{
    return type_is_aggregate(member->type) &&
           (!member->name || (member->type->kind == TYPE_STRUCT && member->size > POINTER_SIZE));
}

struct laying_out {
    struct type_table *table;
    layout members;
    unsigned nesting; // also counts base classes and anonymous members
};

// Members that overlap stay in the order of the source.
static void insert_member(layout *members, struct laid_out_member member)
{
    size_t at = VECTOR_SEARCH(members, other, other->offset <= member.offset);
    VECTOR_RESERVE(members, 1);
    memmove(members->items + at + 1, members->items + at, (members->count++ - at) * sizeof(member));
    members->items[at] = member;
}

static void lay_out(struct laying_out *out, struct type *type, uint64_t start, const char *prefix,
                    unsigned depth)
{
    out->nesting++;
    VECTOR_FOR_EACH(member, type_members(out->table, type)) {
        if (out->members.count == MOST_MEMBERS || !budget_spend(&out->table->budget, 1))
            break;
        AUTO_FREE char *name =
            xasprintf("%s%s%.128s", prefix, *prefix && member->name ? "." : "", member->name ?: "");
        if (is_opened(member) && (depth || !member->name) && out->nesting < DEEPEST_PATH &&
            type_members(out->table, member->type)->count)
            lay_out(out, member->type, start + member->offset, name, depth - !!member->name);
        else if (member->name)
            insert_member(&out->members,
                          (struct laid_out_member){TAKE(name), type_name(out->table, member->type),
                                                   start + member->offset, member->size,
                                                   member->first_bit, member->bits});
    }
    out->nesting--;
}

layout type_finder_layout(struct type_finder *finder, struct type *type, unsigned depth)
{
    struct laying_out out = {.table = &finder->program.table};
    out.table->budget.left = SMALL_BUDGET;
    lay_out(&out, type, 0, "", depth);
    return out.members;
}
