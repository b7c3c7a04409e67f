#include "pagesnoop/model/outcome.h"

const struct outcome_info outcome_infos[OUTCOME_COUNT] = {
    {"promoted", "collapsed, and seen to be huge afterwards"},
    {"already-huge", "became huge by itself after it was sampled"},
    {"unverified", "the kernel reported success, but is too old to show which blocks are huge"},
    {"dry-run", "would be collapsed"},
    {"skipped", "cannot be collapsed in a running process"},
    {"memory-limit", "left alone, as the cgroup is too near its memory limit; raise that first"},
    {"interrupted", "left alone after a signal"},
    {"no-huge-page", "the kernel found no free huge page; free some memory and try again"},
    {"busy", "its pages were locked, pinned or under I/O; try again"},
    {"refused", "the kernel will not collapse it: it is untouched, or barred from huge pages"},
    {"refused", "it has not been written since a fork, and this kernel collapses no such block; "
                "have it on huge pages before the fork, or use Linux 6.18 or later"},
    {"not-huge", "the kernel reported success, yet the block is not huge"},
    {"denied", "no permission to change this process"},
    {"gone", "the process or the mapping went away after it was sampled"},
};
