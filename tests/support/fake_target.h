// A made-up process for the address recovery: some code, and mappings at fixed addresses.
#pragma once

#include "source/recovery/recovery.h"

// Each is FAKE_SIZE long, with nothing mapped in between.
#define FAKE_CODE UINT64_C(0x555500010000)
#define FAKE_HEAP UINT64_C(0x7f0010000000) // its second half is on huge pages
#define FAKE_TABLE UINT64_C(0x7f0020000000)
#define FAKE_STACK UINT64_C(0x7ffc30000000)
#define FAKE_CAGE UINT64_C(0x200000000000)
#define FAKE_LOW UINT64_C(0x40000000)
#define FAKE_SIZE (16 * MIB)

struct fake_target {
    struct target_view view;
    struct recovery *recovery;
    uint8_t code[4096];
    size_t code_size;
    uint64_t code_start;
    uint64_t file;                         // 0 for generated code
    bool has_function;                     // the code is one function whose bounds are known
    bool has_exited;                       // memory cannot be read
    uint64_t link;                         // what every word of data holds
    uint64_t (*word_at)(uint64_t address); // replaces that, if set
    uint64_t thread_pointer;
    size_t code_reads, data_reads;
    size_t marked; // the offset of the `|` in the code
};

// Starts as a function in a file.
void fake_target_init(struct fake_target *target, const struct isa *isa, enum landing landing);
void fake_target_deinit(struct fake_target *target);
// Takes pairs of hex digits. A `|` marks the sampled instruction; all else is ignored.
void fake_target_load(struct fake_target *target, const char *hex);
// Samples at the mark, now. The registers are 64-bit unless they say otherwise.
struct sample fake_target_sample(struct fake_target *target, struct registers registers);

// For fuzzing. Most random words point nowhere, so a byte picks a mapping or a small number.
uint64_t fake_register_value(uint8_t choice);
bool fake_sample_is_consistent(const struct sample *sample, const struct fake_target *target);

#define REGISTERS(...) ((struct registers){.values = {__VA_ARGS__}})

#define assert_located(actual, expected_address, expected_accuracy) \
    do {                                                            \
        struct sample located_ = (actual);                          \
        assert_int_equal(located_.accuracy, expected_accuracy);     \
        assert_int_equal(located_.address, expected_address);       \
    } while (0)
#define assert_decoded(actual, address) assert_located(actual, address, ACCURACY_DECODED)
#define assert_unlocated(actual, expected_cause)              \
    do {                                                      \
        struct sample unlocated_ = (actual);                  \
        assert_int_equal(unlocated_.cause, expected_cause);   \
        assert_int_equal(unlocated_.accuracy, ACCURACY_NONE); \
    } while (0)
