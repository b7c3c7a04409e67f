#include "pagesnoop/pages/folios.h"

#include "pagesnoop/base/cleanup.h"

#include <fcntl.h>
#include <linux/kernel-page-flags.h>

enum {
    HIGHEST_ORDER = 22
};

void folio_reader_init(struct folio_reader *reader)
{
    *reader = (struct folio_reader){.fd = open("/proc/kpageflags", O_RDONLY | O_CLOEXEC)};
}

void folio_reader_deinit(struct folio_reader *reader)
{
    close_fd(&reader->fd);
}

void folio_reader_forget(struct folio_reader *reader)
{
    reader->count = 0;
}

uint64_t frame_flags(const struct folio_reader *reader, uint64_t frame)
{
    uint64_t flags = 0;
    return pread(reader->fd, &flags, sizeof(flags), (off_t)(frame * sizeof(flags))) == sizeof(flags)
               ? flags
               : PAGE_FLAG(KPF_NOPAGE);
}

// A page that is no longer mapped was freed or moved after its frame was read.
static bool is_in_use(uint64_t flags)
{
    return flags & (PAGE_FLAG(KPF_MMAP) | PAGE_FLAG(KPF_ZERO_PAGE));
}

static bool is_tail(const struct folio_reader *reader, uint64_t frame)
{
    return frame_flags(reader, frame) & PAGE_FLAG(KPF_COMPOUND_TAIL);
}

uint64_t folio_pages(struct folio_reader *reader, uint64_t frame)
{
    if (!frame || reader->fd < 0)
        return 0;
    if (frame - reader->first < reader->count)
        return reader->count;
    uint64_t flags = frame_flags(reader, frame);
    if (!(flags & (PAGE_FLAG(KPF_COMPOUND_HEAD) | PAGE_FLAG(KPF_COMPOUND_TAIL))))
        return is_in_use(flags) && !(flags & PAGE_FLAG(KPF_THP)) ? 1 : 0;

    // A folio is aligned to its size, so its head is found by clearing low bits.
    uint64_t head = frame;
    while (head && (flags & PAGE_FLAG(KPF_COMPOUND_TAIL))) {
        head &= head - 1;
        flags = frame_flags(reader, head);
    }
    if (!(flags & PAGE_FLAG(KPF_COMPOUND_HEAD)))
        return 0;
    for (uint64_t count = UINT64_C(2) << log2_u64(frame - head);
         count <= UINT64_C(1) << HIGHEST_ORDER && head % count == 0; count *= 2) {
        if (is_tail(reader, head + count))
            continue;
        // A folio that is being freed or built lacks tails, and would look smaller.
        flags = frame_flags(reader, head);
        if (!(flags & PAGE_FLAG(KPF_COMPOUND_HEAD)) || !is_in_use(flags) ||
            is_tail(reader, head + count))
            return 0;
        reader->first = head;
        reader->count = count;
        return count;
    }
    return 0;
}
