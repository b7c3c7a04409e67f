// The huge pages that a watcher has made: it keeps their ledger true to the target, which may free,
// split or outlive them at any time, and it splits them again.
#pragma once

#include "pagesnoop/base/string_table.h"
#include "pagesnoop/pages/changer.h"
#include "pagesnoop/watch/ledger.h"
#include "pagesnoop/watch/report.h"

struct holdings {
    struct changer changer;
    struct ledger ledger;
    struct watch_report report;
    struct string_table texts; // that blocks and changes point to
    bool has_remains;          // some block may
};

void holdings_deinit(struct holdings *holdings);
// A copy that lasts as long as the holdings. NULL gives NULL.
const char *holdings_keep(struct holdings *holdings, const char *text);
// The holders of struct kept_block.
uint64_t process_holder(pid_t pid);
uint64_t object_holder(uint64_t device, uint64_t inode);

// Looks at every block, and lets go of the processes that have ended. With `recounts`, it also
// finds out how much of what we filled the target has come to use, which reads that memory.
void holdings_audit(struct holdings *holdings, bool recounts, uint64_t now);
// Splits one of ours, to make way or for OUTCOME_PRESSURE. False if it must stay.
bool holdings_split(struct holdings *holdings, struct kept_block *block, enum outcome cause,
                    uint64_t now);
// A write after a fork, or the freeing of a part, maps a huge page by base pages but leaves it
// whole: its dropped pages stay charged, unseen in the RSS. This splits ours, once no fork shares
// them.
void holdings_split_remains(struct holdings *holdings, uint64_t now);
bool holdings_can_give_back(const struct holdings *holdings);
// Splits the blocks that give memory back, the coldest first, until no more than this is spent.
void holdings_give_back(struct holdings *holdings, uint64_t most, uint64_t now);
