#include "pagesnoop/code/unwinder.h"

#include <elf.h>

#include "pagesnoop/base/util.h"

// Above these, arm64 keeps the signature of a return address.
#define ARM64_ADDRESS_BITS ((UINT64_C(1) << 48) - 1)
#define LARGEST_FUNCTION (64 * KIB)
// A shorter copy ends where the stack does, or at an untouched page of a large frame.
#define SHORTEST_FULL_COPY (4 * KIB)
#define LARGEST_FRAME (8 * MIB)

enum {
    WORD = 8
};

// A register of 0 is unknown.
struct walk {
    struct unwind_target *target;
    const struct unwind_start *start;
    uint64_t ip, registers[BASE_COUNT];
    bool is_interrupted; // it is at any instruction, and not in a call
    bool has_overrun;    // the last return address lay beyond the copy
};

static const struct frame_rule by_frame_pointer = {RULE_CALLED,
                                                   {BASE_FP, .offset = 2 * WORD},
                                                   {BASE_FP, true, .offset = WORD},
                                                   {BASE_FP, .is_stored = true}};

static uint64_t stack_word(const struct walk *walk, uint64_t address)
{
    struct cursor in = walk->start->stack;
    cursor_take(&in, address - walk->start->sp);
    return cursor_u64(&in);
}

static uint64_t address_of(const struct walk *walk, struct rule_value value)
{
    uint64_t base = walk->registers[value.base];
    return base ? base + (uint64_t)value.offset : 0;
}

static uint64_t value_of(const struct walk *walk, struct rule_value value)
{
    uint64_t address = address_of(walk, value);
    if (!value.is_stored)
        return address;
    uint64_t word = stack_word(walk, address);
    return word ? word + (uint64_t)value.addend : 0;
}

static bool starts_with_bytes(const uint8_t *code, size_t size, const char *bytes)
{
    return size >= strlen(bytes) && !memcmp(code, bytes, strlen(bytes));
}

// mov rbp, rsp has two encodings.
static bool sets_frame_pointer(const uint8_t *code, size_t size)
{
    return starts_with_bytes(code, size, "\x48\x89\xe5") ||
           starts_with_bytes(code, size, "\x48\x8b\xec");
}

// .NET makes room first, may clear the vector registers, and then has lea rbp, [rsp+room].
static bool points_back_over_room(const uint8_t *code, size_t size, size_t subtraction)
{
    size_t at = min_u64(subtraction, size);
    at += starts_with_bytes(code + at, size - at, "\xc5\xf8\x77") ? 3 : 0;
    return starts_with_bytes(code + at, size - at, "\x48\x8d\x6c\x24") ||
           starts_with_bytes(code + at, size - at, "\x48\x8d\xac\x24");
}

// A .NET method that takes over in mid-loop has mov rax, [rbp]; push rax. That skips a caller.
static bool copies_callers_frame(const uint8_t *code, size_t size)
{
    const uint8_t copy[] = {0x48, 0x8b, 0x45, 0x00, 0x50};
    if (size < sizeof(copy) || memcmp(code, copy, sizeof(copy)) != 0)
        return false;
    code += sizeof(copy);
    size -= sizeof(copy);
    return sets_frame_pointer(code, size) || starts_with_bytes(code, size, "\x48\x83\xec") ||
           starts_with_bytes(code, size, "\x48\x81\xec");
}

bool prologue_keeps_frame_pointer(const uint8_t *code, size_t size)
{
    for (size_t left = 1; left <= size; left++) {
        const uint8_t *at = code + size - left;
        if (*at == 0x55 && sets_frame_pointer(at + 1, left - 1))
            return true;
        if (copies_callers_frame(at, left))
            return false;
        // The JVM saves rbp by a push or a store, and by default then uses it for other things.
        if (starts_with_bytes(at, left, "\x55\x48\x83\xec") ||
            starts_with_bytes(at, left, "\x55\x48\x81\xec"))
            return points_back_over_room(at + 1, left - 1, at[2] == 0x83 ? 4 : 7);
        if (left >= 12 && starts_with_bytes(at, left, "\x48\x81\xec") &&
            starts_with_bytes(at + 7, left - 7, "\x48\x89\x6c\x24"))
            return sets_frame_pointer(at + 12, left - 12);
    }
    return true;
}

// Whether an x86-64 call could end at this address. Sets `callee` for a direct one.
static bool follows_call(const struct walk *walk, uint64_t address, uint64_t *callee)
{
    uint8_t code[7];
    struct frame_rule ignored;
    if (!walk->target->find_rule(walk->target, address - 1, &ignored) ||
        walk->target->read_code(walk->target, address - sizeof(code), code, sizeof(code)) !=
            sizeof(code))
        return false;
    int32_t distance;
    memcpy(&distance, code + 3, sizeof(distance));
    *callee = code[2] == 0xe8 ? address + (uint64_t)distance : 0;
    for (size_t i = 0; i + 1 < sizeof(code); i++)
        if (code[i] == 0xff && (code[i + 1] & 0x38) == 0x10)
            return true;
    return *callee;
}

// At its start, at its end, or throughout if it is small, a function has no frame of its own. The
// frame pointer is then its caller's, and would skip that caller.
static struct frame_rule x86_interrupted_rule(const struct walk *walk)
{
    struct frame_rule frameless = {RULE_CALLED,
                                   {BASE_SP, .offset = WORD},
                                   {BASE_CFA, true, .offset = -WORD},
                                   {.base = BASE_FP}};
    uint8_t code[3] = {0};
    walk->target->read_code(walk->target, walk->ip, code, sizeof(code));
    if (sets_frame_pointer(code, sizeof(code))) {
        frameless.cfa.offset += WORD;
        return frameless;
    }
    uint64_t callee = 0;
    if (!follows_call(walk, stack_word(walk, walk->registers[BASE_SP]), &callee))
        return by_frame_pointer;
    bool returns = code[0] == 0xc3 || code[0] == 0xc2;
    bool begins = code[0] == 0x55 && code[1] == 0x48;
    return returns || begins || walk->ip - callee < LARGEST_FUNCTION
               ? frameless
               : (struct frame_rule){.kind = RULE_UNUSABLE};
}

// Whether this address follows a bl or a blr, in a function that has an unwind table.
static bool arm64_follows_call_with_table(const struct walk *walk, uint64_t address)
{
    uint32_t code;
    struct frame_rule rule;
    return walk->target->find_rule(walk->target, address - 1, &rule) && rule.kind != RULE_NONE &&
           walk->target->read_code(walk->target, address - sizeof(code), &code, sizeof(code)) ==
               sizeof(code) &&
           ((code & 0xfc000000) == 0x94000000 || (code & 0xfffffc1f) == 0xd63f0000);
}

// The same on arm64, where the link register of a function with a frame is either what it saved
// there or a return address within itself. The vdso and the PLT have neither table nor frame.
static struct frame_rule arm64_interrupted_rule(const struct walk *walk)
{
    uint64_t link = walk->registers[BASE_LINK] & ARM64_ADDRESS_BITS;
    if (link == (value_of(walk, by_frame_pointer.ip) & ARM64_ADDRESS_BITS))
        return by_frame_pointer;
    if (arm64_follows_call_with_table(walk, link))
        return (struct frame_rule){
            RULE_CALLED, {.base = BASE_SP}, {.base = BASE_LINK}, {.base = BASE_FP}};
    return walk->ip - link < KIB ? by_frame_pointer : (struct frame_rule){.kind = RULE_UNUSABLE};
}

// A call that never returns is followed by other code, whose way out says nothing of this frame.
static bool fits_stack(struct walk walk, struct frame_rule rule)
{
    uint64_t cfa = walk.registers[BASE_CFA] = value_of(&walk, rule.cfa), callee;
    uint64_t ip = value_of(&walk, rule.ip);
    return (walk.is_interrupted || cfa % (2 * WORD) == 0) &&
           (ip ? follows_call(&walk, ip, &callee) : cfa > walk.start->sp + walk.start->stack.left);
}

// A C library starts a program or a thread by a call whose result it hands to exit.
static bool passes_result_on(const struct walk *walk)
{
    uint8_t code[4];
    uint64_t callee;
    size_t size = walk->target->read_code(walk->target, walk->ip, code, sizeof(code));
    return !walk->is_interrupted && follows_call(walk, walk->ip, &callee) && !callee &&
           (starts_with_bytes(code, size, "\x89\xc7\xe8") ||
            starts_with_bytes(code, size, "\x48\x89\xc7\xe8"));
}

static struct frame_rule derived_rule(const struct walk *walk)
{
    struct frame_rule rule = {.kind = RULE_NONE};
    if (walk->start->machine == EM_X86_64 && walk->target->derive_rule)
        rule = walk->target->derive_rule(walk->target, walk->ip);
    if (rule.kind == RULE_NONE || (rule.kind == RULE_CALLED && fits_stack(*walk, rule)))
        return rule;
    return (struct frame_rule){.kind = passes_result_on(walk) ? RULE_OUTERMOST : RULE_NONE};
}

static struct frame_rule rule_without_table(const struct walk *walk, uint64_t address)
{
    bool is_x86 = walk->start->machine == EM_X86_64;
    if (is_x86 && !walk->target->keeps_frame_pointer(walk->target, address))
        return (struct frame_rule){.kind = RULE_UNUSABLE};
    if (!walk->is_interrupted)
        return by_frame_pointer;
    return is_x86 ? x86_interrupted_rule(walk) : arm64_interrupted_rule(walk);
}

static bool step(struct walk *walk, struct frame_rule rule, uint64_t address)
{
    uint64_t *registers = walk->registers, sp = registers[BASE_SP], below = registers[BASE_CFA];
    bool is_arm64 = walk->start->machine == EM_AARCH64, has_table = rule.kind != RULE_NONE;
    if (!has_table)
        rule = rule_without_table(walk, address);
    if ((rule.kind != RULE_CALLED && rule.kind != RULE_SIGNAL) || rule.cfa.base == BASE_CFA)
        return false;
    uint64_t cfa = value_of(walk, rule.cfa);
    // On arm64 a frame pointer does not tell the stack pointer, but points at the saved one.
    if (!sp && rule.fp.base == BASE_CFA && rule.fp.is_stored && registers[BASE_FP])
        cfa = registers[BASE_FP] - (uint64_t)rule.fp.offset;
    if (!cfa || (rule.kind != RULE_SIGNAL && cfa < below + !walk->is_interrupted))
        return false;
    registers[BASE_CFA] = cfa;
    walk->ip = value_of(walk, rule.ip) & (is_arm64 ? ARM64_ADDRESS_BITS : UINT64_MAX);
    uint64_t copied = walk->start->stack.left;
    uint64_t beyond = address_of(walk, rule.ip) + WORD - 1 - (walk->start->sp + copied);
    walk->has_overrun = !walk->ip && beyond < LARGEST_FRAME &&
                        (copied >= SHORTEST_FULL_COPY || (has_table && beyond >= KIB));
    // An epilogue has restored what it popped, though the table still points there.
    if (!walk->is_interrupted || !rule.fp.is_stored || address_of(walk, rule.fp) >= sp)
        registers[BASE_FP] = value_of(walk, rule.fp);
    registers[BASE_SP] = is_arm64 && !has_table ? 0 : cfa;
    registers[BASE_LINK] = 0;
    walk->is_interrupted = rule.kind == RULE_SIGNAL;
    return walk->ip;
}

void unwind(struct unwind_target *target, const struct unwind_start *start,
            struct unwound_stack *stack)
{
    struct walk walk = {target,
                        start,
                        start->ip,
                        {[BASE_CFA] = start->sp,
                         [BASE_SP] = start->sp,
                         [BASE_FP] = start->fp,
                         [BASE_LINK] = start->link},
                        true,
                        false};
    stack->is_complete = false;
    stack->culprit = 0;
    struct frame_rule rule = {.kind = RULE_NONE};
    while (stack->count < MOST_FRAMES) {
        uint64_t address = walk.ip - !walk.is_interrupted;
        if (!target->find_rule(target, address, &rule))
            break;
        stack->addresses[stack->count++] = address;
        stack->sp = walk.registers[BASE_SP];
        if (rule.kind == RULE_NONE)
            rule = derived_rule(&walk);
        stack->culprit = rule.kind == RULE_NONE || rule.kind == RULE_UNUSABLE ? address : 0;
        stack->is_complete = rule.kind == RULE_OUTERMOST;
        if (stack->is_complete || !step(&walk, rule, address))
            break;
    }
    stack->cut = walk.has_overrun || stack->count == MOST_FRAMES     ? CUT_DEEP
                 : rule.kind == RULE_SWITCH || rule.kind == RULE_CGO ? CUT_SWITCH
                 : stack->culprit                                    ? CUT_NO_RULE
                                                                     : CUT_UNEXPLAINED;
}
