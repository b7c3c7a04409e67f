#include "types/member_path.h"

#include "pagesnoop/symbols/demangle.h"

#include <string.h>

enum {
    VECTOR_SIZE = 16, // accesses of this size and more are copies, whatever they cover
};

// An access, from the start of some part of the object.
struct reach {
    uint64_t offset, stride;
    uint64_t start; // of that part, in the object
    bool is_last;   // nothing follows that part
};

struct search {
    struct type_table *table;
    uint64_t size;
    bool has_size, is_float;
};

static bool descend(const struct search *search, struct type *type, struct reach reach,
                    struct member_path *path);

static uint64_t modulo(int64_t offset, uint64_t size)
{
    int64_t rest = offset % (int64_t)size;
    return (uint64_t)(rest < 0 ? rest + (int64_t)size : rest);
}

// Whether its last member runs on past its end: an array of no length or of one element.
static bool is_open_ended(struct type_table *table, struct type *type)
{
    for (unsigned depth = 0; depth < DEEPEST_PATH && type_is_aggregate(type); depth++) {
        const type_member_list *members = type_members(table, type);
        if (!members->count)
            return false;
        type = members->items[members->count - 1].type;
    }
    return type->kind == TYPE_ARRAY && type->size <= type->target->size;
}

static bool fits_scalar(const struct search *search, struct type *type, struct reach reach,
                        struct member_path *path)
{
    bool is_whole = !reach.offset && search->size == type->size;
    path->pointer = type->kind == TYPE_POINTER && is_whole ? type : NULL;
    if (reach.stride || reach.offset + search->size > type->size ||
        (search->is_float && type->kind != TYPE_FLOAT))
        return false;
    // Of an integer, compilers read just one end, or the byte that holds a flag.
    bool is_narrowed = type->kind == TYPE_INTEGER && (search->size == 1 || !reach.offset ||
                                                      reach.offset + search->size == type->size);
    bool may_have_padding = type->size > POINTER_SIZE; // as long double has
    return is_whole || !search->has_size || is_narrowed || may_have_padding;
}

static bool fits_array(const struct search *search, struct type *array, struct reach reach,
                       struct member_path *path)
{
    struct type *element = array->target;
    bool is_open = reach.is_last && array->size <= element->size;
    if (!is_open && (reach.stride >= array->size || reach.offset + search->size > array->size))
        return false;
    struct reach inner = {reach.offset % element->size, reach.stride, reach.start, false};
    if (!type_is_aggregate(element) || inner.stride % element->size == 0)
        inner.stride = 0;
    bool spans_elements = inner.offset + search->size > element->size;
    // An array of bytes may be storage for anything.
    bool fits = type_is_byte(element) || (spans_elements ? !inner.stride && !search->is_float
                                                         : descend(search, element, inner, path));
    path->offset = reach.start + (reach.stride ? 0 : reach.offset);
    path->size = reach.stride ? array->size : search->size;
    return fits;
}

static bool enter(const struct search *search, const struct type_member *member, struct reach reach,
                  struct member_path *path)
{
    if (path->depth == DEEPEST_PATH)
        return false;
    path->members[path->depth++] = member;
    reach.offset -= member->offset;
    reach.start += member->offset;
    return descend(search, member->type, reach, path);
}

static void add_candidate(struct member_path *path, const struct type_member *member)
{
    if (path->candidate_count < MOST_CANDIDATES)
        path->candidates[path->candidate_count] = member;
    path->candidate_count++;
}

static bool is_empty(struct type_table *table, const struct type_member *member)
{
    if (member->size != 1 || !type_is_aggregate(member->type))
        return !member->size;
    VECTOR_FOR_EACH(inner, type_members(table, member->type))
        if (!inner->is_base)
            return false;
    return true;
}

// An access to bit-fields, or to several neighbours at once.
static bool fits_neighbours(const struct search *search, struct type *type, struct reach reach,
                            struct member_path *path)
{
    uint64_t end = reach.offset + search->size;
    if (reach.stride || search->is_float || end > type->size)
        return false;
    bool is_ragged = false, has_bits = false;
    VECTOR_FOR_EACH(member, &type->members) {
        uint64_t member_end = member->offset + member->size;
        if (member->offset >= end || member_end <= reach.offset || is_empty(search->table, member))
            continue;
        add_candidate(path, member);
        has_bits |= member->bits;
        is_ragged |= !member->bits && (member->offset < reach.offset || member_end > end) &&
                     (member->type->kind < TYPE_ARRAY ||
                      (member->offset <= reach.offset && member_end >= end));
    }
    if (search->size >= VECTOR_SIZE)
        return path->candidate_count;
    return !is_ragged && (has_bits || (path->candidate_count > 1 && type->kind == TYPE_STRUCT));
}

// In `table[i - 1]` the constant part of the address lies just before the array.
static bool fits_next_array(const struct search *search, struct type *type, struct reach reach,
                            struct member_path *path)
{
    VECTOR_FOR_EACH(member, &type->members) {
        if (member->offset <= reach.offset || member->offset - reach.offset > reach.stride ||
            member->type->kind != TYPE_ARRAY || member->type->target->size != reach.stride)
            continue;
        reach.offset += reach.stride;
        reach.is_last &= member == &type->members.items[type->members.count - 1];
        return enter(search, member, reach, path);
    }
    return false;
}

static bool point_alike(struct type_table *table, struct type *a, struct type *b)
{
    struct type *first = type_target(table, a), *second = type_target(table, b);
    return first && second && type_is_same(first, second);
}

static bool fits_aggregate(const struct search *search, struct type *type, struct reach reach,
                           struct member_path *path)
{
    const type_member_list *members = type_members(search->table, type);
    if (!budget_spend(&search->table->budget, 1 + members->count / 8))
        return false;
    struct member_path only, several = *path;
    bool pointers_differ = false;
    VECTOR_FOR_EACH(member, members) {
        struct reach inner = reach;
        inner.is_last &= type->kind == TYPE_UNION || member == &members->items[members->count - 1];
        if (member->bits || member->offset > reach.offset ||
            (!inner.is_last && reach.offset - member->offset >= member->size))
            continue;
        struct member_path attempt = *path;
        if (!enter(search, member, inner, &attempt))
            continue;
        only = attempt;
        add_candidate(&several, member);
        if (attempt.pointer) {
            pointers_differ |=
                several.pointer && !point_alike(search->table, several.pointer, attempt.pointer);
            several.pointer = attempt.pointer;
        }
    }
    if (!several.candidate_count)
        return reach.stride ? fits_next_array(search, type, reach, path)
                            : fits_neighbours(search, type, reach, path);
    if (pointers_differ)
        several.pointer = NULL;
    *path = several.candidate_count == 1 ? only : several;
    // A union that has a name stands for its members.
    if (several.candidate_count > 1 && path->depth && path->members[path->depth - 1]->name)
        path->candidate_count = 0;
    return true;
}

static bool descend(const struct search *search, struct type *type, struct reach reach,
                    struct member_path *path)
{
    path->offset = reach.start + reach.offset;
    path->size = search->size;
    if (type->kind == TYPE_ARRAY)
        return fits_array(search, type, reach, path);
    return type_is_aggregate(type) ? fits_aggregate(search, type, reach, path)
                                   : fits_scalar(search, type, reach, path);
}

// A pointer to a number or to a pointer is taken to have more of them around it.
static bool fits_scalars(const struct search *search, struct value pointer,
                         struct member_path *path)
{
    struct type *type = pointer.type;
    // Before a string there is often a header, and `end[-1]` is the one usual way to look back.
    if (type_is_byte(type) && pointer.offset < -1 && !pointer.stride)
        return false;
    struct reach reach = {.offset = modulo(pointer.offset, type->size)};
    if (search->size >= VECTOR_SIZE && search->size > type->size)
        return !reach.offset;
    return descend(search, type, reach, path) &&
           (search->size == type->size || !search->has_size || type->size > POINTER_SIZE ||
            pointer.offset == (int64_t)reach.offset);
}

bool member_path_find(struct type_table *table, struct value pointer, unsigned size, bool is_float,
                      struct member_path *path)
{
    struct search search = {table, size ?: 1, size, is_float};
    struct type *type = pointer.type;
    *path = (struct member_path){.size = type->size};
    if (!type_is_aggregate(type))
        return fits_scalars(&search, pointer, path);
    struct reach reach = {(uint64_t)pointer.offset, (uint64_t)llabs(pointer.stride), 0,
                          is_open_ended(table, type)};
    // Beyond a struct lies another only if the code steps by its size. Else it may be a header.
    if (reach.stride && type->size && reach.stride % type->size == 0 && !reach.is_last) {
        reach = (struct reach){.offset = modulo(pointer.offset, type->size)};
        if (size >= VECTOR_SIZE && reach.offset + size > type->size)
            return true;
    } else if (pointer.offset < 0) {
        return false;
    }
    if (!descend(&search, type, reach, path))
        return false;
    if (!path->depth && size >= type->size && type->kind == TYPE_STRUCT &&
        path->candidate_count > MOST_CANDIDATES)
        path->candidate_count = 0;
    return true;
}

static const char *candidate_name(const struct type_member *member)
{
    return member->name ?: member->is_base ? die_name(&member->type->die) ?: "?" : "(anonymous)";
}

void member_path_print(const struct member_path *path, struct buffer *text)
{
    for (size_t i = 0; i < path->depth; i++)
        if (path->members[i]->name)
            buffer_printf(text, ".%.*s", LONGEST_NAME, path->members[i]->name);
    size_t count = path->candidate_count;
    for (size_t i = 0; i < min_u64(count, MOST_CANDIDATES); i++)
        buffer_printf(text, "%s%.*s",
                      i           ? "|"
                      : count > 1 ? ".{"
                                  : ".",
                      LONGEST_NAME, candidate_name(path->candidates[i]));
    if (count > 1)
        buffer_printf(text, "%s}", count > MOST_CANDIDATES ? "|..." : "");
}

// C programs build families of structs that start with the same members.
static bool starts_like(struct type_table *table, struct type *type, struct type *header)
{
    if (type->kind != TYPE_STRUCT || header->kind != TYPE_STRUCT)
        return false;
    const type_member_list *all = type_members(table, type), *first = type_members(table, header);
    if (!first->count || first->count >= all->count)
        return false;
    for (size_t i = 0; i < first->count; i++) {
        const struct type_member *a = &all->items[i], *b = &first->items[i];
        if (a->offset != b->offset || a->size != b->size || !a->name || !b->name ||
            strcmp(a->name, b->name) != 0)
            return false;
    }
    return true;
}

static bool has_part(struct type_table *table, struct type *type, uint64_t offset,
                     struct type *part, unsigned depth)
{
    if (type->kind == TYPE_ARRAY) {
        type = type->target;
        offset %= type->size;
    }
    if (!offset && (type_is_same(type, part) || starts_like(table, type, part)))
        return true;
    if (!type_is_aggregate(type) || depth == DEEPEST_PATH)
        return false;
    const type_member_list *members = type_members(table, type);
    if (!budget_spend(&table->budget, 1 + members->count / 8))
        return false;
    VECTOR_FOR_EACH(member, members) {
        bool is_open =
            member == &members->items[members->count - 1] && is_open_ended(table, member->type);
        if (offset >= member->offset && (offset - member->offset < member->size || is_open) &&
            has_part(table, member->type, offset - member->offset, part, depth + 1))
            return true;
    }
    return false;
}

bool pointer_encloses(struct type_table *table, struct value outer, struct value inner)
{
    int64_t offset = outer.offset - inner.offset;
    uint64_t size = outer.type->size;
    bool is_element =
        size &&
        (type_is_same(outer.type, inner.type) ||
         (outer.stride && llabs(outer.stride) % size == 0 && !is_open_ended(table, outer.type)));
    if (is_element)
        offset = (int64_t)modulo(offset, size);
    return offset >= 0 && has_part(table, outer.type, (uint64_t)offset, inner.type, 0);
}
