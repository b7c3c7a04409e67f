// The ways to start a command or a server with other page sizes.
#pragma once

#include "pagesnoop/advice/snapshot_index.h"
#include "pagesnoop/base/error.h"
#include "pagesnoop/runtime/runtime.h"

typedef VECTOR(char *) word_list;

struct launch_variant {
    char *name;
    word_list environment; // NAME=VALUE
    word_list arguments;   // to append to the command
    char *shown;           // the environment for a shell, without the values that we inherited
    bool disables_thp, is_promoted;
    bool is_control;      // the variant before it, without the request for huge pages
    bool is_always_timed; // even if the samples show no change of page size
    uint64_t pool_pages;  // of the hugetlb pool, which it takes
    const char *caution;  // its runtime's, or NULL
    const char *obstacle; // why it cannot be started, as a phrase; or NULL
};

typedef VECTOR(struct launch_variant) launch_variants;

// Appends the user's NAME:WORDS. Errors are usage errors.
MUST_CHECK struct error *launch_variants_parse(const char *text, launch_variants *variants);
// Appends the setting that advise prints for each runtime in the snapshots. One that does more than
// ask for huge pages is followed by that rest alone. Processes that run `own_program` do not count.
void launch_variants_find(const struct snapshot_index *snapshots, const char *own_program,
                          bool is_server, launch_variants *variants);
void launch_variants_deinit(launch_variants *variants);
// A line for a shell that starts it so, or a sentence where there is none. Free it.
char *launch_variant_line(const struct launch_variant *variant, char *const *command);
