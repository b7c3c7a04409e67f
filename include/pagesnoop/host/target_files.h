// Opens files whose paths a target controls. Whatever it plants there, only a regular file is ever
// opened for reading, links resolve inside the target's own root, and no FIFO or lease blocks us.
// Functions that return a descriptor return -1 on failure.
#pragma once

#include "pagesnoop/model/address_space.h"

#include <sys/types.h>

// An O_PATH descriptor of the thread's root directory; of ours for tid 0.
int target_root_open(pid_t tid);
// An O_PATH descriptor of `path`, resolved as if `root` were the root directory.
int target_path_resolve(int root, const char *path);
// Opens a non-empty regular file below `root` for reading.
int target_file_open(int root, const char *path);

// Opens the very file that the range maps, if need be after its deletion or the process's exit.
int target_mapped_file_open(pid_t tid, const struct mapping_range *range);
// Whether the thread is there and has a file mapped at exactly that range.
bool target_still_maps(pid_t tid, const struct mapping_range *range);
// Opens the file by the mapping's path, below the root of another thread that may see it too.
int target_file_open_through(pid_t tid, const struct tracked_mapping *mapping);
// A copy of the vDSO that the range holds.
int target_vdso_open(pid_t tid, const struct mapping_range *range);

// Where a runtime lists its generated code: perf-PID.map in its own /tmp, under its own pid.
struct target_perf_map {
    int directory; // held, because some runtimes write the map as they exit
    pid_t inner_pid;
    uid_t owner;
    uint64_t not_before; // nanoseconds since the epoch; an older map is another process's
};

// False, with `directory` at -1, if the process is gone.
bool target_perf_map_init(struct target_perf_map *map, pid_t pid, pid_t tid);
void target_perf_map_deinit(struct target_perf_map *map);
// Accepts only a file of the process's user or of root, and no link.
int target_perf_map_open(const struct target_perf_map *map);
