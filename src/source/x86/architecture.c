#include "pagesnoop/source/architecture.h"

#include "pagesnoop/base/alloc.h"
#include "pagesnoop/source/x86/instruction.h"
#include "pagesnoop/source/x86/recovery.h"

#include <asm/perf_regs.h>

// By enum x86_register.
static const uint8_t perf_registers[X86_REGISTER_COUNT] = {
    PERF_REG_X86_AX,  PERF_REG_X86_CX,  PERF_REG_X86_DX,    PERF_REG_X86_BX,  PERF_REG_X86_SP,
    PERF_REG_X86_BP,  PERF_REG_X86_SI,  PERF_REG_X86_DI,    PERF_REG_X86_R8,  PERF_REG_X86_R9,
    PERF_REG_X86_R10, PERF_REG_X86_R11, PERF_REG_X86_R12,   PERF_REG_X86_R13, PERF_REG_X86_R14,
    PERF_REG_X86_R15, PERF_REG_X86_IP,  PERF_REG_X86_FLAGS,
};

static void *create(void)
{
    return recovery_create();
}

static void destroy(void *state)
{
    recovery_destroy(state);
}

static bool read_registers(const struct perf_sample *tick, struct x86_registers *registers)
{
    registers->bits = tick->register_abi == PERF_SAMPLE_REGS_ABI_32 ? 32 : 64;
    for (size_t i = 0; i < X86_REGISTER_COUNT; i++)
        if (!perf_sample_register(tick, perf_registers[i], &registers->values[i]))
            return false;
    // They differ for a tick in the kernel or in a virtual machine that the target runs.
    return registers->values[X86_IP] == tick->ip;
}

static void decode(struct decode_request *request, struct sample *sample)
{
    struct x86_registers registers;
    if (!read_registers(&request->record->sample, &registers))
        return;
    recovery_run(request->state, &registers, request->record->time, request, sample);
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
    // All but the segment registers, which lie between the flags and r8.
    .register_mask = ((1 << PERF_REG_X86_CS) - 1) | 0xff << PERF_REG_X86_R8,
    .stack_pointer = PERF_REG_X86_SP,
    .create = create,
    .destroy = destroy,
    .decode = decode,
    .disassemble = disassemble,
    .breakpoint_length = sizeof(long),
};
