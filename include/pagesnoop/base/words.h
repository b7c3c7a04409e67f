// Matching the names that users type against the names in a table.
#pragma once

#include "pagesnoop/base/error.h"

// Equal but for case, and for '-' against '_'.
bool words_match(const char *typed, const char *known);

// Finds `typed` among `count` names; NULL names are skipped. The usage error for a miss says
// "unknown NOUN", suggests the nearest name and lists them all.
MUST_CHECK struct error *words_find(const char *noun, const char *typed, const char *const *names,
                                    size_t count, size_t *index);
