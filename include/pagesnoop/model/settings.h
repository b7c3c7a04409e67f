// A machine's huge-page settings and counters, by the names of struct setting. All zeros is empty.
#pragma once

#include "pagesnoop/base/vector.h"
#include "pagesnoop/model/snapshot.h"

#define AUTO_SETTINGS AUTO(settings_deinit)

// Prefixes of names.
#define SETTING_THP "transparent_hugepage/"
#define SETTING_POOLS "hugepages/"

struct setting_history {
    char *name;
    char *first, *last;
};

struct settings {
    VECTOR(struct setting_history) entries;
};

void settings_deinit(struct settings *settings);
// Returns whether the value is new.
bool settings_set(struct settings *settings, const char *name, const char *value);

// The latest value, or NULL.
const char *settings_text(const struct settings *settings, const char *name);
struct optional settings_number(const struct settings *settings, const char *name);
// How far a counter rose from its first value to its last.
struct optional settings_growth(const struct settings *settings, const char *name);

// The setting that decides for THP of one size: that size's own, unless it inherits. `knob` is
// "enabled" or "shmem_enabled". NULL on a kernel without THP.
const struct setting_history *settings_thp_policy(const struct settings *settings, uint64_t size,
                                                  const char *knob);

struct hugetlb_pool {
    uint64_t page_size;
    uint64_t total;     // pages, without surplus ones
    uint64_t available; // pages that a new mapping could reserve, overcommit included
};

// False if the kernel has no pool of that size.
bool settings_pool(const struct settings *settings, uint64_t page_size, struct hugetlb_pool *pool);
