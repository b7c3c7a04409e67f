#include "symbols/packed_symbols.h"

#include <lzma.h>
#include <sys/mman.h>

#include "pagesnoop/base/alloc.h"
#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/base/file.h"
#include "pagesnoop/base/util.h"

#define LARGEST (128 * MIB)

struct elf_file *packed_symbols_unpack(const struct elf_file *file)
{
    struct elf_part part = file->packed_symbols;
    if (!part.size || part.size > LARGEST)
        return NULL;
    AUTO_FREE uint8_t *packed = xmalloc(part.size);
    AUTO_CLOSE int fd = memfd_create("symbols", MFD_CLOEXEC);
    AUTO(lzma_end) lzma_stream stream = LZMA_STREAM_INIT;
    lzma_ret status = lzma_stream_decoder(&stream, LARGEST, 0);
    stream.next_in = packed;
    stream.avail_in = elf_file_read(file, part.offset, packed, part.size);
    while (status == LZMA_OK && stream.total_out < LARGEST) {
        uint8_t piece[16 << 10];
        stream.next_out = piece;
        stream.avail_out = sizeof(piece);
        status = lzma_code(&stream, LZMA_FINISH);
        if (!file_write_all(fd, piece, sizeof(piece) - stream.avail_out))
            return NULL;
    }
    return status == LZMA_STREAM_END ? elf_file_create_for_debugging(take_fd(&fd)) : NULL;
}
