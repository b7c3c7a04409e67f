// All that the code around one address says about samples taken there, worked out once. An address
// rule holds no absolute address, so it serves every process that maps the same code.
#pragma once

#include "pagesnoop/source/x86/chain.h"

// One way in which execution can have reached the sample, and the last access on it.
struct path {
    struct formula formula;
    uint16_t conditions; // a bit for each condition code that the sampled flags must meet
    enum cause cause;    // CAUSE_NONE if `address` is set
    enum op op;
    int32_t distance; // from the sample's IP to the accessing instruction
    uint16_t span;    // bytes that must be mapped, if the instruction does not itself prove that
    slot_id address;

    // With CAUSE_CLOBBERED, what else is known:
    struct chain chain;
    slot_id base;       // a part of the address's sum that may be a pointer
    bool rest_is_index; // the lost part is scaled, so it is not the pointer
};

struct address_rule {
    struct path *paths; // none if none ends in an access
    size_t path_count;
    enum cause cause; // for a sample that fits no path

    struct path current; // the instruction at the IP, for when that has already begun
    uint8_t count_bits;  // the width of its count register if it repeats, else 0

    int32_t first, end; // the bytes that the rule rests on, relative to the IP
};

// `offset` must be an instruction of the listing.
struct address_rule *address_rule_create(const struct listing *listing, size_t offset);
void address_rule_destroy(struct address_rule *rule);
size_t address_rule_size(const struct address_rule *rule);

// Sets the sample's address, accuracy, cause, op and ip.
void address_rule_apply(const struct address_rule *rule, const struct x86_registers *registers,
                        struct chain_history *history, struct target_view *view,
                        struct sample *sample);
