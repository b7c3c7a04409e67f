// Small made-up streams for the tests of `top` and of the HTML report.
#pragma once

#include "pagesnoop/model/publisher.h"
#include "pagesnoop/query/intervals.h"

#define TOY_START UINT64_C(0x7f0000000000)

// A publisher joined to an interval cutter.
struct toy_stream {
    struct publisher publisher;
    struct interval_consumer consumer;
    struct interval_cutter *cutter;
    VECTOR(struct interval *) intervals; // a test may take one and leave NULL
    bool full;                           // makes the consumer refuse intervals
};

// A process with one thread and one mapping of 1 GiB at TOY_START. It is a template for samples.
struct sample toy_process(struct publisher *publisher, const char *cgroup, uint64_t pid,
                          const char *name);
// Adds a mapping to the process that toy_process made last, and moves the sample to its start.
struct sample toy_mapping(struct publisher *publisher, struct sample sample,
                          struct mapping mapping);
// The header of an x86-64 machine, and one timer event.
void toy_begin(struct publisher *publisher, struct sink *sink);
void toy_repeat(struct publisher *publisher, struct sample sample, size_t count);

void toy_stream_init(struct toy_stream *stream, const struct interval_options *options);
void toy_stream_deinit(struct toy_stream *stream);
