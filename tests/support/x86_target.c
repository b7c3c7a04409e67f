#include "support/x86_target.h"

#include "pagesnoop/base/cleanup.h"

struct sample sample_function(const char *hex, struct registers registers)
{
    AUTO(fake_target_deinit) struct fake_target target;
    fake_target_init(&target, &isa_x86, LANDING_AFTER);
    if (registers.bits == 32)
        target.code_start = FAKE_LOW;
    fake_target_load(&target, hex);
    return fake_target_sample(&target, registers);
}
