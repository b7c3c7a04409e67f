#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/symbols/kallsyms.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FCLOSE FILE *list = size ? fmemopen((void *)data, size, "r") : NULL;
    struct kallsyms *symbols = list ? kallsyms_create(list) : NULL;
    for (unsigned shift = 0; symbols && shift < 64; shift++) {
        uint64_t address = UINT64_C(0xffffffff81000100) >> shift;
        struct extent found;
        for (enum symbol_kind kind = 0; kind < SYMBOL_KIND_COUNT; kind++) {
            const char *name = kallsyms_find(symbols, kind, address, &found);
            if (name && (strlen(name) > size || address - found.start >= found.size))
                abort();
        }
    }
    kallsyms_destroy(symbols);
    return 0;
}
