// A sink that passes a stream on with each user-mode sample's instruction in the place of its data,
// so that every consumer of addresses serves for code too.
#pragma once

#include "pagesnoop/model/sink.h"

// The first-level instruction TLB of a common server core.
enum {
    CODE_TLB_ENTRIES = 128
};

struct sink *code_view_create(struct sink *next);
void code_view_destroy(struct sink *sink);
