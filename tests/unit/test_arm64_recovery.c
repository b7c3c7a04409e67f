// Address recovery on A64 code, for both places at which a core may take the interrupt.
#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/base/clock.h"
#include "pagesnoop/source/architecture.h"
#include "pagesnoop/source/arm64/instruction.h"
#include "support/check.h"
#include "support/fake_target.h"

// Samples the instruction of that index.
#define AFTER(code, index, ...) \
    sample_code(code, sizeof(code), index, LANDING_AFTER, REGISTERS(__VA_ARGS__))
#define AT(code, index, ...) \
    sample_code(code, sizeof(code), index, LANDING_AT, REGISTERS(__VA_ARGS__))

static void load_code(struct fake_target *target, const uint32_t *code, size_t size,
                      enum landing landing)
{
    fake_target_init(target, &isa_arm64, landing);
    memcpy(target->code, code, size);
    target->code_size = size;
}

static struct sample sample_code(const uint32_t *code, size_t size, size_t index,
                                 enum landing landing, struct registers registers)
{
    AUTO(fake_target_deinit) struct fake_target target;
    load_code(&target, code, size, landing);
    target.marked = index * ARM64_LENGTH;
    return fake_target_sample(&target, registers);
}

static void the_landing_decides_which_access_counts(void **state)
{
    const uint32_t code[] = {
        0xf9400402, // ldr x2, [x0, #8]
        0xf8010422, // str x2, [x1], #16
        0xd65f03c0, // ret
    };
    struct sample after = AFTER(code, 1, FAKE_HEAP, FAKE_TABLE),
                  at = AT(code, 1, FAKE_HEAP, FAKE_TABLE);
    assert_decoded(after, FAKE_HEAP + 8);
    assert_int_equal(after.op, OP_LOAD);
    assert_int_equal(after.ip, FAKE_CODE);
    assert_decoded(at, FAKE_TABLE);
    assert_int_equal(at.op, OP_STORE);
    assert_int_equal(at.ip, FAKE_CODE + 4);
    assert_decoded(AFTER(code, 2, [1] = FAKE_TABLE + 16), FAKE_TABLE);
    assert_unlocated(AT(code, 2, FAKE_HEAP, FAKE_TABLE), CAUSE_NO_ACCESS);
}

static void an_overwritten_base_is_rebuilt_from_what_survives(void **state)
{
    const uint32_t code[] = {
        0xd369fc23, // lsr x3, x1, #41
        0x8b031003, // add x3, x0, x3, lsl #4
        0xa9411063, // ldp x3, x4, [x3, #16]
        0x90000005, // adrp x5, .
        0xf94020a5, // ldr x5, [x5, #64]
        0xd65f03c0, // ret
    };
    assert_decoded(AFTER(code, 3, FAKE_HEAP, UINT64_C(5) << 41, [3] = FAKE_TABLE), FAKE_HEAP + 96);
    assert_decoded(AFTER(code, 5, [5] = FAKE_TABLE), FAKE_CODE + 64);
}

static void a_lost_index_leaves_the_mapping(void **state)
{
    const uint32_t code[] = {
        0xf8617801, // ldr x1, [x0, x1, lsl #3]
        0xc5e1c000, // ld1d z0.d, p0/z, [x0, z1.d, lsl #3]
        0xd65f03c0, // ret
    };
    assert_located(AFTER(code, 1, FAKE_HEAP, 7), FAKE_HEAP, ACCURACY_MAPPING);
    assert_decoded(AT(code, 0, FAKE_HEAP, 7), FAKE_HEAP + 56);
    assert_located(AT(code, 1, FAKE_HEAP), FAKE_HEAP, ACCURACY_MAPPING);
}

static void a_chain_of_tagged_pointers_has_its_next_link(void **state)
{
    const uint32_t code[] = {
        0xd503201f, // nop
        0xf9400400, // ldr x0, [x0, #8]
        0xb5ffffe0, // cbnz x0, .-4
        0xd65f03c0, // ret
    };
    assert_located(AFTER(code, 2, FAKE_HEAP | UINT64_C(0x5a) << 56), FAKE_HEAP + 8,
                   ACCURACY_INFERRED);
}

static void a_lost_base_asks_for_a_probe_which_sees_it(void **state)
{
    const uint32_t code[] = {
        0xf9400400, // ldr x0, [x0, #8]
        0xd65f03c0, // ret
    };
    AUTO(fake_target_deinit) struct fake_target target;
    load_code(&target, code, sizeof(code), LANDING_AFTER);
    struct registers registers = {{FAKE_HEAP, [REGISTER_IP] = FAKE_CODE + 4}, 64};
    struct decode_request request = {.view = &target.view};
    struct sample tick = {0}, hit = {0};
    recovery_run(target.recovery, &registers, clock_now(), &request, &tick);
    assert_unlocated(tick, CAUSE_CLOBBERED);
    assert_true(request.wants_probe);
    request.is_probe = true;
    registers.values[REGISTER_IP] = tick.ip;
    recovery_run(target.recovery, &registers, clock_now(), &request, &hit);
    assert_decoded(hit, FAKE_HEAP + 8);
}

// Samples hold no flags, so the comparison is made again.
static void the_registers_tell_the_way_into_a_branch_target(void **state)
{
    const uint32_t code[] = {
        0x7100283f, // cmp w1, #10
        0x5400004b, // b.lt .+8
        0xf9400002, // ldr x2, [x0]
        0xd65f03c0, // ret
    };
    assert_decoded(AFTER(code, 3, FAKE_HEAP, 10), FAKE_HEAP);
    assert_unlocated(AFTER(code, 3, FAKE_HEAP, UINT32_MAX), CAUSE_NO_ACCESS);
}

static void calls_and_prefetches_of_nothing_are_no_access(void **state)
{
    const uint32_t code[] = {
        0xa9bf7bfd, // stp x29, x30, [sp, #-16]!
        0xf9800000, // prfm pldl1keep, [x0]
        0xd63f0020, // blr x1
        0xd65f03c0, // ret
    };
    assert_unlocated(AFTER(code, 1, [ARM64_SP] = FAKE_STACK), CAUSE_NO_ACCESS);
    assert_unlocated(AT(code, 0, [ARM64_SP] = FAKE_STACK + 16), CAUSE_NO_ACCESS);
    assert_decoded(AFTER(code, 2, FAKE_HEAP), FAKE_HEAP);
    assert_unlocated(AFTER(code, 2, 64), CAUSE_NO_ACCESS);
    assert_unlocated(AFTER(code, 3, FAKE_HEAP), CAUSE_NO_ACCESS);
}

// The forms whose address a fault cannot show.
static void signed_bases_and_exclusive_stores_have_addresses(void **state)
{
    const uint32_t code[] = {
        0xf87ff402, // ldraa x2, [x0, #-8]
        0xc803fc22, // stlxr w3, x2, [x1]
        0xd65f03c0, // ret
    };
    assert_decoded(AFTER(code, 1, (FAKE_HEAP + 8) | UINT64_C(0x37) << 48), FAKE_HEAP);
    assert_decoded(AFTER(code, 2, [1] = FAKE_TABLE), FAKE_TABLE);
}

static void only_64_bit_programs_are_read(void **state)
{
    struct perf_sample tick = {.register_abi = PERF_SAMPLE_REGS_ABI_64,
                               .register_mask = architecture_arm64.register_mask,
                               .registers = {[31] = FAKE_STACK, [32] = FAKE_CODE}};
    struct registers registers;
    assert_true(architecture_arm64.read_registers(&tick, &registers));
    assert_int_equal(registers.values[ARM64_SP], FAKE_STACK);
    assert_int_equal(registers.values[REGISTER_IP], FAKE_CODE);
    tick.register_abi = PERF_SAMPLE_REGS_ABI_32;
    assert_false(architecture_arm64.read_registers(&tick, &registers));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_landing_decides_which_access_counts),
        cmocka_unit_test(an_overwritten_base_is_rebuilt_from_what_survives),
        cmocka_unit_test(a_lost_index_leaves_the_mapping),
        cmocka_unit_test(a_chain_of_tagged_pointers_has_its_next_link),
        cmocka_unit_test(a_lost_base_asks_for_a_probe_which_sees_it),
        cmocka_unit_test(the_registers_tell_the_way_into_a_branch_target),
        cmocka_unit_test(calls_and_prefetches_of_nothing_are_no_access),
        cmocka_unit_test(signed_bases_and_exclusive_stores_have_addresses),
        cmocka_unit_test(only_64_bit_programs_are_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
