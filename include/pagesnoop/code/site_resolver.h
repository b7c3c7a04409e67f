// A sink that passes a stored stream on, with what this machine's files can add to its sites. A
// file is used only if its build id is the one that was recorded.
#pragma once

#include "pagesnoop/model/sink.h"

enum site_detail {
    RESOLVE_LINES = 1 << 0,
    // Only for a stream that has no symbols of its own, as that of perf.data.
    RESOLVE_FUNCTIONS = 1 << 1,

    // Lines where they are at hand, without a warning, and only if the stream has origins.
    RESOLVE_ORIGIN_LINES = 1 << 2,
    RESOLVE_TYPES = 1 << 3,  // as code/type_resolver.h says
    RESOLVE_FOLDED = 1 << 4, // which function ran, where several may share the code
};

// `details` is a set of site_details. What cannot be resolved is explained in warning facts.
struct sink *site_resolver_create(struct sink *next, unsigned details);
void site_resolver_destroy(struct sink *sink);
