// Address recovery on arbitrary code and registers. The input is a byte of switches, one byte for
// each register, two for the flags, and the code, which is sampled at many of its offsets.
#include "pagesnoop/base/cursor.h"
#include "support/x86_target.h"

enum {
    MOST_SAMPLES = 48
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor in = cursor_over(data, size);
    uint8_t switches = cursor_u8(&in);
    struct registers registers = {.bits = switches & 1 ? 32 : 64};
    for (size_t i = 0; i < X86_GENERAL_COUNT; i++)
        registers.values[i] = fake_register_value(cursor_u8(&in));
    registers.values[REGISTER_FLAGS] = cursor_u16(&in) | (switches & 2 ? X86_RESUME : 0);

    AUTO(fake_target_deinit) struct fake_target target;
    fake_target_init(&target, &isa_x86, LANDING_AFTER);
    target.file = switches >> 2 & 1;
    target.has_function = switches & 8;
    target.link = fake_register_value(switches);
    target.code_size = min_u64(in.left, sizeof(target.code));
    cursor_read(&in, target.code, target.code_size);

    size_t stride = target.code_size / MOST_SAMPLES + 1;
    for (target.marked = 0; target.marked < target.code_size; target.marked += stride) {
        struct sample sample = fake_target_sample(&target, registers);
        if (!fake_sample_is_consistent(&sample, &target))
            abort();
        if (!target.file && (switches & 16)) {
            target.code[target.marked / 2] ^= switches;
            fake_target_sample(&target, registers);
        }
    }
    return 0;
}
