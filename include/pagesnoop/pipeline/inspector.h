// What the pipeline may ask of the machine that its stream comes from. Every member is optional, so
// all zeros is an inspector that knows nothing, as perf.data's does.
#pragma once

#include "pagesnoop/host/cgroups.h"
#include "pagesnoop/pages/page_sizes.h"
#include "pagesnoop/pipeline/process.h"

// What is known of a block's page size. The stream runs some milliseconds behind the process, so
// pipeline/staleness.h decides whether that applies to a sample.
struct look {
    enum page_class page_class;
    uint64_t time, earlier_time; // the second is of the look before, or 0
    uint64_t changed_at;         // of the latest look that found another size, or 0
    bool is_restless;            // its pages keep changing size
};

// What was seen of one sample's address.
struct observation {
    struct look look;
    uint64_t folio_size;
    uint64_t node; // plus 1
    // /proc differs from the table: by this range, which the observation owns with its name, or by
    // having none.
    bool corrects;
    struct vma *correction;
};

struct inspector {
    const struct clock *clock; // needed by `cgroups`, `observe` and probes
    const struct cgroup_hierarchy *cgroups;
    bool has_files;         // the processes' programs and libraries can be opened
    uint64_t only_node;     // plus 1, if there is just one
    struct map cpu_nodes;   // from a CPU plus 1 to its node plus 1
    uint64_t table_limit;   // the most bytes for the tables of tasks, mappings and cgroups
    uint64_t tidy_interval; // between searches for processes that left without a record

    // Whether it belongs to the target. Records come in time order.
    bool (*accepts)(struct inspector *inspector, const struct perf_record *record);
    bool (*accepts_cgroup)(struct inspector *inspector, const char *path);
    uint64_t (*weigh)(struct inspector *inspector, const struct perf_record *sample);
    bool (*read_thread)(struct inspector *inspector, pid_t pid, pid_t tid, struct task_stat *stat);
    // Corrects the process's table. False if that is not permitted.
    bool (*list_mappings)(struct inspector *inspector, struct tracked_process *process);
    // After a gap in the records, brings the process's table up to date. False if it now runs
    // another program.
    bool (*catch_up)(struct inspector *inspector, struct tracked_process *process);
    // Tells hugetlb and tmpfs, which records do not always show.
    void (*classify)(struct inspector *inspector, pid_t tid, struct vma *vma);
    // A time before which the process has exited, or 0 if it lives.
    uint64_t (*gone_at)(struct inspector *inspector, const struct tracked_process *process);
    // The first is called for every sample, and the second after a process's last.
    void (*watch)(struct inspector *inspector, struct tracked_process *process, uint64_t time);
    void (*forget)(struct inspector *inspector, const struct tracked_process *process);

    // The samples of a round were all taken before `now`.
    void (*begin_round)(struct inspector *inspector, uint64_t now);
    // `range` is where the table puts the address, or NULL.
    void (*observe)(struct inspector *inspector, struct tracked_process *process,
                    const struct mapping_range *range, const struct sample *sample, uint64_t time,
                    struct observation *seen);
    uint64_t (*page_size)(struct inspector *inspector, struct tracked_process *process,
                          const struct mapping_range *range, uint64_t address);
    // False if there is no time for it now.
    bool (*find_owner)(struct inspector *inspector, struct tracked_process *process,
                       const struct mapping *mapping, const char **owner);
    // Of the thread that was sampled last.
    uint64_t (*thread_pointer)(struct inspector *inspector, struct tracked_process *process);
    size_t (*read)(struct inspector *inspector, struct tracked_process *process, uint64_t address,
                   void *bytes, size_t size);
};

#define HOST_ASK(inspector, method, otherwise, ...) \
    ((inspector)->method ? (inspector)->method(inspector, __VA_ARGS__) : (otherwise))
#define HOST_TELL(inspector, method, ...) HOST_ASK(inspector, method, (void)0, __VA_ARGS__)
