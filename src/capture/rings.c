#include "capture/rings.h"

#include "pagesnoop/base/clock.h"
#include "pagesnoop/host/machine.h"
#include "pagesnoop/perf/event.h"

#include <errno.h>

#define MOST_FURTHER_SETS_SIZE (128 * MIB)

enum {
    THREADS_A_SET = 64
};

static struct error *open_owners(struct rings *rings)
{
    struct perf_event_attr attr;
    perf_attr_init_idle(&attr);
    attr.watermark = 1; // with no figure: wake at half full
    CPU_LIST_FOR_EACH(cpu, &rings->cpus) {
        struct perf_target where = {.scope = SCOPE_TASK, .cpu = cpu};
        int fd = perf_open(&attr, &where, -1);
        if (fd < 0)
            return perf_open_error(errno, &attr, &where, "a ring's event");
        VECTOR_PUSH(&rings->all, (struct cpu_ring){.cpu = (unsigned)cpu, .fd = fd});
    }
    return NULL;
}

static void unmap_all(struct rings *rings)
{
    VECTOR_FOR_EACH(ring, &rings->all)
        ring_unmap(&ring->ring);
}

static struct error *map_last_set(struct rings *rings)
{
    for (size_t i = rings->all.count - rings->set_size; i < rings->all.count; i++)
        TRY(ring_map(&rings->all.items[i].ring, rings->all.items[i].fd, rings->data_pages));
    return NULL;
}

static void close_from(struct rings *rings, size_t first)
{
    while (rings->all.count > first) {
        struct cpu_ring *ring = &rings->all.items[--rings->all.count];
        ring_unmap(&ring->ring);
        close_fd(&ring->fd);
    }
}

struct error *rings_init(struct rings *rings, const struct cpu_list *cpus, size_t data_pages)
{
    *rings =
        (struct rings){.cpus = *cpus, .set_size = cpu_list_count(cpus), .data_pages = data_pages};
    TRY(open_owners(rings));
    for (;; rings->data_pages /= 2) {
        struct error *error = map_last_set(rings);
        if (!error || rings->data_pages == 1 || (error->errnum != EPERM && error->errnum != ENOMEM))
            return error;
        error_destroy(error);
        unmap_all(rings);
    }
}

void rings_deinit(struct rings *rings)
{
    close_from(rings, 0);
    VECTOR_FREE(&rings->all);
}

static bool add_set(struct rings *rings)
{
    size_t first = rings->all.count;
    if (rings_total_size(rings) > MOST_FURTHER_SETS_SIZE)
        return false;
    AUTO_ERROR struct error *error = open_owners(rings) ?: map_last_set(rings);
    if (error)
        close_from(rings, first);
    return !error;
}

const struct cpu_ring *rings_of_thread(struct rings *rings, size_t thread)
{
    size_t first = thread / THREADS_A_SET * rings->set_size;
    if (first >= rings->all.count && !rings->is_full)
        rings->is_full = !add_set(rings);
    return &rings->all.items[first % rings->all.count];
}

size_t rings_drain(struct rings *rings, struct buffer *out)
{
    size_t drained = 0;
    VECTOR_FOR_EACH(ring, &rings->all) {
        size_t size = ring_drain(&ring->ring, out);
        // A record's size has 16 bits.
        if (size && size + UINT16_MAX > ring->ring.control->data_size)
            rings->full_at = clock_now();
        drained += size;
    }
    return drained;
}

size_t rings_total_size(const struct rings *rings)
{
    return rings->all.count * rings->data_pages * machine_base_page_size();
}
