#include "pagesnoop/perf/counter_page.h"

#include "pagesnoop/base/file.h"
#include "pagesnoop/perf/event.h"
#include "pagesnoop/perf/ring.h"

#include <errno.h>
#include <string.h>

bool pmu_needs_subject(const struct pmu *pmu)
{
    return pmu->type == PERF_TYPE_TRACEPOINT || pmu->type == PERF_TYPE_BREAKPOINT ||
           !strcmp(pmu->name, "kprobe") || !strcmp(pmu->name, "uprobe");
}

// Cycles if the PMU has them, else any event that it names, else event 0.
static void choose_event(const struct pmu *pmu, struct perf_event_attr *attr)
{
    AUTO_FREE char *alias = pmu_has(pmu, "events/cpu-cycles") ? xstrdup("cpu-cycles") : NULL;
    int fd = openat(pmu->directory, "events", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSEDIR DIR *events = fd < 0 ? NULL : fdopendir(fd);
    for (struct dirent *entry; !alias && events && (entry = readdir(events));)
        if (!strchr(entry->d_name, '.')) // NAME.unit and NAME.scale are not events
            alias = xstrdup(entry->d_name);
    if (alias)
        error_destroy(pmu_set_alias(pmu, alias, attr));
}

// A PMU outside the cores lists the CPUs that may open it.
static struct perf_target choose_place(const struct pmu *pmu)
{
    int64_t cpu = -1;
    AUTO_FREE char *mask = file_read_trimmed(pmu->directory, "cpumask");
    if (mask && *mask)
        cpu = strtol(mask, NULL, 10);
    return (struct perf_target){.scope = cpu < 0 ? SCOPE_TASK : SCOPE_CPU, .cpu = (int)cpu};
}

struct error *counter_page_probe(const struct pmu *pmu, struct counter_page *page)
{
    struct perf_event_attr attr = {.type = pmu->type,
                                   .size = sizeof(attr),
                                   .disabled = 1,
                                   .exclude_kernel = 1,
                                   .exclude_guest = 1};
    struct perf_target where = choose_place(pmu);
    choose_event(pmu, &attr);
    AUTO_CLOSE int fd = perf_open(&attr, &where, -1);
    if (fd < 0 && (errno == EINVAL || errno == EOPNOTSUPP)) { // many cannot tell the modes apart
        attr.exclude_kernel = attr.exclude_guest = 0;
        fd = perf_open(&attr, &where, -1);
    }
    if (fd < 0)
        return perf_open_error(errno, &attr, &where, "a counting event");

    struct ring ring;
    TRY(ring_map(&ring, fd, 0));
    // x86 fills in the width of the core's counters whatever the event.
    bool has_counter = ring.control->cap_user_rdpmc || !strncmp(pmu->name, "cpu", 3);
    *page = (struct counter_page){.user_reads = ring.control->cap_user_rdpmc,
                                  .counter_width = has_counter ? ring.control->pmc_width : 0,
                                  .clock_conversion = ring.control->cap_user_time};
    ring_unmap(&ring);
    return NULL;
}
