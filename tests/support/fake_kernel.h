// Stands in for perf_event_open on kernels and machines that no guest has. It refuses what
// sets them apart; what it accepts gets a ring that already holds some samples.
#pragma once

#include "pagesnoop/perf/event.h"

enum kernel_generation {
    LINUX_5_4,  // no cgroups in samples
    LINUX_5_10, // no page sizes, inherit_thread or loss counts
    LINUX_6_1,  // IBS on whole CPUs only
    LINUX_6_12, // IBS with no exclude bit
    LINUX_7_3,
};

enum fake_samples {
    SAMPLES_WITH_ADDRESSES,
    SAMPLES_WITHOUT_ADDRESSES,
    SAMPLES_NONE
};

struct fake_kernel {
    const char *machine; // a folder of tests/fixtures/sysfs
    enum kernel_generation generation;
    bool unprivileged; // then `paranoid` applies
    int paranoid;
    unsigned max_precise; // 0 for 3
    int hardware_errno;   // for every hardware event
    bool no_timer;
    unsigned forks; // so many times, a fork takes the leader from a group that is being opened
    bool hides_tlb; // IBS marks the physical address invalid, as Zen 5 needs it for the TLB's bits
    enum fake_samples samples;
    // If set, what is accepted is opened on the real kernel, so that a capture can run. Hardware
    // events become minor faults, and events on whole CPUs follow this task and its children.
    pid_t real_task;
};

// Also sets PAGESNOOP_SYSROOT.
void fake_kernel_install(struct fake_kernel description);
// Has the signature of a cmocka teardown.
int fake_kernel_remove(void **state);
