#include "pagesnoop/symbols/eh_frame.h"

#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/base/cursor.h"

#include <dwarf.h>

enum {
    // Enough for the fields of a record that come before its unwind instructions.
    RECORD_HEAD = 96,
    LARGEST_SCAN = 16 << 20,
    FORMAT_BITS = 0x0f,
};

// The start of a record, with its address for the fields that are relative to themselves.
struct record {
    uint8_t bytes[RECORD_HEAD];
    uint64_t address;
    struct cursor in;
};

static void record_read(const struct eh_frame *tables, uint64_t address, struct record *record)
{
    record->address = address;
    record->in = cursor_over(record->bytes,
                             tables->read(tables->context, address, record->bytes, RECORD_HEAD));
}

static uint64_t record_position(const struct record *record)
{
    return record->address + (uint64_t)(record->in.next - record->bytes);
}

static uint64_t take_leb128(struct cursor *in, bool is_signed)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint8_t byte = cursor_u8(in);
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte & 0x80)
            continue;
        if (is_signed && (byte & 0x40) && shift + 7 < 64)
            value |= UINT64_MAX << (shift + 7);
        return value;
    }
    cursor_fail(in);
    return 0;
}

static uint64_t take_number(const struct eh_frame *tables, struct cursor *in, unsigned encoding)
{
    switch (encoding & FORMAT_BITS) {
    case DW_EH_PE_absptr:
        return tables->pointer_size == 4 ? cursor_u32(in) : cursor_u64(in);
    case DW_EH_PE_uleb128:
        return take_leb128(in, false);
    case DW_EH_PE_sleb128:
        return take_leb128(in, true);
    case DW_EH_PE_udata2:
        return cursor_u16(in);
    case DW_EH_PE_sdata2:
        return (uint64_t)(int16_t)cursor_u16(in);
    case DW_EH_PE_udata4:
        return cursor_u32(in);
    case DW_EH_PE_sdata4:
        return (uint64_t)(int32_t)cursor_u32(in);
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return cursor_u64(in);
    default:
        cursor_fail(in);
        return 0;
    }
}

static uint64_t as_address(const struct eh_frame *tables, uint64_t value)
{
    return tables->pointer_size == 4 ? (uint32_t)value : value;
}

// How the frame descriptions that refer to this common entry encode their addresses.
static bool read_encoding(const struct eh_frame *tables, uint64_t address, unsigned *encoding)
{
    struct record record;
    record_read(tables, address, &record);
    struct cursor *in = &record.in;
    cursor_u32(in); // length
    if (cursor_u32(in) != 0)
        return false;
    uint8_t version = cursor_u8(in);
    const char *augmentation = cursor_string(in);
    *encoding = DW_EH_PE_absptr;
    if (*augmentation != 'z')
        return !*augmentation && !in->failed;
    take_leb128(in, false); // code alignment
    take_leb128(in, true);  // data alignment
    if (version == 1)       // return address register
        cursor_u8(in);
    else
        take_leb128(in, false);
    take_leb128(in, false); // length of the augmentation's data
    for (const char *letter = augmentation + 1; *letter; letter++) {
        if (*letter == 'R') {
            *encoding = cursor_u8(in);
            break;
        }
        if (*letter == 'P')
            take_number(tables, in, cursor_u8(in));
        else if (*letter == 'L')
            cursor_u8(in);
        else if (!strchr("SBG", *letter))
            return false;
    }
    return !in->failed;
}

static bool read_description(const struct eh_frame *tables, uint64_t address,
                             struct extent *function)
{
    struct record record;
    record_read(tables, address, &record);
    uint32_t length = cursor_u32(&record.in);
    uint32_t back_to_common = cursor_u32(&record.in);
    unsigned encoding;
    if (!length || length == UINT32_MAX || !back_to_common ||
        !read_encoding(tables, address + 4 - back_to_common, &encoding))
        return false;
    unsigned relative_to = encoding & ~(unsigned)FORMAT_BITS;
    if (relative_to != DW_EH_PE_absptr && relative_to != DW_EH_PE_pcrel)
        return false;
    uint64_t base = relative_to == DW_EH_PE_pcrel ? record_position(&record) : 0;
    function->start = as_address(tables, base + take_number(tables, &record.in, encoding));
    function->size = take_number(tables, &record.in, encoding);
    return !record.in.failed && function->size && function->size <= UINT32_MAX;
}

// Where the index's pairs of (function, description) lie, if it has the usual form.
static bool find_index(const struct eh_frame *tables, uint64_t *first, uint64_t *count)
{
    if (!tables->header.size)
        return false;
    struct record record;
    record_read(tables, tables->header.start, &record);
    uint8_t version = cursor_u8(&record.in);
    uint8_t frames_encoding = cursor_u8(&record.in);
    uint8_t count_encoding = cursor_u8(&record.in);
    uint8_t pair_encoding = cursor_u8(&record.in);
    take_number(tables, &record.in, frames_encoding);
    *count = take_number(tables, &record.in, count_encoding);
    *first = record_position(&record);
    return !record.in.failed && version == 1 && *count <= tables->header.size / 8 &&
           pair_encoding == (DW_EH_PE_datarel | DW_EH_PE_sdata4);
}

static bool search_index(const struct eh_frame *tables, uint64_t first, uint64_t count,
                         uint64_t address, struct extent *function)
{
    uint64_t low = 0, high = count, description = 0;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        int32_t pair[2];
        if (tables->read(tables->context, first + middle * sizeof(pair), pair, sizeof(pair)) !=
            sizeof(pair))
            return false;
        if (as_address(tables, tables->header.start + (uint64_t)pair[0]) <= address) {
            description = as_address(tables, tables->header.start + (uint64_t)pair[1]);
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low && read_description(tables, description, function);
}

struct copy {
    const uint8_t *bytes;
    struct extent extent;
};

static size_t read_copy(const void *context, uint64_t address, void *bytes, size_t size)
{
    const struct copy *copy = context;
    uint64_t within = address - copy->extent.start;
    if (within >= copy->extent.size)
        return 0;
    size = min_u64(size, copy->extent.size - within);
    memcpy(bytes, copy->bytes + within, size);
    return size;
}

static int compare_starts(const void *left, const void *right)
{
    const struct extent *a = left, *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

static void scan(struct eh_frame *tables)
{
    tables->scanned = true;
    uint64_t start = tables->frames.start;
    size_t size = min_u64(tables->frames.size, LARGEST_SCAN);
    if (!size)
        return;
    AUTO_FREE uint8_t *bytes = xmalloc(size);
    size = tables->read(tables->context, start, bytes, size);
    struct copy copy = {bytes, {start, size}};
    struct eh_frame copied = {
        .read = read_copy, .context = &copy, .pointer_size = tables->pointer_size};
    for (struct cursor in = cursor_over(bytes, size); in.left;) {
        struct extent function;
        if (read_description(&copied, start + (size - in.left), &function))
            VECTOR_PUSH(&tables->functions, function);
        cursor_take(&in, cursor_u32(&in));
    }
    VECTOR_SORT(&tables->functions, compare_starts);
}

static bool search_scanned(struct eh_frame *tables, uint64_t address, struct extent *function)
{
    if (!tables->scanned)
        scan(tables);
    size_t low = 0, high = tables->functions.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (tables->functions.items[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    if (low)
        *function = tables->functions.items[low - 1];
    return low;
}

bool eh_frame_find(struct eh_frame *tables, uint64_t address, struct extent *function)
{
    uint64_t first, count;
    bool found = find_index(tables, &first, &count)
                     ? search_index(tables, first, count, address, function)
                     : search_scanned(tables, address, function);
    return found && address >= function->start && address - function->start < function->size;
}

void eh_frame_deinit(struct eh_frame *tables)
{
    VECTOR_FREE(&tables->functions);
}
