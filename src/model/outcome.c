#include "pagesnoop/model/outcome.h"

const struct outcome_info outcome_infos[OUTCOME_COUNT] = {
    {"promoted", "collapsed, and seen to be huge afterwards"},
    {"already-huge", "became huge by itself after it was sampled"},
    {"demoted", "split, and seen to be on base pages afterwards"},
    {"unverified", "the kernel reported success, but is too old to show which blocks are huge"},
    {"dry-run", "would be collapsed"},
    {"skipped", "cannot be collapsed in a running process"},
    {"memory-limit", "it would take the target, at its peak, too near the memory limit of its "
                     "cgroup or of the machine"},
    {"max-extra", "it would add more memory than --max-extra allows"},
    {"memory-pressure", "memory became short while the work went on"},
    {"in-use", "the program writes to its zeros, so a split would only cost page faults"},
    {"several-nodes", "its pages lie on several NUMA nodes, and a collapse would move them to one"},
    {"skipped", "the program has made it unreadable, so its zeros cannot be counted"},
    {"unsplittable", "it is locked or shared memory, where a huge page cannot be split"},
    {"shared-code", "it is code that is mapped more than once, as by another process, so a huge "
                    "page there cannot be split"},
    {"shared", "it is shared with a child or a parent, so a collapse would copy it for good, and a "
               "split is refused"},
    {"swapped", "it is swapped out in part, and a collapse would read that in for good"},
    {"lazy-free", "it was given up by MADV_FREE in part, and a collapse would keep that for good"},
    {"folios", "it is on multi-size huge pages, which a split would not bring back"},
    {"zeros", "it has pages that hold only zeros, which a split would take away"},
    {"holes", "it has holes, which this kernel keeps filled after a split (before Linux 6.12)"},
    {"interrupted", "left alone after a signal"},
    {"no-huge-page", "the kernel found no free huge page; free some memory and try again"},
    {"busy", "its pages were locked, pinned or under I/O; try again"},
    {"refused", "the kernel will not collapse it: it is untouched, or barred from huge pages"},
    {"refused", "it has not been written since a fork, and this kernel collapses no such block; "
                "have it on huge pages before the fork, or use Linux 6.18 or later"},
    {"not-huge", "the kernel reported success, yet the block is not huge"},
    {"busy", "another trial, promote or demote is at work on its process"},
    {"denied", "its contents or its nodes cannot be checked without CAP_SYS_PTRACE"},
    {"denied", "no permission to change this process"},
    {"gone", "the process or the mapping went away after it was sampled"},
};
