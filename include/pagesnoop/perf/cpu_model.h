// Which x86 CPU this is, for errata and for events that sysfs does not list.
#pragma once

#include "pagesnoop/base/util.h"

enum cpu_vendor {
    VENDOR_UNKNOWN,
    VENDOR_INTEL,
    VENDOR_AMD
};

struct cpu_model {
    enum cpu_vendor vendor;
    unsigned family, model;
    bool virtual_machine;
    char name[64]; // "" if unknown
};

// This machine's first CPU, from /proc/cpuinfo below PAGESNOOP_SYSROOT.
struct cpu_model cpu_model_read(void);
struct cpu_model cpu_model_from_cpuinfo(const char *text);
// From the "vendor,family,model,stepping" of a perf.data file.
struct cpu_model cpu_model_from_id(const char *id);
