// What a piece of memory is, in the program's terms. Live capture and snapshots give the same
// evidence, so that every command calls it the same.
#pragma once

#include "pagesnoop/model/snapshot.h"

struct owner_evidence {
    const char *executable, *runtimes; // as in struct process_snapshot; empty if unknown
    const char *name;                  // as in struct mapping
    uint64_t start, end;
    enum backing backing;
    bool shared;
    enum mapping_role role;
    enum origin origin;
};

// As the key spells it, and as text does; NULL for OWNER_UNKNOWN, or where a mapping's own name
// says more.
extern const char *const owner_names[OWNER_COUNT];
const char *owner_label(enum owner owner);

enum owner owner_identify(const struct owner_evidence *evidence);
enum owner snapshot_owner(const struct process_snapshot *process,
                          const struct mapping_snapshot *mapping);
// The recorded owner, or else what the mapping shows by itself.
enum owner mapping_owner(const struct mapping *mapping);
