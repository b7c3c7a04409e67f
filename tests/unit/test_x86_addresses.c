// Addresses from straight-line code: which operand counts, and rebuilding lost registers.
#include "support/x86_target.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void takes_the_instruction_before_the_ip(void **state)
{
    const char *code = "488b44f710" // mov rax, [rdi+rsi*8+16]
                       "|488b1a";   // mov rbx, [rdx]
    struct sample sample =
        sample_function(code, REGISTERS([X86_DI] = FAKE_HEAP, [X86_SI] = 3, [X86_DX] = FAKE_TABLE));
    assert_decoded(sample, FAKE_HEAP + 40);
    assert_int_equal(sample.cause, CAUSE_NONE);
    assert_int_equal(sample.op, OP_LOAD);
    assert_int_equal(sample.ip, FAKE_CODE);
}

static void a_load_that_has_not_run_is_not_blamed(void **state)
{
    const char *code = "f20f51c0" // sqrtsd xmm0, xmm0
                       "|488b1a"; // mov rbx, [rdx]
    struct sample sample = sample_function(code, REGISTERS([X86_DX] = FAKE_TABLE));
    assert_unlocated(sample, CAUSE_NO_ACCESS);
    assert_int_equal(sample.ip, FAKE_CODE + 4);
    assert_int_equal(sample.op, OP_UNKNOWN);
}

static void an_instruction_that_faulted_has_begun(void **state)
{
    const char *code = "488b07" // mov rax, [rdi]
                       "|50";   // push rax
    assert_decoded(sample_function(code, REGISTERS([X86_DI] = FAKE_HEAP, [X86_SP] = FAKE_STACK + 64,
                                                   [REGISTER_FLAGS] = X86_RESUME)),
                   FAKE_STACK + 56);
}

static void lea_and_long_nop_touch_nothing(void **state)
{
    const char *lea = "488d4708" // lea rax, [rdi+8]
                      "|c3";     // ret
    const char *nop = "0f1f4708" // nop dword [rdi+8]
                      "|c3";     // ret
    assert_unlocated(sample_function(lea, REGISTERS([X86_DI] = FAKE_HEAP)), CAUSE_NO_ACCESS);
    assert_unlocated(sample_function(nop, REGISTERS([X86_DI] = FAKE_HEAP)), CAUSE_NO_ACCESS);
}

static void writes_of_every_kind_are_stores(void **state)
{
    const char *update = "48f717"       // not qword [rdi]
                         "|c3";         // ret
    const char *swap = "f0480fb137"     // lock cmpxchg [rdi], rsi
                       "|c3";           // ret
    const char *vector = "c5fde707"     // vmovntdq [rdi], ymm0
                         "|c3";         // ret
    const char *masked = "62f17f497f07" // vmovdqu8 [rdi]{k1}, zmm0
                         "|c3";         // ret
    const char *codes[] = {update, swap, vector, masked};
    for (size_t i = 0; i < ARRAY_SIZE(codes); i++) {
        struct sample sample = sample_function(codes[i], REGISTERS([X86_DI] = FAKE_HEAP));
        assert_decoded(sample, FAKE_HEAP);
        assert_int_equal(sample.op, OP_STORE);
    }
}

static void a_address_rule_serves_the_same_file_at_another_address(void **state)
{
    const char *code = "488b0500010000" // mov rax, [rip+0x100]
                       "|c3";           // ret
    struct fake_target target;
    fake_target_init(&target, &isa_x86, LANDING_AFTER);
    fake_target_load(&target, code);
    assert_decoded(fake_target_sample(&target, REGISTERS(0)), FAKE_CODE + 0x107);
    target.code_start += GIB;
    assert_decoded(fake_target_sample(&target, REGISTERS(0)), FAKE_CODE + GIB + 0x107);
    assert_int_equal(target.code_reads, 1);
    fake_target_deinit(&target);
}

static void stack_instructions_move_the_stack_pointer(void **state)
{
    const char *push = "55"              // push rbp
                       "53"              // push rbx
                       "|c3";            // ret
    const char *pop = "5b"               // pop rbx
                      "|c3";             // ret
    const char *leave = "c9"             // leave
                        "|c3";           // ret
    const char *push_memory = "ff742420" // push qword [rsp+32]
                              "|c3";     // ret
    const char *pop_memory = "5b"        // pop rbx
                             "8f442420"  // pop qword [rsp+32]
                             "|c3";      // ret
    const char *switch_stacks = "5c"     // pop rsp
                                "|c3";   // ret
    struct registers registers = REGISTERS([X86_SP] = FAKE_STACK + 64);
    assert_decoded(sample_function(push, registers), FAKE_STACK + 64);
    assert_int_equal(sample_function(push, registers).op, OP_STORE);
    assert_decoded(sample_function(pop, registers), FAKE_STACK + 56);
    assert_decoded(sample_function(leave, registers), FAKE_STACK + 56);
    assert_decoded(sample_function(push_memory, registers), FAKE_STACK + 104);
    assert_decoded(sample_function(pop_memory, registers), FAKE_STACK + 96);
    assert_unlocated(sample_function(switch_stacks, registers), CAUSE_CLOBBERED);
}

static void a_repeated_string_is_interrupted_in_place(void **state)
{
    const char *code = "488b02" // mov rax, [rdx]
                       "|f3aa"; // rep stosb
    struct registers registers =
        REGISTERS([X86_CX] = 5, [X86_DX] = FAKE_STACK, [X86_SI] = FAKE_TABLE, [X86_DI] = FAKE_HEAP);
    struct sample sample = sample_function(code, registers);
    assert_decoded(sample, FAKE_HEAP);
    assert_int_equal(sample.op, OP_STORE);
    assert_int_equal(sample.ip, FAKE_CODE + 3);
    registers.values[X86_CX] = 0;
    assert_decoded(sample_function(code, registers), FAKE_STACK);
}

// Returns how many of 4,000 samples of a copy went to its source.
static unsigned copy_with_strides(uint64_t source_stride, uint64_t destination_stride)
{
    struct fake_target target;
    fake_target_init(&target, &isa_x86, LANDING_AFTER);
    fake_target_load(&target, "|f3a4"); // rep movsb
    unsigned loads = 0;
    for (uint64_t i = 0; i < 4000; i++) {
        uint64_t source = FAKE_TABLE + i * source_stride,
                 destination = FAKE_HEAP + i * destination_stride;
        struct sample sample = fake_target_sample(
            &target, REGISTERS([X86_CX] = 5, [X86_SI] = source, [X86_DI] = destination));
        assert_decoded(sample, sample.op == OP_LOAD ? source : destination);
        loads += sample.op == OP_LOAD;
    }
    fake_target_deinit(&target);
    return loads;
}

static void a_copy_is_split_between_its_sides(void **state)
{
    assert_in_range(copy_with_strides(4096, 4096), 1880, 2120);
    assert_in_range(copy_with_strides(4096, 0), 2880, 3120);
    assert_in_range(copy_with_strides(0, 4096), 880, 1120);
}

static void a_finished_string_gives_its_last_element(void **state)
{
    const char *store = "f348ab" // rep stosq
                        "|c3";   // ret
    const char *scan = "ae"      // scasb
                       "|c3";    // ret
    assert_decoded(sample_function(store, REGISTERS([X86_DI] = FAKE_HEAP + 64)), FAKE_HEAP + 56);
    assert_decoded(sample_function(store, REGISTERS([X86_DI] = FAKE_HEAP + 64, [REGISTER_FLAGS] =
                                                                                   X86_DIRECTION)),
                   FAKE_HEAP + 72);
    assert_decoded(sample_function(scan, REGISTERS([X86_DI] = FAKE_HEAP + 64)), FAKE_HEAP + 63);
}

static void segments_and_gathers_are_never_guessed(void **state)
{
    const char *local = "64488b07"      // mov rax, fs:[rdi]
                        "|c3";          // ret
    const char *gather = "c4e26d90048f" // vpgatherdd ymm0, [rdi+ymm1*4], ymm2
                         "|c3";         // ret
    assert_unlocated(sample_function(local, REGISTERS([X86_DI] = FAKE_HEAP)), CAUSE_SEGMENT);
    assert_located(sample_function(gather, REGISTERS([X86_DI] = FAKE_HEAP)), FAKE_HEAP,
                   ACCURACY_MAPPING);
    assert_unlocated(sample_function(gather, REGISTERS([X86_DI] = 0)), CAUSE_CLOBBERED);

    struct fake_target target;
    fake_target_init(&target, &isa_x86, LANDING_AFTER);
    target.thread_pointer = FAKE_STACK;
    fake_target_load(&target, local);
    assert_decoded(fake_target_sample(&target, REGISTERS([X86_DI] = 16)), FAKE_STACK + 16);
    fake_target_deinit(&target);
    assert_unlocated(sample_function("65488b07 |c3", REGISTERS([X86_DI] = FAKE_HEAP)),
                     CAUSE_SEGMENT); // gs
}

static void prefetches_and_masked_accesses_count_only_where_mapped(void **state)
{
    const char *prefetch = "0f180f"   // prefetcht0 [rdi]
                           "|c3";     // ret
    const char *masked = "c4e2758c07" // vpmaskmovd ymm0, ymm1, [rdi]
                         "|c3";       // ret
    assert_decoded(sample_function(prefetch, REGISTERS([X86_DI] = FAKE_HEAP)), FAKE_HEAP);
    assert_unlocated(sample_function(prefetch, REGISTERS([X86_DI] = 0)), CAUSE_NO_ACCESS);
    assert_decoded(sample_function(masked, REGISTERS([X86_DI] = FAKE_HEAP)), FAKE_HEAP);
    assert_unlocated(sample_function(masked, REGISTERS([X86_DI] = FAKE_HEAP + FAKE_SIZE - 8)),
                     CAUSE_NO_ACCESS);
}

static void an_address_size_prefix_wraps_at_32_bits(void **state)
{
    const char *code = "678b0477" // mov eax, [edi+esi*2]
                       "|c3";     // ret
    assert_decoded(
        sample_function(code,
                        REGISTERS([X86_DI] = FAKE_CAGE + FAKE_LOW + 10, [X86_SI] = UINT32_MAX)),
        FAKE_LOW + 8);
}

static void hidden_offsets_are_added(void **state)
{
    const char *bit_test = "0fa337" // bt [rdi], esi
                           "|c3";   // ret
    const char *translate = "89f0"  // mov eax, esi
                            "d7"    // xlatb
                            "|c3";  // ret
    assert_decoded(sample_function(
                       bit_test, REGISTERS([X86_DI] = FAKE_HEAP + 4096, [X86_SI] = (uint32_t)-800)),
                   FAKE_HEAP + 3996);
    assert_decoded(sample_function(translate, REGISTERS([X86_BX] = FAKE_HEAP, [X86_SI] = 0x107)),
                   FAKE_HEAP + 7);
}

static void an_overwritten_index_is_computed_again(void **state)
{
    const char *code = "486bc205"   // imul rax, rdx, 5
                       "48c1e804"   // shr rax, 4
                       "25ff000000" // and eax, 0xff
                       "488b04c7"   // mov rax, [rdi+rax*8]
                       "|c3";       // ret
    assert_decoded(
        sample_function(code, REGISTERS([X86_DI] = FAKE_HEAP, [X86_DX] = 0x1230,
                                        [X86_AX] = FAKE_TABLE, [REGISTER_FLAGS] = X86_PARITY)),
        FAKE_HEAP + 0xaf * 8);
}

static void a_negative_index_keeps_its_sign(void **state)
{
    const char *code = "89f0"     // mov eax, esi
                       "d1f8"     // sar eax, 1
                       "4898"     // cdqe
                       "488b04c7" // mov rax, [rdi+rax*8]
                       "|c3";     // ret
    assert_decoded(
        sample_function(code, REGISTERS([X86_DI] = FAKE_HEAP + 64, [X86_SI] = (uint32_t)-4)),
        FAKE_HEAP + 48);
}

static void a_copy_that_moved_on_is_moved_back(void **state)
{
    const char *code = "488d5018" // lea rdx, [rax+24]
                       "488b00"   // mov rax, [rax]
                       "|c3";     // ret
    assert_decoded(
        sample_function(code, REGISTERS([X86_DX] = FAKE_HEAP + 24, [X86_AX] = FAKE_TABLE)),
        FAKE_HEAP);
}

static void a_source_that_was_overwritten_is_not_used(void **state)
{
    const char *code = "4889d0"     // mov rax, rdx
                       "480fbcd6"   // bsf rdx, rsi
                       "488b00"     // mov rax, [rax]
                       "|c3";       // ret
    const char *implicit = "4889d1" // mov rcx, rdx
                           "48f7e6" // mul rsi
                           "488b09" // mov rcx, [rcx]
                           "|c3";   // ret
    struct registers registers =
        REGISTERS([X86_AX] = FAKE_HEAP, [X86_CX] = FAKE_HEAP, [X86_DX] = FAKE_TABLE);
    assert_unlocated(sample_function(code, registers), CAUSE_CLOBBERED);
    assert_unlocated(sample_function(implicit, registers), CAUSE_CLOBBERED);
}

static void partial_registers_keep_the_rest(void **state)
{
    const char *merged = "4889f8" // mov rax, rdi
                         "88d4"   // mov ah, dl
                         "488b00" // mov rax, [rax]
                         "|c3";   // ret
    const char *high = "0fb6c6"   // movzx eax, dh
                       "488b04c7" // mov rax, [rdi+rax*8]
                       "|c3";     // ret
    const char *lost = "8a00"     // mov al, [rax]
                       "|c3";     // ret
    struct registers registers =
        REGISTERS([X86_AX] = FAKE_TABLE, [X86_DI] = FAKE_HEAP + 0x1ff01, [X86_DX] = 0x0312);
    assert_decoded(sample_function(merged, registers), FAKE_HEAP + 0x11201);
    assert_decoded(sample_function(high, registers), FAKE_HEAP + 0x1ff01 + 24);
    assert_unlocated(sample_function(lost, registers), CAUSE_CLOBBERED);
}

static void a_compressed_pointer_load_lands_in_its_table(void **state)
{
    const char *scaled = "4f8d14c4"       // lea r10, [r12+r8*8]
                         "458b54b210"     // mov r10d, [r10+rsi*4+16]
                         "|c3";           // ret
    const char *lost_index = "478b54d410" // mov r10d, [r12+r10*8+16]
                             "|c3";       // ret
    const char *lost_table = "458b54b210" // mov r10d, [r10+rsi*4+16]
                             "|c3";       // ret
    struct registers registers =
        REGISTERS([X86_SI] = 2, [X86_R8] = FAKE_LOW / 8, [X86_R8 + 2] = FAKE_LOW + 4096);
    assert_decoded(sample_function(scaled, registers), FAKE_LOW + 24);
    assert_unlocated(sample_function(lost_index, registers), CAUSE_CLOBBERED);
    assert_unlocated(sample_function(lost_table, registers), CAUSE_CLOBBERED);
}

static void a_surviving_base_gives_the_mapping_alone(void **state)
{
    const char *indexed = "488b04c7"       // mov rax, [rdi+rax*8]
                          "|c3";           // ret
    const char *summed = "48c1e003"        // shl rax, 3
                         "4801f8"          // add rax, rdi
                         "488b00"          // mov rax, [rax]
                         "|c3";            // ret
    const char *fixed = "488b04c500010040" // mov rax, [rax*8+0x40000100]
                        "|c3";             // ret
    struct registers registers = REGISTERS([X86_AX] = FAKE_HEAP, [X86_DI] = FAKE_TABLE);
    assert_located(sample_function(indexed, registers), FAKE_TABLE, ACCURACY_MAPPING);
    assert_int_equal(sample_function(indexed, registers).cause, CAUSE_MAPPING_ONLY);
    assert_located(sample_function(summed, registers), FAKE_TABLE, ACCURACY_MAPPING);
    assert_located(sample_function(fixed, registers), FAKE_LOW + 0x100, ACCURACY_MAPPING);
}

static void a_negative_displacement_is_no_second_base(void **state)
{
    const char *code = "488b44c7f8" // mov rax, [rdi+rax*8-8]
                       "|c3";       // ret
    assert_located(sample_function(code, REGISTERS([X86_DI] = FAKE_TABLE)), FAKE_TABLE,
                   ACCURACY_MAPPING);
}

static void a_survivor_that_may_be_no_base_gives_nothing(void **state)
{
    const char *code = "488b0407" // mov rax, [rdi+rax]
                       "|c3";     // ret
    assert_unlocated(sample_function(code, REGISTERS([X86_DI] = FAKE_LOW)), CAUSE_CLOBBERED);
    assert_unlocated(sample_function(code, REGISTERS([X86_DI] = FAKE_CAGE)), CAUSE_CLOBBERED);
    assert_unlocated(sample_function(code, REGISTERS([X86_DI] = FAKE_HEAP - 8)), CAUSE_CLOBBERED);
}

static void a_32_bit_program_is_decoded_as_one(void **state)
{
    const char *absolute = "40"           // inc eax
                           "8b0d00010040" // mov ecx, [0x40000100]
                           "|c3";         // ret
    const char *wrapping = "8d46ff"       // lea eax, [esi-1]
                           "8b0487"       // mov eax, [edi+eax*4]
                           "|c3";         // ret
    const char *pop = "5b"                // pop ebx
                      "|c3";              // ret
    struct registers registers =
        REGISTERS_32([X86_AX] = 1, [X86_DI] = FAKE_LOW + 64, [X86_SP] = FAKE_LOW + 32);
    assert_decoded(sample_function(absolute, registers), FAKE_LOW + 0x100);
    assert_decoded(sample_function(wrapping, registers), FAKE_LOW + 60);
    assert_decoded(sample_function(pop, registers), FAKE_LOW + 28);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(takes_the_instruction_before_the_ip),
        cmocka_unit_test(a_load_that_has_not_run_is_not_blamed),
        cmocka_unit_test(an_instruction_that_faulted_has_begun),
        cmocka_unit_test(lea_and_long_nop_touch_nothing),
        cmocka_unit_test(writes_of_every_kind_are_stores),
        cmocka_unit_test(a_address_rule_serves_the_same_file_at_another_address),
        cmocka_unit_test(stack_instructions_move_the_stack_pointer),
        cmocka_unit_test(a_repeated_string_is_interrupted_in_place),
        cmocka_unit_test(a_copy_is_split_between_its_sides),
        cmocka_unit_test(a_finished_string_gives_its_last_element),
        cmocka_unit_test(segments_and_gathers_are_never_guessed),
        cmocka_unit_test(prefetches_and_masked_accesses_count_only_where_mapped),
        cmocka_unit_test(an_address_size_prefix_wraps_at_32_bits),
        cmocka_unit_test(hidden_offsets_are_added),
        cmocka_unit_test(an_overwritten_index_is_computed_again),
        cmocka_unit_test(a_negative_index_keeps_its_sign),
        cmocka_unit_test(a_copy_that_moved_on_is_moved_back),
        cmocka_unit_test(a_source_that_was_overwritten_is_not_used),
        cmocka_unit_test(partial_registers_keep_the_rest),
        cmocka_unit_test(a_compressed_pointer_load_lands_in_its_table),
        cmocka_unit_test(a_surviving_base_gives_the_mapping_alone),
        cmocka_unit_test(a_negative_displacement_is_no_second_base),
        cmocka_unit_test(a_survivor_that_may_be_no_base_gives_nothing),
        cmocka_unit_test(a_32_bit_program_is_decoded_as_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
