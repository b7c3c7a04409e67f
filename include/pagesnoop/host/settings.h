// Reads the THP and multi-size THP settings, the hugetlb pools and the kernel's THP counters.
#pragma once

#include "pagesnoop/model/settings.h"

// Visits what this kernel has, with `time` 0. `root` is "" for the real /sys and /proc.
void thp_settings_visit(const char *root,
                        void (*visit)(const struct setting *setting, void *context), void *context);
// Adds the present values.
void thp_settings_read(struct settings *settings);

// Cuts "always [madvise] never" down to "madvise", in place; other text is returned whole.
char *selected_word(char *text);
