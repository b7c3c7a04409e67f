// Why a mapping is not on huge pages, judged by the mapping itself and the settings that govern it.
#pragma once

#include "pagesnoop/advice/snapshot_index.h"
#include "pagesnoop/runtime/runtime.h"

// In the order that they are listed.
enum reason {
    REASON_NOT_ADVISED,
    REASON_NOHUGEPAGE,
    REASON_THP_OFF,
    REASON_PROCESS_DISABLED,
    REASON_SHMEM_POLICY,
    REASON_FILE_BACKED,
    REASON_UNALIGNED,
    REASON_HUGETLB_POOL,
    REASON_DEVICE,
    REASON_USERFAULTFD,
    REASON_GUARD_REGIONS,
    REASON_POPULATED_EARLY,
    REASON_MOVED,
    REASON_SPLIT,
    REASON_SWAPPED,
    REASON_MERGED,
    REASON_UNWRITTEN_SINCE_FORK,
    REASON_SMALL_SEGMENT,
    REASON_TEXT_UNSUPPORTED,
    REASON_OPEN_FOR_WRITING,
    REASON_NOT_WRITTEN_BACK,
    REASON_ELIGIBLE,
    REASON_COLD,
    REASON_UNKNOWN,
    REASON_COUNT
};

// Reasons are passed around as sets of these.
#define BECAUSE(name) (1U << REASON_##name)
// Those of memory that is allowed huge pages, and has none for what happened to it.
#define BECAUSE_OF_HISTORY                                                            \
    (BECAUSE(ELIGIBLE) | BECAUSE(POPULATED_EARLY) | BECAUSE(MOVED) | BECAUSE(SPLIT) | \
     BECAUSE(SWAPPED) | BECAUSE(MERGED))

extern const char *const reason_names[REASON_COUNT];

// A mapping in its circumstances. The last two are NULL if no snapshot describes it.
struct subject {
    const struct snapshot_index *snapshots;
    uint64_t pid;
    const struct process_snapshot *process;
    const struct mapping_snapshot *mapping;
    const struct symbol *variable; // the most sampled in it, or NULL
    bool has_exited;               // or ran on another machine
};

// Whether it is code in a file, and code is what is asked about.
static inline bool subject_is_text(const struct subject *subject)
{
    return subject->snapshots->is_of_code && subject->mapping->backing == BACKING_FILE;
}

// Only for one that a snapshot describes: the runtime whose fix it needs, and that one's setting
// for it or NULL.
const struct runtime *subject_runtime(const struct subject *subject);
const struct runtime_setting *subject_setting(const struct subject *subject);
// Whether that setting is the whole fix, whatever the reasons.
bool subject_has_own_way(const struct subject *subject);
// Why its owner's own advice leaves it small, as a clause; or NULL.
const char *subject_asks_in_vain(const struct subject *subject);
// The runtime that is known to turn THP off in its process, or runtime_unknown.
const struct runtime *subject_thp_disabler(const struct subject *subject);

// The setting that governs a mapping.
struct policy {
    const char *value; // NULL on a kernel without THP
    const char *knob;  // the path below /sys/kernel/mm, or NULL for a mount option
};

// Of the mapping's whole blocks. Empty for hugetlb, which has nothing in its way.
unsigned subject_reasons(const struct subject *subject);
struct policy subject_policy(const struct subject *subject);
// Whether it is shared memory that is unaligned only because the policy forbids huge pages: where
// it allows them, the kernel picks an aligned address.
bool subject_awaits_alignment(const struct subject *subject);
// Whether the process has confined huge pages to advised memory, although the policy has not.
bool subject_confines_itself(const struct subject *subject, unsigned reasons);
// Whether MADV_COLLAPSE can override these reasons.
bool subject_can_collapse(const struct subject *subject, unsigned reasons);

// Why a huge page there could not be split from outside, as a phrase; or NULL.
const char *subject_split_obstacle(const struct subject *subject);
// The hugetlb pages of the PMD size that the program would take for this mapping if it could, or 0.
uint64_t subject_hugetlb_need(const struct subject *subject);

// "not-advised+unaligned". Free it.
char *reasons_join(unsigned reasons);
// One reason as a sentence about this mapping, without its full stop. Free it.
char *reason_explain(const struct subject *subject, enum reason reason);
// All of them in fewer words, or with `only_first` the first alone. Free it.
char *reasons_in_brief(const struct subject *subject, unsigned reasons, bool only_first);
