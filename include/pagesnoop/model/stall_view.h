// Passes a stream on with its stalls in the place of its samples, as those of a single event. It
// fails on a stream in which faults were not timed.
#pragma once

#include "pagesnoop/model/sink.h"

struct sink *stall_view_create(struct sink *next);
void stall_view_destroy(struct sink *sink);
