// The "Name:   12 kB" and "name 12" lines of status, smaps, meminfo, vmstat and memory.stat.
#pragma once

#include "pagesnoop/base/util.h"

// The number on this line if it is the named field's; in bytes where its unit is kB.
struct optional field_on_line(const char *line, const char *name);
// The same for the first line of the text that has it. The text may be NULL.
struct optional field_in_text(const char *text, const char *name);

// The same for the last of several numbers, as on the lines Uid and NStgid.
struct optional field_last_in_text(const char *text, const char *name);
