// One decoded instruction: where it leads and which memory it touches.
#pragma once

#include "pagesnoop/model/sample.h"
#include "pagesnoop/source/recovery/flow.h"

#include <Zydis/Zydis.h>

struct instruction {
    size_t offset; // in its listing
    ZydisDecodedInstruction info;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

enum {
    NO_CONDITION = -1
};

// For programs of 64 or 32 bits.
ZydisDecoder decoder_for(unsigned bits);

// These three also work on what Zydis decodes in its minimal mode.
enum flow instruction_flow(const ZydisDecodedInstruction *info);
// For FLOW_BRANCH and FLOW_JUMP. A target before the listing wraps around to a huge offset.
size_t instruction_target(const ZydisDecodedInstruction *info, size_t offset);
// The condition code, 0 to 15, of a branch that tests the flags; else NO_CONDITION.
int instruction_condition(const ZydisDecodedInstruction *info);

bool condition_holds(unsigned condition, uint64_t flags);

// The operand that a sample of this instruction stands for, or NULL if it touches no data. Of two,
// it is the one that the program names rather than the stack, or else the destination.
const ZydisDecodedOperand *instruction_access(const struct instruction *instruction);
// The operand that a string copy reads, or NULL for any other instruction.
const ZydisDecodedOperand *instruction_copy_source(const struct instruction *instruction);
enum op access_op(const ZydisDecodedOperand *access);

bool instruction_is_padding(const struct instruction *instruction);
bool instruction_is_string(const struct instruction *instruction);
bool instruction_repeats(const struct instruction *instruction);
// A prefetch or a masked access: it completes even if nothing is mapped at its address.
bool instruction_may_skip_access(const struct instruction *instruction);
// Whether some CPU retires it as one with a conditional branch that follows.
bool instruction_fuses(const struct instruction *instruction);
// Whether it does nothing but replace a whole general register with a value from memory.
bool instruction_is_plain_load(const struct instruction *instruction);

// The enum x86_register that holds this general register or part of one; else -1.
int general_register(ZydisRegister name);
