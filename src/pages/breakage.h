// Whether a mapping's base pages were huge once, and what broke them.
#pragma once

#include "pagesnoop/pages/residency.h"

// Looks at the folios behind some of the blocks on base pages, evenly spread. That takes root.
enum breakage breakage_of(const struct mapping_snapshot *mapping, const block_runs *runs,
                          int pagemap);
