// Walks a sampled stack from its registers and a copy of its top. It follows only the instruction,
// stack and frame pointers, and stops rather than guess.
#pragma once

#include "pagesnoop/base/cursor.h"
#include "pagesnoop/symbols/frame_rule.h"

enum {
    MOST_FRAMES = 512
};

struct unwind_start {
    unsigned machine; // EM_X86_64 or EM_AARCH64
    uint64_t ip, sp, fp, link;
    struct cursor stack; // from sp up
};

// The process, as the unwinder needs it.
struct unwind_target {
    // False where there is no code.
    bool (*find_rule)(struct unwind_target *target, uint64_t address, struct frame_rule *rule);
    size_t (*read_code)(struct unwind_target *target, uint64_t address, void *bytes, size_t size);
    // For code without a rule.
    bool (*keeps_frame_pointer)(struct unwind_target *target, uint64_t address);
    // Optional: a rule from the instructions that lead on from `ip`, or RULE_NONE.
    struct frame_rule (*derive_rule)(struct unwind_target *target, uint64_t ip);
};

// Why a stack's outer callers are unknown.
enum cut {
    CUT_UNEXPLAINED,
    CUT_DEEP,
    CUT_NO_RULE,
    CUT_SWITCH,
    CUT_SKID,
};

// The innermost address comes first. A caller's lies within its call.
struct unwound_stack {
    uint64_t addresses[MOST_FRAMES];
    size_t count;
    bool is_complete;
    // If it is not:
    enum cut cut;
    uint64_t culprit; // the address for which a rule was lacking
    uint64_t sp;      // in the outermost frame
};

// Appends to `stack`.
void unwind(struct unwind_target *target, const struct unwind_start *start,
            struct unwound_stack *stack);

// Judges x86-64 code by the last prologue in the bytes that lead up to it.
bool prologue_keeps_frame_pointer(const uint8_t *code, size_t size);
