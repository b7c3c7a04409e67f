#include "pagesnoop/symbols/go_table.h"

#include <elf.h>
#include <stdlib.h>

#include "pagesnoop/base/alloc.h"
#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/base/cursor.h"
#include "pagesnoop/base/util.h"
#include "pagesnoop/symbols/demangle.h"

#define LARGEST_TABLE (256 * MIB)
#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1

enum {
    TOP_FRAME = 1,
    WRITES_SP = 2,
    WORD = 8,
    MOST_STEPS = 1 << 20
};

struct go_table {
    uint8_t *bytes;
    size_t size;
    unsigned machine, instruction_size;
    bool has_start_lines;
    uint64_t function_count, text;
    uint64_t names, units, files, values, functions; // where each part starts
};

struct go_function {
    struct extent code;
    uint32_t name, frame_sizes, files, lines, unit;
    uint8_t flags;
};

static struct cursor at(const struct go_table *table, uint64_t part, uint64_t offset)
{
    struct cursor in = cursor_over(table->bytes, table->size);
    cursor_take(&in, part);
    cursor_take(&in, offset);
    return in;
}

static uint32_t number_at(const struct go_table *table, uint64_t part, uint64_t index)
{
    struct cursor in = at(table, part, index * sizeof(uint32_t));
    return cursor_u32(&in);
}

static const char *string_at(const struct go_table *table, uint64_t part, uint64_t offset)
{
    struct cursor in = at(table, part, offset);
    return cursor_string(&in);
}

struct go_table *go_table_create(struct elf_file *file)
{
    struct elf_part part = file->go_table;
    if (!part.size || part.size > LARGEST_TABLE || file->pointer_size != WORD)
        return NULL;
    struct go_table *table = xcalloc(1, sizeof(*table));
    table->bytes = xmalloc(part.size);
    table->size = elf_file_read(file, part.offset, table->bytes, part.size);
    table->machine = file->machine;

    struct cursor in = at(table, 0, 0);
    uint32_t magic = cursor_u32(&in);
    cursor_u16(&in);
    table->instruction_size = cursor_u8(&in);
    cursor_u8(&in);
    table->function_count = cursor_u64(&in);
    cursor_u64(&in); // the number of files
    table->text = cursor_u64(&in) ?: file->text_address;
    uint64_t *parts[] = {&table->names, &table->units, &table->files, &table->values,
                         &table->functions};
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
        *parts[i] = cursor_u64(&in);
    table->has_start_lines = magic == MAGIC_1_20;
    if (in.failed || (magic != MAGIC_1_18 && magic != MAGIC_1_20) ||
        table->function_count > table->size || !elf_file_intact(file))
        go_table_destroy(TAKE(table));
    return table;
}

void go_table_destroy(struct go_table *table)
{
    if (table)
        free(table->bytes);
    free(table);
}

// The list holds each function's start and where it is described, and then the end of the last.
static bool find(const struct go_table *table, uint64_t address, struct go_function *function)
{
    if (!table || address < table->text)
        return false;
    uint64_t low = 0;
    for (uint64_t high = table->function_count + 1; low < high;) {
        uint64_t middle = low + (high - low) / 2;
        if (number_at(table, table->functions, 2 * middle) <= address - table->text)
            low = middle + 1;
        else
            high = middle;
    }
    if (!low || low > table->function_count)
        return false;
    struct cursor in = at(table, table->functions, number_at(table, table->functions, 2 * low - 1));
    uint32_t start = cursor_u32(&in);
    function->code =
        (struct extent){table->text + start, number_at(table, table->functions, 2 * low) - start};
    function->name = cursor_u32(&in);
    cursor_u64(&in); // its arguments and deferred calls
    function->frame_sizes = cursor_u32(&in);
    function->files = cursor_u32(&in);
    function->lines = cursor_u32(&in);
    cursor_u32(&in);
    function->unit = cursor_u32(&in);
    cursor_take(&in, 1 + table->has_start_lines * sizeof(uint32_t));
    function->flags = cursor_u8(&in);
    return !in.failed && address - function->code.start < function->code.size;
}

static uint32_t varint(struct cursor *in)
{
    uint32_t value = 0;
    for (unsigned shift = 0, byte = 0x80; (byte & 0x80) && shift < 32; shift += 7)
        value |= ((byte = cursor_u8(in)) & 0x7f) << shift;
    return value;
}

// A series holds changes of a value, each with the amount of code that it lasts for. Negative if
// it does not reach the address.
static int32_t value_at(const struct go_table *table, const struct go_function *function,
                        uint32_t series, uint64_t address)
{
    struct cursor in = at(table, table->values, series);
    uint32_t value = UINT32_MAX;
    uint64_t end = function->code.start;
    for (unsigned step = 0; series && step < MOST_STEPS; step++) {
        uint32_t change = varint(&in);
        if (in.failed || (!change && step))
            break;
        value += change & 1 ? ~(change >> 1) : change >> 1;
        end += (uint64_t)varint(&in) * table->instruction_size;
        if (address < end)
            return (int32_t)value;
    }
    return -1;
}

bool go_table_function(const struct go_table *table, uint64_t address, struct extent *found)
{
    struct go_function function;
    if (!find(table, address, &function))
        return false;
    *found = function.code;
    return true;
}

char *go_table_name(const struct go_table *table, uint64_t address)
{
    struct go_function function;
    const char *name =
        find(table, address, &function) ? string_at(table, table->names, function.name) : "";
    return *name ? xstrndup(name, LONGEST_NAME) : NULL;
}

struct source_line go_table_line(const struct go_table *table, uint64_t address)
{
    struct go_function function;
    if (!find(table, address, &function))
        return (struct source_line){0};
    int32_t file = value_at(table, &function, function.files, address);
    const char *path =
        file < 0
            ? ""
            : string_at(table, table->files,
                        number_at(table, table->units, (uint64_t)function.unit + (uint64_t)file));
    return source_line_of(path, value_at(table, &function, function.lines, address));
}

struct frame_rule go_table_rule(const struct go_table *table, uint64_t address)
{
    struct go_function function;
    int32_t size = find(table, address, &function)
                       ? value_at(table, &function, function.frame_sizes, address)
                       : -1;
    if (size < 0 || size > (int32_t)GIB)
        return (struct frame_rule){.kind = RULE_NONE};
    if (function.flags & TOP_FRAME)
        return (struct frame_rule){.kind = RULE_OUTERMOST};
    bool calls_c = table->machine == EM_X86_64 &&
                   !strcmp(string_at(table, table->names, function.name), "runtime.asmcgocall");
    if ((function.flags & WRITES_SP) && !calls_c)
        return (struct frame_rule){.kind = RULE_SWITCH};
    if (table->machine == EM_X86_64)
        return (struct frame_rule){calls_c ? RULE_CGO : RULE_CALLED,
                                   .cfa = {BASE_SP, .offset = size + WORD},
                                   .ip = {BASE_CFA, true, .offset = -WORD}};
    // With a link register, a function that has a frame keeps its return address at the bottom.
    return (struct frame_rule){RULE_CALLED, .cfa = {BASE_SP, .offset = size},
                               .ip = {size ? BASE_SP : BASE_LINK, .is_stored = size}};
}
