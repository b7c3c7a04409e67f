// The self-test's subject: a child that uses three buffers unevenly, and measures itself.
#pragma once

#include "pagesnoop/base/error.h"

#include <sys/types.h>

enum {
    WORKLOAD_BUFFERS = 3
};

enum workload_job {
    JOB_FIRST_TOUCHES,
    JOB_RANDOM_READS
};

struct workload_buffer {
    const char *name;
    uint64_t start, size;
    uint64_t page_size; // 0 if it may hold several sizes
    uint64_t faults, reads, cpu_time;
};

struct workload {
    pid_t pid;
    int socket;
    struct workload_buffer buffers[WORKLOAD_BUFFERS];
};

// Returns once the child is ready to do its job.
MUST_CHECK struct error *workload_init(struct workload *workload, enum workload_job job);
// Has the job done and fills in the buffers. The child stays, so that its pages can be looked up.
MUST_CHECK struct error *workload_run(struct workload *workload);
void workload_deinit(struct workload *workload);
