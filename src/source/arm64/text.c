#include "pagesnoop/base/alloc.h"
#include "pagesnoop/base/buffer.h"
#include "pagesnoop/source/arm64/instruction.h"

#include <inttypes.h>

static void put_register(struct buffer *text, char bank, unsigned number)
{
    bool is_general = bank == 'w' || bank == 'x';
    if (is_general && number == ARM64_SP)
        buffer_printf(text, "sp");
    else if (is_general && number == ARM64_ZERO)
        buffer_printf(text, "%czr", bank);
    else
        buffer_printf(text, "%c%u", bank, number);
}

static void put_prefetch(struct buffer *text, unsigned kind, bool is_sve)
{
    static const char *const purposes[] = {"pld", "pli", "pst"};
    unsigned purpose = kind >> 3, level = kind >> 1 & 3;
    if (purpose < ARRAY_SIZE(purposes) && level < 3)
        buffer_printf(text, "%sl%u%s", purposes[purpose], level + 1, kind & 1 ? "strm" : "keep");
    else if (is_sve)
        buffer_printf(text, "#%u", purpose << 2 | (kind & 7));
    else
        buffer_printf(text, "#0x%02x", kind);
}

static void put_list(struct buffer *text, const struct arm64_access *access)
{
    const struct arm64_data *data = access->data;
    unsigned last = access->data_count - 1;
    bool is_range = last > 1 && data[last].number > data[0].number;
    for (unsigned i = 0; i <= last; i += is_range ? last : 1)
        buffer_printf(text, "%s%c%u.%s",
                      !i         ? "{"
                      : is_range ? "-"
                                 : ", ",
                      data[i].bank, data[i].number, access->arrangement);
    buffer_printf(text, "}");
    if (access->has_lane)
        buffer_printf(text, "[%u]", access->lane);
}

static void put_data(struct buffer *text, const struct arm64_access *access)
{
    for (unsigned i = 0; !access->arrangement && i < access->data_count; i++) {
        buffer_printf(text, "%s", i ? ", " : "");
        if (access->data[i].bank == '#')
            put_prefetch(text, access->data[i].number, access->has_predicate);
        else
            put_register(text, access->data[i].bank, access->data[i].number);
    }
    if (access->arrangement)
        put_list(text, access);
    if (access->has_predicate)
        buffer_printf(text, ", p%u%s", access->predicate,
                      access->op == OP_LOAD && access->arrangement ? "/z" : "");
}

static void put_index(struct buffer *text, const struct arm64_access *access)
{
    const struct arm64_operand *index = &access->index;
    buffer_printf(text, ", ");
    put_register(text, index->width == 64 ? 'x' : 'w', index->reg);
    if (index->width < 64 || index->is_signed)
        buffer_printf(text, ", %cxt%c", index->is_signed ? 's' : 'u',
                      index->width < 64 ? 'w' : 'x');
    else if (access->shows_shift)
        buffer_printf(text, ", lsl");
    if (access->shows_shift)
        buffer_printf(text, " #%u", index->shift);
}

static void put_address(struct buffer *text, const struct arm64_access *access)
{
    if (access->base == ARM64_PC) {
        buffer_printf(text, ".%+" PRId64, access->offset);
        return;
    }
    bool is_post = access->indexing == ARM64_POST_INDEX;
    buffer_printf(text, "[");
    put_register(text, 'x', access->base);
    buffer_printf(text, "%s", is_post ? "]" : "");
    if (access->has_index)
        put_index(text, access);
    else if (access->offset || (access->indexing != ARM64_OFFSET && !access->is_authenticated))
        buffer_printf(text, ", #%" PRId64 "%s", access->offset,
                      access->vector_part ? ", mul vl" : "");
    if (!is_post)
        buffer_printf(text, "]%s", access->indexing == ARM64_PRE_INDEX ? "!" : "");
}

char *arm64_text(uint32_t word)
{
    struct arm64_instruction instruction;
    const struct arm64_access *access = &instruction.access;
    if (!arm64_decode(word, &instruction) || !access->name[0])
        return xasprintf(".inst 0x%08" PRIx32, word);
    AUTO_BUFFER struct buffer text = {0};
    for (size_t i = 0; i < ARRAY_SIZE(access->name) && access->name[i]; i++)
        buffer_printf(&text, "%s", access->name[i]);
    if (access->data_count) {
        buffer_printf(&text, " ");
        put_data(&text, access);
        buffer_printf(&text, ", ");
        put_address(&text, access);
    } else {
        buffer_printf(&text, ", ");
        put_register(&text, 'x', access->base);
    }
    return xstrdup(buffer_text(&text));
}
