#include "pagesnoop/capture/rings.h"

#include "pagesnoop/host/machine.h"
#include "pagesnoop/perf/event.h"

#include <errno.h>

static struct error *open_owners(struct rings *rings, const struct cpu_list *cpus)
{
    struct perf_event_attr attr;
    perf_attr_init_idle(&attr);
    attr.watermark = 1; // with no figure: wake at half full
    CPU_LIST_FOR_EACH(cpu, cpus) {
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

static struct error *map_all(struct rings *rings)
{
    VECTOR_FOR_EACH(ring, &rings->all)
        TRY(ring_map(&ring->ring, ring->fd, rings->data_pages));
    return NULL;
}

struct error *rings_init(struct rings *rings, const struct cpu_list *cpus, size_t data_pages)
{
    *rings = (struct rings){.data_pages = data_pages};
    TRY(open_owners(rings, cpus));
    for (;; rings->data_pages /= 2) {
        struct error *error = map_all(rings);
        if (!error || rings->data_pages == 1 || (error->errnum != EPERM && error->errnum != ENOMEM))
            return error;
        error_destroy(error);
        unmap_all(rings);
    }
}

void rings_deinit(struct rings *rings)
{
    unmap_all(rings);
    VECTOR_FOR_EACH(ring, &rings->all)
        close_fd(&ring->fd);
    VECTOR_FREE(&rings->all);
}

size_t rings_drain(struct rings *rings, struct buffer *out)
{
    size_t drained = 0;
    VECTOR_FOR_EACH(ring, &rings->all)
        drained += ring_drain(&ring->ring, out);
    return drained;
}

size_t rings_total_size(const struct rings *rings)
{
    return rings->all.count * rings->data_pages * machine_base_page_size();
}
