// The input is an image at address 0: an index at its start, and frames from there on.
#include "pagesnoop/base/cursor.h"
#include "pagesnoop/symbols/eh_frame.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uint64_t start = eh_frame_start(data, size, 0);
    start = start < size ? start : 0;
    for (unsigned pointer_size = 4; pointer_size <= 8; pointer_size *= 2) {
        extent_list functions = {0};
        eh_frame_list(data + start, size - start, start, pointer_size, &functions);
        VECTOR_FOR_EACH(function, &functions)
            if (!function->size ||
                (function > functions.items && function[-1].start > function->start))
                abort();
        VECTOR_FREE(&functions);
    }
    return 0;
}
