// What a perf.data file says about itself: its events and the machine that it came from.
#pragma once

#include "pagesnoop/base/cursor.h"
#include "pagesnoop/base/error.h"
#include "pagesnoop/base/map.h"
#include "pagesnoop/base/vector.h"
#include "perf_data/build_ids.h"

#include <linux/perf_event.h>

// Limits that keep a hostile file from exhausting memory. pagesnoop-sources(7) states them.
enum {
    PERF_DATA_MOST_EVENTS = 1024,
    PERF_DATA_MOST_IDS = 1 << 20,
    PERF_DATA_MOST_PMUS = 4096,
    PERF_DATA_MOST_FILES = 8192,
    PERF_DATA_LONGEST_ATTR = 4096,
    PERF_DATA_LONGEST_NAME = 255, // longer names are cut
    PERF_DATA_LARGEST_SECTION = 16 << 20,
};

struct perf_data_event {
    struct perf_event_attr attr;
    VECTOR(uint64_t) ids;
    char *name;           // perf's, or NULL
    uint16_t sample_size; // a size at which every sample is whole, or 0
};

// All zeros is an empty header. Strings are NULL where the file has none.
struct perf_data_header {
    VECTOR(struct perf_data_event) events;
    struct map pmus; // type to name
    struct perf_build_ids build_ids;
    size_t id_count;
    struct map event_of_id; // to its index
    bool is_split;          // the samples are in other files of its directory
    char *hostname, *kernel_release, *perf_version, *architecture, *cpu_id;
    char *command; // the program that perf ran
};

void perf_data_header_deinit(struct perf_data_header *header);

// `attr` may be shorter or longer than ours. `ids` holds the event's ids and nothing else.
MUST_CHECK struct error *perf_data_add_event(struct perf_data_header *header, struct cursor attr,
                                             struct cursor ids);
// Whether perf_data_add_feature has a use for this feature.
bool perf_data_wants_feature(uint64_t feature);
MUST_CHECK struct error *perf_data_add_feature(struct perf_data_header *header, uint64_t feature,
                                               struct cursor content);
// The name of the event's PMU, or "".
const char *perf_data_pmu_name(const struct perf_data_header *header,
                               const struct perf_data_event *event);

// Where the records of a seekable file lie.
struct perf_data_extent {
    uint64_t offset, size;
    bool complete; // perf finished the file, and all of it is there
};

// Reads the sections of a seekable file that starts at the offset `base` of `fd`.
MUST_CHECK struct error *perf_data_read_sections(int fd, uint64_t base,
                                                 struct perf_data_header *header,
                                                 struct perf_data_extent *records);
