// All that the code around one address says about samples taken there, worked out once. An address
// rule holds no absolute address, so it serves every process that maps the same code.
#pragma once

#include "pagesnoop/source/recovery/landing.h"
#include "source/recovery/chain.h"
#include "source/recovery/reload.h"

// One way in which execution can have reached the sample, and the last access on it.
struct path {
    struct formula formula;
    uint16_t conditions; // a bit for each condition code that the sampled flags must meet
    enum cause cause;    // CAUSE_NONE if `address` is set
    enum op op;
    int32_t distance; // from the sample's IP to the accessing instruction
    int32_t way_in;   // and to the instruction that ran last
    uint16_t span;    // bytes that must be mapped, if the instruction does not itself prove that
    slot_id address;
    slot_id earlier;      // with CAUSE_NO_ACCESS: an address that was accessed just before
    slot_id source;       // what a string copy reads, where `address` is what it writes
    bool is_thread_local; // the address counts from the thread pointer
    bool is_last_resort;  // it counts only if no other path fits
    bool is_gather;       // no breakpoint would see its address either

    // With CAUSE_CLOBBERED, what else is known:
    struct chain chain;
    struct reload reload;
    slot_id base;       // a part of the address's sum that may be a pointer
    bool rest_is_index; // the lost part is scaled, so it is not the pointer
};

struct address_rule {
    const struct isa *isa;
    struct path *paths; // none if none ends in an access
    size_t path_count;
    enum cause cause; // for a sample that fits no path

    struct path current; // the instruction at the IP, for when that has already begun
    // If that is a conditional branch, its two exits. Their distance is where they lead.
    struct path *exits;
    uint8_t count_bits; // the width of its count register if it repeats, else 0

    int32_t first, end; // the bytes that the rule rests on, relative to the IP
};

// `offset` must be an instruction of the listing.
struct address_rule *address_rule_create(const struct listing *listing, size_t offset,
                                         enum landing landing);
void address_rule_destroy(struct address_rule *rule);
size_t address_rule_size(const struct address_rule *rule);

// What earlier samples have shown. All zeros is empty.
struct sample_history {
    struct chain_history chains;
    struct map reloads;
    struct map joins; // by IP: a bit for each of the last clear samples there, set for an access
    uint64_t copied_pages[2048]; // the latest that string copies touched, by a hash
    uint64_t draws;
};

// Sets the sample's address, accuracy, cause, op and ip.
void address_rule_apply(const struct address_rule *rule, const struct registers *registers,
                        struct sample_history *history, struct decode_request *request,
                        struct sample *sample);
