// One look at a process's memory, as the facts of model/snapshot.h.
#pragma once

#include "pagesnoop/base/error.h"
#include "pagesnoop/base/map.h"
#include "pagesnoop/base/vector.h"
#include "pagesnoop/model/snapshot.h"

#include <sys/types.h>

#define AUTO_MEMORY_SCAN AUTO(memory_scan_deinit)

enum {
    PRECISE_ZERO_READS = 1 << 17 // enough for 5%, where a twentieth of the huge memory is zeros
};

// What /proc/PID/status tells in a few microseconds.
struct footprint {
    pid_t tid; // a thread that has the address space: the main one may have exited
    uint64_t resident, mapped, page_tables;
    enum thp_switch thp_switch;
};

// False, with errno set, if the process is gone or has no memory of its own.
bool footprint_read(pid_t pid, struct footprint *footprint);

struct memory_scan_request {
    pid_t pid;
    uint64_t process, time; // copied into the facts
    // Every shared or resident mapping, where the default is those that advice can concern; and no
    // file of the process is mapped to ask the kernel about it.
    bool is_survey;
    bool is_brief;       // no runtimes, layouts, limits or base-page mappings
    uint64_t zero_reads; // the most pages to read for `zero_bytes`, which 0 leaves unknown
    // Optional, and another thread may lower it: the clock_now() after which a process with many
    // thousands of mappings is given up on.
    const _Atomic uint64_t *deadline;
};

// All zeros is empty. Mappings and residency are in address order.
struct memory_scan {
    struct footprint footprint;
    struct process_snapshot *process;
    VECTOR(struct mapping_snapshot *) mappings;
    VECTOR(struct residency *) residency;
    struct map proportional; // of a survey: by a mapping's start, its Pss
    uint64_t share;          // the Pss of all its mappings
};

// Keeps what one scan learns of the machine for the next. For one thread at a time.
struct memory_scanner;
struct memory_scanner *memory_scanner_create(void);
void memory_scanner_destroy(struct memory_scanner *scanner);

// The error's errnum is ESRCH for a process that is gone or has no memory.
MUST_CHECK struct error *memory_scan_take(struct memory_scanner *scanner,
                                          const struct memory_scan_request *request,
                                          struct memory_scan *scan);
void memory_scan_deinit(struct memory_scan *scan);
// Visits the facts in the order that a stream has them.
void memory_scan_visit(const struct memory_scan *scan,
                       void (*visit)(enum fact_kind kind, void *fact, void *context),
                       void *context);
