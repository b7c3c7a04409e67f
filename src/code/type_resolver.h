// A sink that passes a stream on, and sends each site again with its type before the first sample
// that needs it. So only the code that was sampled is looked at.
#pragma once

#include "code/known_objects.h"

// The caller keeps `objects` up to date with the stream. At its end, warnings name the files that
// lack debug information and took many samples.
struct sink *type_resolver_create(struct sink *next, struct known_objects *objects);
void type_resolver_destroy(struct sink *sink);
