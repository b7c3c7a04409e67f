#include "pagesnoop/source/architecture.h"

#ifdef PAGESNOOP_HAVE_ZYDIS
const struct architecture *const native_architecture = &architecture_x86;
#elif defined(__aarch64__) && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
const struct architecture *const native_architecture = &architecture_arm64;
#else
const struct architecture *const native_architecture = NULL;
#endif

struct error *native_calibration(const struct calibration **calibration)
{
    static struct calibration measured;
    static bool is_measured;
    *calibration = NULL;
    if (!native_architecture || !native_architecture->chase)
        return NULL;
    if (!is_measured)
        TRY(calibration_measure(native_architecture->chase, &measured));
    is_measured = true;
    *calibration = &measured;
    return NULL;
}

char *disassemble_at(struct target_view *view, uint64_t ip, unsigned bits)
{
    uint8_t bytes[16];
    size_t size = view && native_architecture ? view->read_code(view, ip, bytes, sizeof(bytes)) : 0;
    return size ? native_architecture->disassemble(bytes, size, bits) : NULL;
}
