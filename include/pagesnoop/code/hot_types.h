// Types for a report that did not ask for them, where they come cheaply.
#pragma once

#include "pagesnoop/model/catalog.h"

// `weights` is by site. Gives those sites their types, in the catalog, if their file takes a good
// part of the weight and its debug information is on this machine and quick to read.
void hot_types_resolve(struct catalog *catalog, const struct map *weights);
