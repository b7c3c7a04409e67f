// What address recovery needs to know about an instruction set. Instructions are named by their
// offset in a listing.
#pragma once

#include "pagesnoop/model/sample.h"
#include "pagesnoop/source/recovery/listing.h"
#include "pagesnoop/source/recovery/trace.h"

// A load that does nothing but replace a whole general register with a value from memory.
struct plain_load {
    uint8_t number;      // of that register
    uint8_t memory_bits; // 0 for any other instruction
    uint8_t register_bits;
    bool is_signed;
    int64_t displacement;
};

struct instruction_summary {
    size_t offset;
    size_t target; // for FLOW_BRANCH and FLOW_JUMP; huge if it lies before the listing
    uint8_t length;
    enum flow flow;
    bool is_padding;
    bool is_nop, is_landing_mark; // both mark likely targets of jumps that a listing cannot see

    // The access that a sample of it stands for:
    enum op op;           // OP_UNKNOWN if there is none
    enum cause cause;     // why it never has an address; else CAUSE_NONE
    uint16_t span;        // its size, if it completes even where nothing is mapped; else 0
    uint8_t count_bits;   // the width of its count register if it repeats; else 0
    bool is_on_stack;     // the address counts from the stack pointer
    bool is_thread_local; // or from the thread pointer
    bool is_gather;       // registers that no sample holds are needed for it
    struct plain_load load;
};

struct traced_access {
    term_id address;
    term_id source; // what a string copy reads, where `address` is what it writes
};

struct basic_block;

struct isa {
    unsigned general_count;
    uint64_t address_mask; // leaves out the bits that the hardware ignores

    // Marks the instructions of a whole function.
    void (*sweep)(struct listing *listing);
    // The same for code of which only `known` is sure to start an instruction. `from_start` says
    // that no code precedes the listing.
    void (*sweep_around)(struct listing *listing, size_t known, bool from_start);

    // False if no valid instruction starts there.
    bool (*summarize)(const struct listing *listing, size_t offset,
                      struct instruction_summary *summary);
    // Optional: where the block ends in no access, an earlier one whose stall shows after it.
    const struct instruction_summary *(*earlier_accessor)(const struct listing *listing,
                                                          const struct basic_block *block);

    // Of an access that is about to run.
    struct traced_access (*trace_access)(struct trace *trace, const struct listing *listing,
                                         size_t offset);
    // Runs one instruction, after which the one at `next_offset` runs. Sets `access`, unless that
    // is NULL, to what it touched last.
    void (*trace_run)(struct trace *trace, const struct listing *listing, size_t offset,
                      size_t next_offset, struct traced_access *access);

    // These two are NULL where samples hold no flags.
    bool (*condition_holds)(unsigned condition, uint64_t flags);
    // Whether the sample came in the middle of the instruction at its IP.
    bool (*has_begun)(const struct registers *registers, unsigned count_bits);
};

extern const struct isa isa_x86, isa_arm64;
