// The memory that huge pages waste: zero filling that is there, and what khugepaged will add.
#pragma once

#include "pagesnoop/advice/fix.h"
#include "pagesnoop/model/catalog.h"

// Of private memory, in bytes. All zeros is none.
struct waste {
    uint64_t zeros;    // without the mappings that the program cleared itself
    uint64_t coming;   // holes that khugepaged is set to fill
    uint64_t resident; // all the memory of the processes
    bool is_measured;
    struct subject worst; // the mapping with the most of both
    uint64_t of_owner;    // of both, in all mappings that have its owner
    uint64_t returnable;  // the zeros in its process that nothing keeps from `demote`
};

// `still_runs` is as in struct advice_options. Without a catalog, the processes' ids are their
// pids.
struct waste waste_find(const struct snapshot_index *snapshots, const struct catalog *catalog,
                        bool (*still_runs)(const struct catalog *catalog, uint64_t process));
// Whether so much waste is worth a change, in so much resident memory.
bool waste_matters(uint64_t bytes, uint64_t resident);
// A private mapping's zero filling, less what it shares with the relatives in `inherited`, which
// it joins. Start with an empty map.
uint64_t zero_bytes_once(const struct mapping_snapshot *mapping, struct map *inherited);

// Whether the program is known to have written them, so that base pages would hold them too.
bool subject_wrote_its_zeros(const struct subject *subject);
bool subject_has_policy(const struct subject *subject, const char *value);
// The setting by which its runtime was told to ask for huge pages here, or NULL.
const struct assignment *subject_request(const struct subject *subject);
// Whether the kernel gives it huge pages by itself.
bool subject_gets_huge_pages(const struct subject *subject);
// The most that a block may lack for khugepaged to fill it up, in bytes; 0 if it leaves it alone.
uint64_t khugepaged_reach(const struct subject *subject);
// The most that khugepaged makes huge in a minute, in bytes; 0 if that is unknown.
uint64_t khugepaged_pace(const struct snapshot_index *snapshots);
// What to say in the place of `demote`, where that would give nothing back; or NULL.
const char *subject_demote_obstacle(const struct subject *subject);
// The narrowest change that keeps its zeros away; none if nothing would bring them back. Without
// `is_filled` they are only to come.
void waste_fix_init(struct fix *fix, const struct subject *subject, bool is_filled);
