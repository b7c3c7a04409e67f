// PMUs as sysfs describes them, below PAGESNOOP_SYSROOT if that is set.
#pragma once

#include "pagesnoop/base/cpu_list.h"
#include "pagesnoop/base/vector.h"

#include <linux/perf_event.h>

#define AUTO_PMU AUTO(pmu_close)

struct pmu {
    const char *name;
    int directory;
    uint32_t type;
    bool has_cpus; // it covers only `cpus`, like the PMUs of a hybrid CPU
    struct cpu_list cpus;
};

// An absolute path, moved below PAGESNOOP_SYSROOT. Free it.
char *sysroot_path(const char *path);

// False if there is no such PMU. `name` must outlive it. Close it in either case.
bool pmu_open(struct pmu *pmu, const char *name);
void pmu_close(struct pmu *pmu);

enum {
    MOST_CORE_PMUS = 4
};

// The PMUs of an x86 CPU's cores: one, or on a hybrid CPU one for each kind of core.
struct core_pmus {
    struct pmu items[MOST_CORE_PMUS];
    size_t count;
};

#define AUTO_CORE_PMUS AUTO(core_pmus_close)

void core_pmus_open(struct core_pmus *pmus);
void core_pmus_close(struct core_pmus *pmus);

// One of the kernel's generic hardware events counts on a single kind of core. This makes a copy of
// `attr` for each kind, and returns how many that is.
size_t core_pmus_spread(const struct perf_event_attr *attr,
                        struct perf_event_attr copies[MOST_CORE_PMUS]);

typedef VECTOR(char *) pmu_names;
// Appends the names of all PMUs, in order. Free each.
void pmu_list(pmu_names *names);

// `file` is a path such as "format/swfilt".
bool pmu_has(const struct pmu *pmu, const char *file);
// The number in caps/NAME, or 0.
uint64_t pmu_capability(const struct pmu *pmu, const char *name);
// Sets the bits that format/TERM names.
MUST_CHECK struct error *pmu_set_term(const struct pmu *pmu, const char *term, uint64_t value,
                                      struct perf_event_attr *attr);
// Sets every term of events/ALIAS.
MUST_CHECK struct error *pmu_set_alias(const struct pmu *pmu, const char *alias,
                                       struct perf_event_attr *attr);

// Where a term's value goes: "config:8-15,40-47".
struct pmu_format {
    unsigned word; // 0 for config, 1 for config1, 2 for config2
    uint64_t mask;
};

bool pmu_format_parse(const char *text, struct pmu_format *format);
// Fills the mask from the value's low bits upwards. False, changing nothing, if it does not fit.
bool pmu_format_apply(const struct pmu_format *format, uint64_t value,
                      struct perf_event_attr *attr);

// One term of "event=0xcd,umask=0x1,ldlat=3". A bare name has the value 1.
struct pmu_term {
    char name[32];
    uint64_t value;
};

// Parses the first term and moves `text` to the next. False if it is malformed.
bool pmu_term_parse(const char **text, struct pmu_term *term);
