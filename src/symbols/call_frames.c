#include "pagesnoop/symbols/call_frames.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <stdlib.h>

#include "pagesnoop/base/alloc.h"
#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/base/util.h"
#include "pagesnoop/symbols/dwarf_image.h"

#define LARGEST_FRAMES (256 * MIB)

enum {
    DEEPEST_EXPRESSION = 8,
    NO_REGISTER = 255
};

// The numbers that DWARF gives the registers.
static const struct registers {
    unsigned machine;
    uint64_t sp, fp, link, ip;
} machines[] = {{EM_X86_64, 7, 6, NO_REGISTER, 16}, {EM_AARCH64, 31, 29, 30, 32}};

struct call_frames {
    const struct registers *registers;
    Elf *elf;
    struct dwarf_image *image; // in place of that, for .debug_frame
    Dwarf_CFI *table;
};

static struct call_frames *create_empty(const struct elf_file *file)
{
    struct call_frames *frames = xcalloc(1, sizeof(*frames));
    for (size_t i = 0; i < ARRAY_SIZE(machines); i++)
        if (machines[i].machine == file->machine && file->pointer_size == 8)
            frames->registers = &machines[i];
    return frames;
}

struct call_frames *call_frames_create(struct elf_file *file)
{
    struct call_frames *frames = create_empty(file);
    if (frames->registers && file->eh_frame.size <= LARGEST_FRAMES)
        frames->elf = elf_begin(file->fd, ELF_C_READ, NULL);
    frames->table = frames->elf ? dwarf_getcfi_elf(frames->elf) : NULL;
    return frames;
}

struct call_frames *call_frames_create_for_debugging(struct elf_file *file)
{
    struct dwarf_image *image = dwarf_image_create_with(file, ".debug_frame", LARGEST_FRAMES);
    if (!image)
        return NULL;
    struct call_frames *frames = create_empty(file);
    frames->image = image;
    frames->table = frames->registers ? dwarf_getcfi(image->dwarf) : NULL;
    return frames;
}

void call_frames_destroy(struct call_frames *frames)
{
    if (!frames)
        return;
    if (frames->elf)
        dwarf_cfi_end(frames->table);
    dwarf_image_destroy(frames->image);
    elf_end(frames->elf);
    free(frames);
}

// A number that is known, or a rule_value with room for any offset.
struct operand {
    bool is_number, is_stored;
    enum rule_base base;
    uint64_t offset, addend;
};

static struct operand number(uint64_t value)
{
    return (struct operand){.is_number = true, .offset = value};
}

static struct operand plus(struct operand value, uint64_t addend)
{
    *(value.is_stored ? &value.addend : &value.offset) += addend;
    return value;
}

static struct operand load(struct operand address)
{
    bool is_simple = !address.is_number && !address.is_stored;
    address.is_stored = true;
    return is_simple ? address : (struct operand){0};
}

// The instruction pointer is known as far as it matters: the PLT's rule asks for its lowest bits.
static struct operand in_register(const struct registers *registers, uint64_t which,
                                  uint64_t address)
{
    if (which == registers->ip)
        return number(address);
    if (which == registers->link)
        return (struct operand){.base = BASE_LINK};
    if (which == registers->fp)
        return (struct operand){.base = BASE_FP};
    return (struct operand){.base = which == registers->sp ? BASE_SP : BASE_UNKNOWN};
}

static struct operand combine(unsigned operation, struct operand left, struct operand right)
{
    if (operation == DW_OP_plus && right.is_number)
        return plus(left, right.offset);
    if (!left.is_number || !right.is_number)
        return (struct operand){0};
    if (operation == DW_OP_and)
        return number(left.offset & right.offset);
    if (operation == DW_OP_ge)
        return number(left.offset >= right.offset);
    return operation == DW_OP_shl && right.offset < 64 ? number(left.offset << right.offset)
                                                       : (struct operand){0};
}

// Works an expression out as far as that can be done without the registers.
static struct operand evaluate(const struct registers *registers, const Dwarf_Op *ops, size_t count,
                               uint64_t address)
{
    struct operand stack[DEEPEST_EXPRESSION + 2] = {0}, *top = stack + 1;
    for (const Dwarf_Op *op = ops; op < ops + count; op++) {
        if (top == stack || top == stack + DEEPEST_EXPRESSION)
            return (struct operand){0};
        if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31) {
            *++top = number(op->atom - DW_OP_lit0);
        } else if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31) {
            *++top = plus(in_register(registers, op->atom - DW_OP_breg0, address), op->number);
        } else if (op->atom == DW_OP_bregx) {
            *++top = plus(in_register(registers, op->number, address), op->number2);
        } else if (op->atom == DW_OP_call_frame_cfa) {
            *++top = (struct operand){.base = BASE_CFA};
        } else if (op->atom == DW_OP_plus_uconst) {
            *top = plus(*top, op->number);
        } else if (op->atom == DW_OP_deref) {
            *top = load(*top);
        } else {
            top--;
            *top = combine(op->atom, top[0], top[1]);
        }
    }
    return *top;
}

static struct rule_value narrow(struct operand value)
{
    struct rule_value result = {value.base, value.is_stored, (int32_t)value.offset,
                                (int32_t)value.addend};
    bool fits = result.offset == (int64_t)value.offset && result.addend == (int64_t)value.addend;
    return fits ? result : (struct rule_value){0};
}

// False if the caller has no such register.
static bool saved_register(const struct registers *registers, Dwarf_Frame *frame, uint64_t which,
                           uint64_t address, struct rule_value *value)
{
    Dwarf_Op room[3], *ops = NULL;
    size_t count = 0;
    *value = (struct rule_value){0};
    if (dwarf_frame_register(frame, (int)which, room, &ops, &count))
        return true;
    if (!count && ops)
        return false;
    if (!count || ops->atom == DW_OP_regx)
        *value = narrow(in_register(registers, count ? ops->number : which, address));
    else if (ops[count - 1].atom == DW_OP_stack_value)
        *value = narrow(evaluate(registers, ops, count - 1, address));
    else
        *value = narrow(load(evaluate(registers, ops, count, address)));
    return true;
}

struct frame_rule call_frames_rule(struct call_frames *frames, uint64_t address)
{
    AUTO_FREE Dwarf_Frame *frame = NULL;
    if (!frames || !frames->table || dwarf_cfi_addrframe(frames->table, address, &frame))
        return (struct frame_rule){.kind = RULE_NONE};
    const struct registers *registers = frames->registers;
    bool is_signal = false;
    int return_register = dwarf_frame_info(frame, NULL, NULL, &is_signal);
    Dwarf_Op *ops = NULL;
    size_t count = 0;
    if (return_register < 0 || dwarf_frame_cfa(frame, &ops, &count) || !count)
        return (struct frame_rule){.kind = RULE_UNUSABLE};
    struct frame_rule rule = {is_signal ? RULE_SIGNAL : RULE_CALLED,
                              .cfa = narrow(evaluate(registers, ops, count, address))};
    if (!saved_register(registers, frame, (uint64_t)return_register, address, &rule.ip))
        rule.kind = RULE_OUTERMOST;
    saved_register(registers, frame, registers->fp, address, &rule.fp);
    return rule;
}
