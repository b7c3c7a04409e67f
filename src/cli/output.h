// --format and -o, and the place that they describe.
#pragma once

#include "pagesnoop/host/output_file.h"
#include "pagesnoop/output/printer.h"

#include <argp.h>

struct output_options {
    enum format format;
    bool has_format;  // --format was given
    const char *path; // NULL for standard output
};

// Each takes a zeroed struct output_options as its input.
extern const struct argp output_argp;            // text, csv and json
extern const struct argp html_output_argp;       // and html
extern const struct argp report_output_argp;     // and html, folded and pprof
extern const struct argp prometheus_output_argp; // and prometheus

struct output {
    struct printer printer; // with the style of the terminal, if it is one
    struct output_file file;
    bool outlives_reader; // a closed pipe is then an error like any other
};

// A file takes its name at the first output_flush or at output_close, and not before.
MUST_CHECK struct error *output_open(struct output *output, const struct output_options *options);
// Reports any write that has failed so far. If the reader of a pipe has gone, the program ends
// quietly, as by SIGPIPE.
MUST_CHECK struct error *output_check(struct output *output);
// The same, and gives a file its name.
MUST_CHECK struct error *output_flush(struct output *output);
// Closes it, and removes a file that has no name yet.
void output_discard(struct output *output);
// Given an error, discards an unnamed file and returns that error; otherwise flushes and closes.
MUST_CHECK struct error *output_close(struct output *output, struct error *error);
