// The input is an image at address 0: an index at its start, and frames from there on.
#include "pagesnoop/base/cursor.h"
#include "pagesnoop/symbols/eh_frame.h"

static size_t read_image(const void *context, uint64_t address, void *bytes, size_t size)
{
    const struct cursor *image = context;
    if (address >= image->left)
        return 0;
    size = min_u64(size, image->left - address);
    memcpy(bytes, image->next + address, size);
    return size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor image = cursor_over(data, size);
    for (unsigned variant = 0; variant < 4; variant++) {
        struct eh_frame tables = {.read = read_image,
                                  .context = &image,
                                  .pointer_size = variant & 1 ? 4 : 8,
                                  .header = {0, variant & 2 ? size : 0},
                                  .frames = {0, size}};
        for (uint64_t address = 1; address; address <<= 4) {
            struct extent function;
            if (eh_frame_find(&tables, address, &function) &&
                address - function.start >= function.size)
                abort();
        }
        eh_frame_deinit(&tables);
    }
    return 0;
}
