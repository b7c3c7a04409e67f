#include "pagesnoop/perf/ring.h"

#include <errno.h>
#include <sys/mman.h>

struct error *ring_map(struct ring *ring, int fd, size_t data_pages)
{
    size_t size = (data_pages + 1) * (size_t)sysconf(_SC_PAGESIZE);
    // Without PROT_WRITE the kernel would ignore the tail and overwrite unread records.
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory != MAP_FAILED) {
        *ring = (struct ring){.control = memory, .mapped_size = size};
        return NULL;
    }
    int errnum = errno;
    struct error *error = error_errno(errnum, "cannot map a ring of %zu data pages", data_pages);
    if (errnum == EPERM)
        return error_hint(error, "rings are locked memory: pass a smaller --mmap-pages, raise "
                                 "`ulimit -l` or kernel.perf_event_mlock_kb, or grant "
                                 "CAP_IPC_LOCK");
    if (errnum == ENOMEM)
        return error_hint(error, "pass a smaller --mmap-pages");
    return error;
}

void ring_over(struct ring *ring, void *memory)
{
    *ring = (struct ring){.control = memory};
}

void ring_unmap(struct ring *ring)
{
    if (ring->mapped_size)
        munmap(ring->control, ring->mapped_size);
    *ring = (struct ring){0};
}

size_t ring_drain(struct ring *ring, struct buffer *out)
{
    struct perf_event_mmap_page *control = ring->control;
    // Acquire: the records below the head are complete.
    uint64_t head = __atomic_load_n(&control->data_head, __ATOMIC_ACQUIRE);
    uint64_t tail = control->data_tail;
    uint64_t capacity = control->data_size;
    uint64_t unread = head - tail;
    if (!unread)
        return 0;

    // More than the ring holds would mean that the writer ignored the tail: nothing is intact.
    if (unread > capacity) {
        unread = 0;
    } else {
        const uint8_t *data = (const uint8_t *)control + control->data_offset;
        uint64_t start = tail & (capacity - 1);
        uint64_t before_wrap = min_u64(unread, capacity - start);
        buffer_append(out, data + start, before_wrap);
        buffer_append(out, data, unread - before_wrap);
    }
    // Release: the copy is finished before the kernel may reuse the space.
    __atomic_store_n(&control->data_tail, head, __ATOMIC_RELEASE);
    return unread;
}
