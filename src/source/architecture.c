#include "pagesnoop/source/architecture.h"

#ifdef PAGESNOOP_HAVE_ZYDIS
const struct architecture *const native_architecture = &architecture_x86;
#else
const struct architecture *const native_architecture = NULL;
#endif

char *disassemble_at(struct target_view *view, uint64_t ip, unsigned bits)
{
    uint8_t bytes[16];
    size_t size = view && native_architecture ? view->read_code(view, ip, bytes, sizeof(bytes)) : 0;
    return size ? native_architecture->disassemble(bytes, size, bits) : NULL;
}
