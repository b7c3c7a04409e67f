// One sample, and batches of them by column. Every field is a uint64_t in which 0 means unknown
// or none. The numbers of columns and enumerators are stored in recordings. Append columns;
// older builds take a new enumerator for damage.
#pragma once

#include "pagesnoop/base/util.h"

enum page_kind {
    PAGE_KIND_UNKNOWN,
    PAGE_KIND_BASE,
    PAGE_KIND_THP,
    PAGE_KIND_HUGETLB,
    PAGE_KIND_OTHER, // a large leaf for a kernel or device address
    PAGE_KIND_COUNT,
};

enum op {
    OP_UNKNOWN,
    OP_LOAD,
    OP_STORE,
    OP_COUNT
};

enum level {
    LEVEL_UNKNOWN,
    LEVEL_L1,
    LEVEL_LFB,
    LEVEL_L2,
    LEVEL_L3,
    LEVEL_RAM,
    LEVEL_REMOTE_CACHE,
    LEVEL_REMOTE_RAM,
    LEVEL_PMEM,
    LEVEL_CXL,
    LEVEL_IO,
    LEVEL_COUNT,
    // Only names: samples have no level then, but a `missed_cache`.
    LEVEL_L1_MISS = LEVEL_COUNT,
    LEVEL_L2_MISS,
    LEVEL_L3_MISS,
};

enum tlb {
    TLB_UNKNOWN,
    TLB_HIT,
    TLB_MISS,
    TLB_COUNT
};

enum accuracy {
    ACCURACY_NONE, // neither an address nor a mapping
    ACCURACY_EXACT,
    ACCURACY_DECODED,
    ACCURACY_INFERRED,
    ACCURACY_MAPPING, // a mapping but no address; the cause is CAUSE_MAPPING_ONLY
    ACCURACY_COUNT,
    ACCURACY_PROBED = ACCURACY_COUNT, // only a name: samples have ACCURACY_INFERRED and `probed`
};

// Why a sample has no address.
enum cause {
    CAUSE_NONE, // it has one
    CAUSE_NO_ACCESS,
    CAUSE_MAPPING_ONLY,
    CAUSE_CLOBBERED,
    CAUSE_SEGMENT,
    CAUSE_UNDECODABLE,
    // The CPU or the kernel gave none. Recordings store it as undecodable, which only the timer's
    // samples can be.
    CAUSE_UNREPORTED,
    CAUSE_COUNT,
};

// Whether the sample's instruction is known to have made an access.
static inline bool cause_leaves_access(enum cause cause)
{
    return cause != CAUSE_NO_ACCESS && cause != CAUSE_UNDECODABLE && cause != CAUSE_UNREPORTED;
}

enum cpu_mode {
    MODE_UNKNOWN,
    MODE_USER,
    MODE_KERNEL,
    MODE_COUNT
};

// What a stalled thread waited for.
enum fault {
    FAULT_UNKNOWN,
    FAULT_MISSING,    // no page was there
    FAULT_PROTECTION, // one was: copy-on-write, or a NUMA hint
    FAULT_MAJOR,      // it needed I/O, or had to wait and start again
    FAULT_COUNT
};

// Whether another core's cache held the line.
enum snoop {
    SNOOP_UNKNOWN,
    SNOOP_NONE, // none was asked
    SNOOP_MISS,
    SNOOP_HIT,
    SNOOP_MODIFIED,
    SNOOP_COUNT
};

// The page's node against the CPU's.
enum locality {
    LOCALITY_UNKNOWN,
    LOCALITY_LOCAL,
    LOCALITY_REMOTE,
    LOCALITY_COUNT
};

// The names that users see, by value; NULL for 0.
extern const char *const page_kind_names[PAGE_KIND_COUNT];
extern const char *const op_names[OP_COUNT];
extern const char *const level_names[LEVEL_L3_MISS + 1];
extern const char *const tlb_names[TLB_COUNT];
extern const char *const accuracy_names[ACCURACY_PROBED + 1];
extern const char *const cause_names[CAUSE_COUNT];
extern const char *const fault_names[FAULT_COUNT];
extern const char *const snoop_names[SNOOP_COUNT];
extern const char *const locality_names[LOCALITY_COUNT];

// In the order of the fields of struct sample.
enum sample_column {
    SAMPLE_TIME,
    SAMPLE_EVENT,
    SAMPLE_PERIOD,
    SAMPLE_THREAD,
    SAMPLE_CGROUP,
    SAMPLE_CPU,
    SAMPLE_MODE,
    SAMPLE_IP,
    SAMPLE_SITE,
    SAMPLE_ADDRESS,
    SAMPLE_ACCURACY,
    SAMPLE_CAUSE,
    SAMPLE_MAPPING,
    SAMPLE_VARIABLE,
    SAMPLE_PAGE_SHIFT,
    SAMPLE_PAGE_KIND,
    SAMPLE_FOLIO_SHIFT,
    SAMPLE_NODE,
    SAMPLE_OP,
    SAMPLE_LEVEL,
    SAMPLE_TLB,
    SAMPLE_LATENCY,
    SAMPLE_TLB_LATENCY,
    SAMPLE_PROBED,
    SAMPLE_STACK,
    SAMPLE_ORIGIN_BELOW,
    SAMPLE_ORIGIN_ABOVE,
    SAMPLE_CODE_MAPPING,
    SAMPLE_CODE_PAGE_SHIFT,
    SAMPLE_CODE_PAGE_KIND,
    SAMPLE_MISSED_CACHE,
    SAMPLE_FAULT,
    SAMPLE_EARLIER_SHIFT,
    SAMPLE_SNOOP,
    SAMPLE_LOCALITY,
    SAMPLE_COLUMN_COUNT,
};

typedef uint64_t column_set;
#define SAMPLE_BIT(column) (UINT64_C(1) << (column))
#define SAMPLE_ALL_COLUMNS (SAMPLE_BIT(SAMPLE_COLUMN_COUNT) - 1)

struct sample {
    union {
        struct {
            uint64_t time;        // microseconds from the start; 0 is the start itself
            uint64_t event;       // id; 0 only for a stall
            uint64_t period;      // the sample's weight, in its event's unit
            uint64_t thread;      // id
            uint64_t cgroup;      // id
            uint64_t cpu;         // the CPU's number plus 1
            uint64_t mode;        // enum cpu_mode
            uint64_t ip;          // the accessing instruction
            uint64_t site;        // id
            uint64_t address;     // meaningful if cause is CAUSE_NONE
            uint64_t accuracy;    // enum accuracy
            uint64_t cause;       // enum cause
            uint64_t mapping;     // id
            uint64_t variable;    // id of a symbol
            uint64_t page_shift;  // log2 of the page-table leaf's span
            uint64_t page_kind;   // enum page_kind
            uint64_t folio_shift; // log2 of the folio's size
            uint64_t node;        // the page's NUMA node plus 1
            uint64_t op;          // enum op
            uint64_t level;       // enum level
            uint64_t tlb;         // enum tlb
            uint64_t latency;     // cycles
            uint64_t tlb_latency; // cycles
            uint64_t probed;      // boolean: the inferred address is a breakpoint's
            uint64_t stack;       // id of the frame that led to the site
            // Ids of the frames of the nearest sampled first touches on each side of the address.
            uint64_t origin_below, origin_above;
            // The same as mapping, page_shift and page_kind, for the instruction's address.
            uint64_t code_mapping, code_page_shift, code_page_kind;
            uint64_t missed_cache;  // without a level: the last one known to be missed, 1 to 3
            uint64_t fault;         // enum fault, for a stall
            uint64_t earlier_shift; // and the page_shift before it
            uint64_t snoop;         // enum snoop
            uint64_t locality;      // enum locality
        };
        uint64_t values[SAMPLE_COLUMN_COUNT];
    };
};

_Static_assert(offsetof(struct sample, locality) == SAMPLE_LOCALITY * sizeof(uint64_t),
               "fields and columns must agree");

// A stall is one timed page fault. It has a sample's columns, with its length in nanoseconds as the
// period, but belongs to no event and travels apart, so that it counts in no event's shares.
static inline bool sample_is_stall(const struct sample *sample)
{
    return !sample->event;
}

static inline void sample_set_level(struct sample *sample, enum level level)
{
    sample->level = level < LEVEL_COUNT ? level : LEVEL_UNKNOWN;
    sample->missed_cache = level < LEVEL_COUNT ? 0 : level - LEVEL_L1_MISS + 1;
}

static inline enum level sample_level(const struct sample *sample)
{
    return sample->missed_cache ? LEVEL_L1_MISS + sample->missed_cache - 1 : sample->level;
}

// Samples in roughly rising time order. Columns outside `present` are NULL.
struct batch {
    size_t count, capacity;
    column_set present;
    column_set constant; // known to hold one value throughout, as others may too
    uint64_t *columns[SAMPLE_COLUMN_COUNT];
};

void batch_init(struct batch *batch, column_set columns, size_t capacity);
void batch_deinit(struct batch *batch);

// The batch must have room.
static inline void batch_append(struct batch *batch, const struct sample *sample)
{
    size_t row = batch->count++; // a copy, which the stores below cannot alias
    for (column_set rest = batch->present; rest; rest &= rest - 1) {
        int column = __builtin_ctzll(rest);
        batch->columns[column][row] = sample->values[column];
    }
}

// A sample without a period weighs 1.
static inline double batch_weight(const struct batch *batch, size_t index)
{
    return (double)max_u64(batch->columns[SAMPLE_PERIOD][index], 1);
}

// Absent columns read as 0.
struct sample batch_sample(const struct batch *batch, size_t index);

// Every supported architecture keeps the kernel in the upper half.
static inline bool address_is_kernel(uint64_t address)
{
    return address >> 63;
}
