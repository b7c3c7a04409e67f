// A source knows which events to open and what their records mean. It looks nothing up itself.
#pragma once

#include "pagesnoop/base/cpu_list.h"
#include "pagesnoop/model/address_space.h"
#include "pagesnoop/model/fact.h"
#include "pagesnoop/model/sample.h"
#include "pagesnoop/perf/event.h"
#include "pagesnoop/perf/record.h"

enum op_choice {
    OPS_DEFAULT,
    OPS_LOAD,
    OPS_STORE,
    OPS_BOTH
};

// As the user asked; 0 where they did not.
struct sampling_options {
    const struct source *source; // NULL for auto
    uint64_t frequency, period;
    uint64_t mmap_pages;
    bool kernel;
    enum op_choice ops;
    uint64_t min_latency;
    bool tlb_misses;
    bool no_probes;
    bool stacks, origins, stalls;
};

enum {
    MOST_PLANNED_EVENTS = 12,
    // The default. Not a round number, so that samples do not keep step with periodic work.
    TIMER_FREQUENCY = 999,
};

// What an event's records tell of a stall.
enum stall_edge {
    EDGE_NONE,
    EDGE_START,
    EDGE_MINOR_END,
    EDGE_MAJOR_END
};

struct planned_event {
    // Events of one name, as on the PMUs of a hybrid CPU, are published as one.
    struct event description;
    // Known to open. Capture adds only the wake-up, when to start and whom to inherit.
    struct perf_event_attr attr;
    bool has_leader; // then `attr` is opened as a member of this counting event's group
    struct perf_event_attr leader;
    struct cpu_list cpus; // empty for all
    bool shows_origins;   // its records are faults, with their stacks
    enum stall_edge edge;
};

struct sampling_plan {
    const struct source *source;
    // SCOPE_CPU where the kernel refuses the scope that was asked for: capture then filters.
    enum perf_scope scope;
    struct planned_event events[MOST_PLANNED_EVENTS];
    size_t event_count;
    // How many fault events follow those, for origins and stalls. Their records are no samples, and
    // they stay open between bursts.
    size_t fault_event_count;
    // For breakpoints on instructions whose samples lack an address; its size is 0 for none.
    struct perf_event_attr probe;
    bool may_burst;          // its one event is a timer, at a rate that the user did not choose
    const char *calibration; // as in struct header; not owned
    char *reason;            // one line: which source, and why
    bool is_best;            // it was asked for, or the machine has no better one for accesses
    char *caveat;            // NULL, or what was given up
    char *flaw;              // NULL, or the part of that which readers of the samples must know too
};

// Where an instruction lives.
struct code_location {
    // Equal for two addresses exactly when they hold the same bytes of the same unchanging file,
    // also across processes. File is 0 for code that may change.
    uint64_t file, offset;
    uint64_t start, end;                   // the executable range around the address
    uint64_t function_start, function_end; // both 0 where no boundary is known
};

// The sampled process, as capture lends it for one sample. Mappings are as they were at the
// sample's time; memory and page sizes are read now, some milliseconds later.
struct target_view {
    uint64_t process; // unique to one program image
    bool (*find_code)(struct target_view *view, uint64_t ip, struct code_location *location);
    // Both return the number of bytes read. Code comes from the file where there is one.
    size_t (*read_code)(struct target_view *view, uint64_t address, void *bytes, size_t size);
    size_t (*read_data)(struct target_view *view, uint64_t address, void *bytes, size_t size);
    // NULL where nothing is mapped.
    const struct mapping_range *(*find_range)(struct target_view *view, uint64_t address);
    // These two are 0 if unknown.
    uint64_t (*page_size)(struct target_view *view, uint64_t address);
    uint64_t (*thread_pointer)(struct target_view *view);
};

struct decode_request {
    void *state;
    const struct event *event;
    const struct perf_record *record;
    struct target_view *view;
    bool is_probe; // the record is a breakpoint's, taken before the instruction at its ip ran
    // Optional: whether the thread has lately gone from the instruction at `from` to the record's
    // ip too rarely to account for any time.
    bool (*way_is_rare)(struct decode_request *request, uint64_t from);
    // The source sets these.
    uint64_t next_ip; // for a probe of a conditional branch: where it leads
    uint64_t stack_pointer;
    bool wants_probe; // a breakpoint at the sample's ip would see the address
};

struct source {
    const char *name;
    const char *summary;        // for --help
    enum event_meaning meaning; // of its samples

    // Fills in the events and scope, after trial opens. An option that the source cannot honour
    // is a usage error that names both. A machine that lacks the source gives errnum ENODEV.
    struct error *(*plan)(const struct sampling_options *options, enum perf_scope scope,
                          struct sampling_plan *plan);

    // Optional: state for decode, such as caches, which must stay bounded. `cpu_id` is the
    // recording machine's "vendor,family,model,stepping" for perf.data, and NULL for this one.
    void *(*create)(const char *cpu_id);
    void (*destroy)(void *state);

    // `sample` arrives with its time, event, period, cpu, mode and the record's ip. The source sets
    // the address and accuracy or else the cause, and what it knows of ip, op, level, tlb, the
    // latencies and page_shift. With ACCURACY_MAPPING, `address` is any address in the mapping.
    // False drops the sample without a trace, for filters that the hardware lacks.
    bool (*decode)(struct decode_request *request, struct sample *sample);
};

extern const struct source source_ibs, source_pebs, source_timer, source_faults;

// Takes no samples, for a capture of stalls alone.
extern const struct source source_stalls;

// In the order that auto tries them, ended by NULL.
extern const struct source *const sources[];

// NULL if no source of ours has that name.
const struct source *source_named(const char *name);

// Plans with the chosen source, or with the first that honours the options and yields addresses.
MUST_CHECK struct error *sampling_plan_init(struct sampling_plan *plan,
                                            const struct sampling_options *options,
                                            enum perf_scope scope);
void sampling_plan_deinit(struct sampling_plan *plan);
