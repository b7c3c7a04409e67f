// Reading a recording or a perf.data file.
#pragma once

#include "pagesnoop/model/catalog.h"
#include "pagesnoop/model/sink.h"

#include <argp.h>

#define DEFAULT_RECORDING "pagesnoop.data"
#define SYMBOL_COLUMNS \
    (SAMPLE_BIT(SAMPLE_SITE) | SAMPLE_BIT(SAMPLE_VARIABLE) | SAMPLE_BIT(SAMPLE_ORIGIN_BELOW))

struct input_options {
    const char *path; // NULL is the default recording and "-" standard input
    bool of_code;     // stream each sample's instruction in the place of its data
};

// -i. Its input is a `const char *`, which stays NULL without the option.
extern const struct argp input_argp;

// For ARGP_KEY_ARG: takes a bare word as the file, as if it followed -i.
void input_take_argument(const char **path, const char *argument, struct argp_state *state);

enum input_flag {
    INPUT_LINES = 1 << 0,         // resolve each site's source line, which is slow
    INPUT_LATE_SYMBOLS = 1 << 1,  // the sink can do with symbols that come late, or not at all
    INPUT_MAPPING_NAMES = 1 << 2, // it needs each mapping's final name from the start
    INPUT_FOLLOW = 1 << 3,        // but not at the price of waiting for the end of a pipe
    INPUT_FUNCTIONS = 1 << 4,     // load the symbols for perf.data, even though they may come late
    INPUT_ORIGIN_LINES = 1 << 5,  // as INPUT_LINES, if it was recorded with origins
    INPUT_TYPES = 1 << 6,         // work out the type of each site that is sampled
    INPUT_STALLS = 1 << 7,        // stream the stalls in the place of the samples
};

// Streams the file to the sink. A recording that was cut off is no error: its stream just has no
// end fact. For a sink that wants sites or variables, symbols come with their final names from the
// start.
MUST_CHECK struct error *input_read(const struct input_options *options, unsigned flags,
                                    struct sink *sink);

// A usage error if writing to `output_path`, which may be NULL, would replace the input.
MUST_CHECK struct error *input_protect(const char *path, const char *output_path);
// The file as messages name it.
const char *input_name(const char *path);
// Says on standard error what a reader of the numbers should know: a cut-off file, losses,
// throttling and the stream's own warnings. `path` may be NULL.
void input_warn(const char *path, const struct catalog *catalog);
