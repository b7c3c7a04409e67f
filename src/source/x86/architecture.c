#include "pagesnoop/source/architecture.h"

#include "pagesnoop/base/alloc.h"
#include "pagesnoop/source/x86/instruction.h"
#include "source/x86/registers.h"

#include <asm/perf_regs.h>

// By enum x86_register.
static const uint8_t perf_registers[X86_GENERAL_COUNT] = {
    PERF_REG_X86_AX,  PERF_REG_X86_CX,  PERF_REG_X86_DX,  PERF_REG_X86_BX,
    PERF_REG_X86_SP,  PERF_REG_X86_BP,  PERF_REG_X86_SI,  PERF_REG_X86_DI,
    PERF_REG_X86_R8,  PERF_REG_X86_R9,  PERF_REG_X86_R10, PERF_REG_X86_R11,
    PERF_REG_X86_R12, PERF_REG_X86_R13, PERF_REG_X86_R14, PERF_REG_X86_R15,
};

static bool read_registers(const struct perf_sample *tick, struct registers *registers)
{
    registers->bits = tick->register_abi == PERF_SAMPLE_REGS_ABI_32 ? 32 : 64;
    for (size_t i = 0; i < X86_GENERAL_COUNT; i++)
        if (!perf_sample_register(tick, perf_registers[i], &registers->values[i]))
            return false;
    return perf_sample_register(tick, PERF_REG_X86_IP, &registers->values[REGISTER_IP]) &&
           perf_sample_register(tick, PERF_REG_X86_FLAGS, &registers->values[REGISTER_FLAGS]);
}

static char *disassemble(const void *bytes, size_t size, unsigned bits)
{
    ZydisDecoder decoder = decoder_for(bits);
    struct instruction instruction;
    ZydisFormatter formatter;
    ZydisFormatterInit(&formatter, ZYDIS_FORMATTER_STYLE_INTEL);
    ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYAN_FALSE);
    ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_DISP_PADDING,
                              ZYDIS_PADDING_DISABLED);
    char text[128];
    bool valid = ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, bytes, size, &instruction.info,
                                                     instruction.operands)) &&
                 ZYAN_SUCCESS(ZydisFormatterFormatInstruction(
                     &formatter, &instruction.info, instruction.operands,
                     instruction.info.operand_count_visible, text, sizeof(text),
                     ZYDIS_RUNTIME_ADDRESS_NONE, NULL));
    return valid ? xstrdup(text) : NULL;
}

const struct architecture architecture_x86 = {
    .isa = &isa_x86,
    // All but the segment registers, which lie between the flags and r8.
    .register_mask = ((1 << PERF_REG_X86_CS) - 1) | 0xff << PERF_REG_X86_R8,
    .stack_pointer = PERF_REG_X86_SP,
    .read_registers = read_registers,
    .disassemble = disassemble,
    .breakpoint_length = sizeof(long),
};
