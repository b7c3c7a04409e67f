// What the recorder reads of a mapped file: its layout, symbols, names and unwind tables.
#include "pagesnoop/base/file.h"
#include "pagesnoop/symbols/binary.h"

#include <sys/mman.h>

static void look_up(struct binary *binary, uint64_t address)
{
    struct extent found;
    for (enum symbol_kind kind = 0; kind < SYMBOL_KIND_COUNT; kind++)
        if (binary_find(binary, kind, address, &found))
            free(binary_name(binary, kind, found));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int fd = memfd_create("elf", MFD_CLOEXEC);
    if (!file_write_all(fd, data, size))
        abort();
    struct binary *binary = binary_create(fd);
    if (!binary)
        return 0;
    VECTOR_FOR_EACH(segment, &binary->file->segments)
        for (uint64_t eighth = 0; eighth < 8; eighth++)
            look_up(binary, segment->address + segment->memory_size / 8 * eighth);
    binary_destroy(binary);
    return 0;
}
