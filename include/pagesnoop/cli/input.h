// Reading a recording or a perf.data file.
#pragma once

#include "pagesnoop/model/catalog.h"
#include "pagesnoop/model/sink.h"

#include <argp.h>

#define DEFAULT_RECORDING "pagesnoop.data"

// -i. Its input is a `const char *`, which stays NULL without the option.
extern const struct argp input_argp;

enum input_flag {
    INPUT_LINES = 1 << 0, // resolve each site's source line, which is slow
};

// Streams the file to the sink. NULL is the default recording and "-" standard input. A recording
// that was cut off is no error: its stream just has no end fact. For a sink that wants sites or
// variables, symbols come with their final names from the start.
MUST_CHECK struct error *input_read(const char *path, unsigned flags, struct sink *sink);

// Says on standard error what a reader of the numbers should know: a cut-off file, losses,
// throttling and the stream's own warnings. `path` may be NULL.
void input_warn(const char *path, const struct catalog *catalog);
