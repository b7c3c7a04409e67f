// Numbers in what the user's commands print.
#pragma once

#include "pagesnoop/base/error.h"

// Takes the one number among the words: "17", "total:17", "17 jobs.log", "x{a="1"} 1.7e1",
// "{"done": 1700}", "1,700".
MUST_CHECK struct error *progress_parse(const char *output, double *count);

// Whether it is an extended regular expression with a group. \d and \s are understood too.
MUST_CHECK struct error *pattern_check(const char *pattern);
// The number in the first group of the last match. If the group holds only a part of a number, as
// after a greedy ".*", all of it is taken. It must be above 0. A unit after it, as in "1.2k" or
// "950us", is applied.
MUST_CHECK struct error *pattern_read(const char *pattern, const char *output, double *number);
