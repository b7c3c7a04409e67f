// Everything in a stream that is not a sample. A fact is a flat struct of uint64_t, struct
// optional and string fields, described by its schema so that copying, checking and storing need
// no code per kind. 0 and "" mean unknown; a producer may write NULL for "".
//
// Facts with an `id` are what samples refer to. Ids count from 1 within a kind, are defined before
// their first use and are never reused. Sending an id again replaces its description. Times are
// nanoseconds from the start of the stream. Kinds, field order and enumerators are stored in
// recordings. Append kinds and fields; older builds take a new enumerator for damage.
#pragma once

#include "pagesnoop/base/util.h"

enum fact_kind {
    FACT_HEADER = 1,
    FACT_EVENT,
    FACT_PROCESS,
    FACT_THREAD,
    FACT_CGROUP,
    FACT_SHARED,
    FACT_MAPPING,
    FACT_OBJECT,
    FACT_SYMBOL,
    FACT_SITE,
    FACT_LOSS,
    FACT_TOTALS,
    FACT_WARNING,
    FACT_END,
    FACT_SETTING,
    FACT_PROCESS_SNAPSHOT,
    FACT_MAPPING_SNAPSHOT,
    FACT_RESIDENCY,
    FACT_FRAME,
    FACT_DATA_TYPE,
    FACT_BURST,
    FACT_KIND_COUNT,
    FACT_RETIREMENT, // never stored, and without a schema: only sinks that ask for it get it
};

// The first fact of every stream.
struct header {
    const char *architecture; // as uname -m prints it
    uint64_t big_endian;
    uint64_t base_page_size, pmd_size, cacheline_size;
    uint64_t start_time; // nanoseconds since the epoch
    const char *source;  // timer, faults, ibs, pebs, or perf for other perf.data events
    const char *target;  // for people: "redis-server (pid 4121)"
    const char *hostname, *kernel_release;
    const char *producer;       // "pagesnoop 0.1.0", or perf and its version
    uint64_t lacks_page_scan;   // boolean: page sizes were looked up without PAGEMAP_SCAN
    const char *calibration;    // for people: where this machine's timer samples were found to land
    uint64_t has_origins;       // boolean: first touches were sampled
    uint64_t has_stalls;        // boolean: page faults were timed
    uint64_t has_kernel_stalls; // boolean: also those within system calls
    // Not stored:
    bool is_of_code;   // the addresses are the instructions', as model/code_view.h makes them
    bool is_of_stalls; // the samples are the stalls, as model/stall_view.h makes them
};

// What one sample stands for.
enum event_meaning {
    MEANING_UNKNOWN,
    MEANING_CPU_TIME,
    MEANING_FAULT,
    MEANING_ACCESS,
    MEANING_COUNT
};

struct event {
    uint64_t id;
    const char *name;        // ibs-op, loads, stores, cpu-clock, faults, or perf's name
    uint64_t meaning;        // enum event_meaning
    const char *period_unit; // ns, faults, cycles, ops or events
    uint64_t frequency;      // as requested: one of these two
    uint64_t period;
    uint64_t min_latency;     // cycles
    uint64_t op;              // enum op, where only that one is sampled
    uint64_t tlb_misses_only; // boolean
    uint64_t kernel;          // boolean: kernel mode is sampled too
    uint64_t inexact_ip;      // boolean: a sample's instruction may be one after the accessing one
};

// One program image: an exec gives the same pid a new id.
struct process {
    uint64_t id;
    uint64_t pid;
    uint64_t start_time; // tells reused pids apart; comparable for equality only
    uint64_t exec_count;
    const char *name; // the main thread's
};

// A renamed thread gets a new id, so each sample keeps the name that it had.
struct thread {
    uint64_t id;
    uint64_t process;
    uint64_t tid;
    const char *comm;
};

struct cgroup {
    uint64_t id;
    const char *path; // below the mount, from "/"
};

// The memory behind shared mappings: one id for all processes and aliases.
struct shared {
    uint64_t id;
    uint64_t device, inode;
    const char *name;
};

enum backing {
    BACKING_UNKNOWN,
    BACKING_ANON,
    BACKING_FILE,
    BACKING_SHMEM,
    BACKING_KERNEL,
    BACKING_COUNT
};

extern const char *const backing_names[BACKING_COUNT];

enum mapping_role {
    ROLE_NONE,
    ROLE_THREAD_STACK,
    ROLE_BSS,
    ROLE_COUNT
};

// Whether at least one PMD size of a mapping was resident at some time while it was sampled.
enum mapping_bulk {
    BULK_UNKNOWN,
    BULK_SMALL,
    BULK_LARGE,
    BULK_COUNT
};

// Sent again when its extent or bulk grows, or its owner becomes known. Kernel addresses share one
// mapping with no process.
struct mapping {
    uint64_t id;
    uint64_t process;
    uint64_t start, end;   // its widest extent
    const char *name;      // a path, [heap], [stack], [anon], [anon:NAME], [shared anon], [kernel]
    uint64_t backing;      // enum backing
    uint64_t shared;       // id, for a shared mapping
    uint64_t offset;       // of `start` within the file or shared object
    uint64_t hugetlb;      // boolean
    uint64_t role;         // enum mapping_role
    uint64_t bulk;         // enum mapping_bulk
    uint64_t owner_number; // in place of `owner`, in recordings of earlier releases
    uint64_t is_code;      // boolean: it stands for the samples' instructions, not for their data
    const char *owner;     // as struct runtime spells it; NULL or empty if unknown
};

// The name of the owner that a stream gave it, or NULL.
const char *mapping_recorded_owner(const struct mapping *mapping);

// Added to an address of a struct mapping or mapping_snapshot, this gives the position within its
// file or shared object.
#define MAPPING_BIAS(mapping) ((mapping)->offset - (mapping)->start)

// A file of code, one process's generated code, or the kernel.
struct object {
    uint64_t id;
    const char *path;
    const char *build_id; // in hex
};

// A function or a variable. Sent again if its name becomes known later.
struct symbol {
    uint64_t id;
    uint64_t object;
    const char *name; // demangled
    uint64_t size;
    uint64_t offset; // where a function starts, counted as its sites' offsets are
};

// One instruction of an object, whichever process ran it.
struct site {
    uint64_t id;
    uint64_t object;
    uint64_t offset;         // in the file; the address where there is no file
    uint64_t function;       // id of a symbol
    const char *line;        // table.c:88
    const char *instruction; // disassembled
    const char *file;        // the path of the line's source file
    // The inlined calls that lead from `function` to the line, the outermost first. Each is a row
    // of the callee's name and the call's line number and file, split by tabs.
    const char *inlined;
    // What it accesses, if that was sought.
    uint64_t type;                     // id of a data_type
    const char *field;                 // dictEntry.next
    uint64_t field_offset, field_size; // the bytes of the type that it can touch
    uint64_t untyped;                  // enum untyped
    // Several functions may share the code. There is then a site for each call that led to it.
    uint64_t may_be_folded; // boolean
    uint64_t caller;        // the offset of that call, if it is in the same object
    const char *name;       // what debug information says of the function, in place of its symbol
};

struct data_type {
    uint64_t id;
    const char *name;
    const char *alias; // the other of a struct's tag and typedef
    uint64_t size;
    const char *members; // see model/layout.h
};

enum frame_kind {
    FRAME_CALL,
    // Where the interrupt found the thread, which may have left the sampled function by then.
    FRAME_INTERRUPTED,
    // The rest begin stacks, and have no site.
    FRAME_START, // of the program or the thread
    FRAME_CUT,   // further callers could not be found
    FRAME_OTHER, // another recorder did not say which of the two it is
    FRAME_KIND_COUNT
};

// One step of a stack. Stacks share the frames that they begin with.
struct frame {
    uint64_t id;
    uint64_t parent; // a lower id
    uint64_t site;   // within the calling instruction
    uint64_t kind;   // enum frame_kind
};

struct loss {
    uint64_t time;
    uint64_t lost;      // records
    uint64_t throttled; // episodes
    uint64_t dropped;   // the part of `lost` that never left the sampling hardware
    uint64_t untimed;   // faults of which only the start or only the end was seen
};

// A stream begins with sampling on. From `time`, it is on for `length` and then off until the next
// of these; without a length it stays on. The samples' periods already allow for the time off.
struct burst {
    uint64_t time;
    struct optional length;
    uint64_t slot; // bursts come about this far apart; 0 where sampling only stops or resumes
    // The target's time on CPUs in it, and the part in threads that ran too little for a sample.
    uint64_t run_time, unsampled;
};

// What the target did from the start to `time`. Each replaces the one before.
struct totals {
    uint64_t time;
    struct optional cpu_time, user_time, system_time;
    struct optional faults, dtlb_misses;
    struct optional lost_samples; // the sampling events' own part of the lost records
    // How long hardware events should have been on a CPU, and how long they were, if that was less.
    struct optional sampling_enabled, sampling_running;
    uint64_t was_cut_off; // boolean: the kernel ended the events while the command ran on
    // Hardware events that the samples stand for, and those that threads took with them by ending
    // before a period had passed. Both are known only if the second is noticeable.
    struct optional sampled_events, unsampled_events;
};

// Something that a reader of the numbers should know.
struct warning {
    const char *text;
    uint64_t is_about_sites;  // boolean: it matters only where code is named
    uint64_t is_about_stacks; // boolean: or only where stacks are used
};

// Closes a complete stream.
struct end {
    uint64_t time;
};

// No later sample or fact will name this id, though an earlier fact may still lead to it.
struct retirement {
    enum fact_kind kind;
    uint64_t id;
};

enum field_type {
    FIELD_NUMBER,
    FIELD_OPTIONAL,
    FIELD_STRING
};

struct fact_field {
    const char *name;
    size_t offset;
    enum field_type type;
    enum fact_kind refers_to; // for a number that is 0 or another fact's id
    uint64_t limit;           // for an enumerator or boolean: one more than the highest
};

enum fact_role {
    FACT_PLAIN,
    FACT_WITH_ID,     // its first field is the id
    FACT_OF_SNAPSHOT, // see model/snapshot.h: only sinks that ask for snapshots get it
};

struct fact_schema {
    const char *name;
    size_t size;
    enum fact_role role;
    const struct fact_field *fields;
    size_t field_count;
};

// Fields are read through their offsets, so one of another C type must not compile.
#define FACT_OFFSET(type, field, c_type) \
    _Generic(((struct type *)NULL)->field, typeof(c_type) : offsetof(struct type, field))
#define FACT_FIELD(type, field, c_type, ...)                  \
    {                                                         \
#field, FACT_OFFSET(type, field, c_type), __VA_ARGS__ \
    }

#define FACT_NUMBER(type, field) FACT_FIELD(type, field, uint64_t, FIELD_NUMBER, 0, 0)
#define FACT_ENUM(type, field, count) FACT_FIELD(type, field, uint64_t, FIELD_NUMBER, 0, count)
#define FACT_BOOLEAN(type, field) FACT_ENUM(type, field, 2)
#define FACT_REFERENCE(type, field, kind) FACT_FIELD(type, field, uint64_t, FIELD_NUMBER, kind, 0)
#define FACT_OPTIONAL(type, field) FACT_FIELD(type, field, struct optional, FIELD_OPTIONAL, 0, 0)
#define FACT_STRING(type, field) FACT_FIELD(type, field, const char *, FIELD_STRING, 0, 0)

// Defines TYPE_schema from its fields, in their stored order.
#define FACT_SCHEMA(type, role, ...)                                                           \
    static const struct fact_field type##_fields[] = {__VA_ARGS__};                            \
    const struct fact_schema type##_schema = {#type, sizeof(struct type), role, type##_fields, \
                                              ARRAY_SIZE(type##_fields)}

// NULL for a kind that this build does not know.
const struct fact_schema *fact_schema(uint64_t kind);

// A copy in one allocation, strings included and never NULL. Release it with free.
void *fact_copy(enum fact_kind kind, const void *fact);
