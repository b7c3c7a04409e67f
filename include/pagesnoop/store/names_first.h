// Names may be recorded long after the samples that use them, but consumers group by name as
// samples arrive. This reads a recording twice. It moves the final names of code and data to its
// start, and gives each mapping its final name and role from the first.
#pragma once

#include "pagesnoop/model/sink.h"

// As recording_read, for the recording at offset `start` of a file that can seek.
MUST_CHECK struct error *recording_read_names_first(int fd, off_t start, struct sink *sink);
