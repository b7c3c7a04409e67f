// The build ids that a perf.data file lists by path, apart from its mmap records.
#pragma once

#include "pagesnoop/base/cursor.h"
#include "pagesnoop/base/map.h"
#include "pagesnoop/model/sink.h"

// All zeros is an empty list.
struct perf_build_ids {
    struct map by_path;
};

void perf_build_ids_deinit(struct perf_build_ids *ids);
// Reads the header's build-id section. Damage only costs the entries after it.
void perf_build_ids_add(struct perf_build_ids *ids, struct cursor section);

// A sink that passes a stream on, and gives its objects their listed build ids.
struct build_id_filler {
    struct relay relay;
    const struct perf_build_ids *ids;
};

// Returns the filler's own sink.
struct sink *build_id_filler_init(struct build_id_filler *filler, const struct perf_build_ids *ids,
                                  struct sink *next);
