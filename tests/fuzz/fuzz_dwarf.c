// What a report reads of a file's debug information: lines, inlined calls, types and layouts.
#include "libelf_leak.h"
#include "pagesnoop/base/file.h"
#include "pagesnoop/types/type_finder.h"

#include <sys/mman.h>

enum {
    MOST_ADDRESSES = 256
};

static void look_up(struct binary *binary, struct debug_info *info, struct type_finder *finder,
                    uint64_t address)
{
    struct source_line line = binary_line(binary, info, address, address + 64);
    source_line_deinit(&line);
    AUTO(typed_access_deinit) struct typed_access access = type_finder_find(finder, address, 0);
    if (!access.untyped != !!access.field)
        abort();
    if (access.layout) {
        layout members = type_finder_layout(finder, access.layout, 2);
        layout_deinit(&members);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int fd = memfd_create("elf", MFD_CLOEXEC);
    if (!file_write_all(fd, data, size))
        abort();
    struct binary *binary = binary_create(fd);
    if (!binary)
        return 0;
    struct debug_info *info = debug_info_create(binary);
    struct type_finder *finder = type_finder_create(binary, info);
    for (uint64_t i = 0; i < MOST_ADDRESSES; i++)
        look_up(binary, info, finder, binary->file->text_address + i * 3);
    type_finder_destroy(finder);
    debug_info_destroy(info);
    binary_destroy(binary);
    return 0;
}
