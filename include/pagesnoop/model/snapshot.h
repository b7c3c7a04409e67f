// The facts that explain why memory is or is not on huge pages. They have no ids: each holds from
// its `time` until a later one describes the same thing, and only changes are sent. None holds
// memory contents, and of an environment or a command line only which of our own fixes are in it.
#pragma once

#include "pagesnoop/base/buffer.h"
#include "pagesnoop/model/fact.h"

// A machine-wide setting or counter. The name is a path below /sys/kernel/mm, vmstat/COUNTER or
// meminfo/FIELD (in bytes). The value is a number or the selected word.
struct setting {
    uint64_t time;
    const char *name;
    const char *value;
};

// The process's own switch, PR_SET_THP_DISABLE.
enum thp_switch {
    THP_SWITCH_UNKNOWN,
    THP_SWITCH_ON,
    THP_SWITCH_OFF,
    THP_SWITCH_COUNT
};

// Precedes the mappings that were read with it. Sizes are bytes.
struct process_snapshot {
    uint64_t time;
    uint64_t process;
    uint64_t resident; // hugetlb included
    uint64_t page_tables;
    uint64_t thp_switch;    // enum thp_switch
    const char *executable; // its path
    const char *runtimes;   // words: the names, libraries and traits of the runtimes in it
    const char *cgroup;     // below the mount of the memory controller
    // Of the enclosing cgroup with the least room, where one has a limit. Inactive page cache does
    // not count as used.
    struct optional memory_limit, memory_used;
    struct optional hugetlb_limit; // for pages of the PMD size
    const char *configured;        // words: the runtimes' settings that it was started with
    uint64_t
        others_share; // of `resident`: other processes' share of the mappings that are left out
};

// What the headers in an anonymous mapping show.
enum heap_layout {
    LAYOUT_UNKNOWN,
    LAYOUT_MALLOC,       // glibc: the brk heap, or large blocks with mappings of their own
    LAYOUT_MALLOC_ARENA, // glibc: the heap of further threads
    LAYOUT_OTHER,
    LAYOUT_PYTHON, // pools of its allocator for small objects
    LAYOUT_MUSL,
    LAYOUT_COUNT
};

// Whether many of a mapping's blocks of base pages lie in what is still a huge folio.
enum breakage {
    BROKEN_NOT_SEEN,
    BROKEN_BY_MOVE, // the folio no longer starts where a block does
    BROKEN_IN_PLACE,
    BROKEN_COUNT
};

// Whether the kernel would put a file's text or read-only data on huge pages, where it is aligned.
enum text_support {
    TEXT_UNKNOWN,
    TEXT_ALLOWED,
    TEXT_REFUSED,
    TEXT_OPEN_FOR_WRITING,
    TEXT_SUPPORT_COUNT
};

// One entry of smaps; it replaces the earlier ones that it overlaps. Small mappings are left out,
// and nothing says that a mapping has gone.
struct mapping_snapshot {
    uint64_t time;
    uint64_t process;
    uint64_t start, end, offset;
    uint64_t device, inode;
    const char *name;         // as struct mapping has it
    uint64_t backing;         // enum backing
    uint64_t shared;          // boolean
    const char *flags;        // VmFlags: "rd wr mr mw me ac hg"
    uint64_t page_size;       // the hugetlb size, or else the base size
    uint64_t resident;        // hugetlb included
    uint64_t huge;            // the part of it that is PMD-mapped or hugetlb
    uint64_t anonymous;       // the part that no file holds
    uint64_t multiply_mapped; // the part that other processes map too
    uint64_t swapped;
    struct optional eligible; // THPeligible
    const char *mount_point;  // of a tmpfs file; "" for the kernel's own shmem mount
    const char *mount_policy; // that mount's huge= option; "never" if it has none
    uint64_t layout;          // enum heap_layout
    uint64_t role;            // enum mapping_role
    uint64_t guarded; // boolean: a few inaccessible pages come right before it, and like memory
                      // before those
    uint64_t text_support;       // enum text_support
    uint64_t text_is_dirty;      // boolean: some of it has not been written back to its file
    uint64_t is_write_protected; // boolean: by a fork, on a kernel that then refuses to collapse it
    uint64_t broken;             // enum breakage; only root can tell
    uint64_t merged;             // the part that KSM has merged
    struct optional object_bytes; // that a shared memory object holds, whoever maps them
    // An estimate of the base pages of zeros in its transparent huge pages, unless it maps a file.
    struct optional zero_bytes;
    uint64_t is_cleared; // boolean: most of those fill whole huge pages, so the program wrote them
};

// What backs each aligned PMD-size block from `start` on; it replaces what was known of them. Only
// blocks that lie wholly within one mapping are described. Where a mapping has `object_bytes`, the
// pages are the object's.
struct residency {
    uint64_t time;
    uint64_t process;
    uint64_t start;
    // Runs, split by spaces: a number of resident base pages, "h" for a huge page, or "f" for a
    // full block that may be either; then "*COUNT" for more than one block. "0*3 17 512*40 h*2".
    const char *blocks;
};

enum block_state {
    BLOCK_SMALL,
    BLOCK_HUGE,
    BLOCK_FULL
};

struct block_run {
    enum block_state state;
    uint64_t pages; // resident in each block; for BLOCK_SMALL only
    uint64_t count;
};

void block_run_format(const struct block_run *run, struct buffer *text);
// Reads one run and steps over it. False at the end, or at anything malformed.
bool block_run_parse(const char **text, struct block_run *run);

// Whether a list of words that are split by spaces holds this one.
bool word_list_has(const char *list, const char *word);

static inline bool mapping_has_flag(const struct mapping_snapshot *mapping, const char *flag)
{
    return word_list_has(mapping->flags, flag);
}
