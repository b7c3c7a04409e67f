// Which instruction ran last: branches, calls, chains, and code without known boundaries.
#include "pagesnoop/base/buffer.h"
#include "pagesnoop/base/map.h"
#include "support/x86_target.h"

#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void entries_and_returns_have_no_address(void **state)
{
    const char *entry = "|488b07";    // mov rax, [rdi]
    const char *after_call = "ff17"   // call [rdi]
                             "|c3";   // ret
    const char *after_jump = "ff27"   // jmp [rdi]
                             "|c3";   // ret
    const char *after_return = "c3"   // ret
                               "|c3"; // ret
    const char *codes[] = {entry, after_call, after_jump, after_return};
    for (size_t i = 0; i < ARRAY_SIZE(codes); i++)
        assert_unlocated(
            sample_function(codes[i], REGISTERS([X86_DI] = FAKE_HEAP, [X86_SP] = FAKE_STACK + 64)),
            CAUSE_NO_ACCESS);
}

static void padding_before_a_branch_target_is_no_way_in(void **state)
{
    // cmp [rdi], al; je over a jmp and the padding
    const char *codes[] = {"3807 7409 ebfa 0f1f8000010000 |c3", "3807 7406 ebfa 6690 90 90 |c3",
                           "3807 7404 ebfa cccc |c3"};
    struct registers registers =
        REGISTERS([X86_DI] = FAKE_HEAP, [REGISTER_FLAGS] = X86_ZERO | X86_PARITY);
    for (size_t i = 0; i < ARRAY_SIZE(codes); i++)
        assert_decoded(sample_function(codes[i], registers), FAKE_HEAP);
    // Here the other way runs through the nop, and leaves the same flags.
    assert_unlocated(sample_function("3807 7403 31c9 90 |c3", registers), CAUSE_UNDECODABLE);
}

static void a_way_that_leaves_a_narrow_value_is_ruled_out_by_a_wide_one(void **state)
{
    const char *code = "660fd7c0" // pmovmskb eax, xmm0
                       "eb03"     // jmp to the mark
                       "488b07"   // mov rax, [rdi]
                       "|c3";     // ret
    assert_decoded(sample_function(code, REGISTERS([X86_AX] = FAKE_TABLE, [X86_DI] = FAKE_HEAP)),
                   FAKE_HEAP);
    assert_unlocated(sample_function(code, REGISTERS([X86_AX] = 0xffff, [X86_DI] = FAKE_HEAP)),
                     CAUSE_UNDECODABLE);
}

static void a_load_after_a_barrier_counts_whichever_way_the_barrier_went(void **state)
{
    struct fake_target target;
    fake_target_init(&target, &isa_x86, LANDING_AFTER);
    target.has_function = false;
    fake_target_load(&target, "49855720"     // test [r15+0x20], rdx
                              "0f8500100000" // jne far away
                              "8b7a0c"       // mov edi, [rdx+12]
                              "|c3");        // ret
    for (uint64_t flags = 0; flags <= X86_ZERO; flags += X86_ZERO)
        assert_decoded(
            fake_target_sample(&target, REGISTERS([X86_DX] = FAKE_HEAP, [REGISTER_FLAGS] = flags)),
            FAKE_HEAP + 12);
    fake_target_deinit(&target);
}

static void a_first_push_is_not_charged_for_the_call(void **state)
{
    const char *plain = "55"        // push rbp
                        "|c3";      // ret
    const char *marked = "f30f1efa" // endbr64
                         "55"       // push rbp
                         "|c3";     // ret
    const char *load = "488b07"     // mov rax, [rdi]
                       "|c3";       // ret
    struct registers registers = REGISTERS([X86_DI] = FAKE_HEAP, [X86_SP] = FAKE_STACK);
    assert_unlocated(sample_function(plain, registers), CAUSE_NO_ACCESS);
    assert_unlocated(sample_function(marked, registers), CAUSE_NO_ACCESS);
    assert_decoded(sample_function(load, registers), FAKE_HEAP);
}

static void an_unaligned_vector_load_counts_with_its_addition(void **state)
{
    const char *split = "f30f6f17"     // movdqu xmm2, [rdi]
                        "4883c710"     // add rdi, 16
                        "660fd4c2"     // paddq xmm0, xmm2
                        "|c3";         // ret
    const char *unrelated = "f30f6f17" // movdqu xmm2, [rdi]
                            "660fd4c1" // paddq xmm0, xmm1
                            "|c3";     // ret
    const char *slow = "f30f6f17"      // movdqu xmm2, [rdi]
                       "660f5ec2"      // divpd xmm0, xmm2
                       "|c3";          // ret
    struct registers registers = REGISTERS([X86_DI] = FAKE_HEAP + 16);
    assert_decoded(sample_function(split, registers), FAKE_HEAP);
    assert_unlocated(sample_function(unrelated, registers), CAUSE_NO_ACCESS);
    assert_unlocated(sample_function(slow, registers), CAUSE_NO_ACCESS);
}

static void a_fence_stands_for_the_store_before_it(void **state)
{
    const char *locked = "48894710"     // mov [rdi+16], rax
                         "f0834424c000" // lock add dword ptr [rsp-64], 0
                         "|c3";         // ret
    const char *plain = "48894710"      // mov [rdi+16], rax
                        "0faef0"        // mfence
                        "|c3";          // ret
    const char *loaded = "488b4710"     // mov rax, [rdi+16]
                         "f0830c2400"   // lock or dword ptr [rsp], 0
                         "|c3";         // ret
    const char *counter = "48894710"    // mov [rdi+16], rax
                          "f083042401"  // lock add dword ptr [rsp], 1
                          "|c3";        // ret
    struct registers registers = REGISTERS([X86_DI] = FAKE_HEAP, [X86_SP] = FAKE_TABLE + 64);
    assert_decoded(sample_function(locked, registers), FAKE_HEAP + 16);
    assert_decoded(sample_function(plain, registers), FAKE_HEAP + 16);
    assert_unlocated(sample_function(loaded, registers), CAUSE_NO_ACCESS);
    assert_decoded(sample_function(counter, registers), FAKE_TABLE + 64);
}

static void a_fused_compare_counts_on_both_sides_of_its_branch(void **state)
{
    const char *passed = "483937" // cmp [rdi], rsi
                         "7401"   // je 1f
                         "|90"    // nop
                         "c3";    // 1: ret
    const char *taken = "483937"  // cmp [rdi], rsi
                        "7403"    // je 1f
                        "488b02"  // mov rax, [rdx]
                        "|c3";    // 1: ret
    struct registers unequal = REGISTERS([X86_DI] = FAKE_HEAP, [X86_DX] = FAKE_TABLE);
    struct registers equal = unequal;
    equal.values[REGISTER_FLAGS] = X86_ZERO;
    assert_decoded(sample_function(passed, unequal), FAKE_HEAP);
    assert_int_equal(sample_function(passed, unequal).ip, FAKE_CODE);
    assert_unlocated(sample_function(passed, equal), CAUSE_UNDECODABLE);
    assert_decoded(sample_function(taken, equal), FAKE_HEAP);
    assert_decoded(sample_function(taken, unequal), FAKE_TABLE);
}

static void a_branch_is_not_charged_to_an_earlier_load(void **state)
{
    const char *code = "488b07" // mov rax, [rdi]
                       "7401"   // je 1f
                       "|90"    // nop
                       "c3";    // 1: ret
    assert_unlocated(sample_function(code, REGISTERS([X86_DI] = FAKE_HEAP)), CAUSE_NO_ACCESS);
}

static void the_load_before_a_loop_is_not_blamed_for_it(void **state)
{
    const char *code = "31c9"    // xor ecx, ecx
                       "488b07"  // mov rax, [rdi]
                       "|48ffc1" // 1: inc rcx
                       "4839c1"  // cmp rcx, rax
                       "75f8";   // jne 1b
    assert_unlocated(sample_function(code, REGISTERS([X86_DI] = FAKE_HEAP, [X86_CX] = 1,
                                                     [X86_AX] = 9, [REGISTER_FLAGS] = X86_SIGN)),
                     CAUSE_NO_ACCESS);
    assert_decoded(sample_function(code, REGISTERS([X86_DI] = FAKE_HEAP, [X86_AX] = 9,
                                                   [REGISTER_FLAGS] = X86_ZERO | X86_PARITY)),
                   FAKE_HEAP);
}

static void two_possible_ways_in_give_no_address(void **state)
{
    const char *code = "eb03"   // jmp 1f
                       "488b07" // mov rax, [rdi]
                       "|c3";   // 1: ret
    assert_unlocated(sample_function(code, REGISTERS([X86_DI] = FAKE_HEAP)), CAUSE_UNDECODABLE);
    // The load would have faulted.
    assert_unlocated(sample_function(code, REGISTERS([X86_DI] = 8)), CAUSE_NO_ACCESS);
}

static void registers_tell_the_ways_in_apart(void **state)
{
    const char *code = "bb01000000" // mov ebx, 1
                       "eb08"       // jmp 1f
                       "bb02000000" // mov ebx, 2
                       "488b07"     // mov rax, [rdi]
                       "|c3";       // 1: ret
    assert_decoded(sample_function(code, REGISTERS([X86_DI] = FAKE_HEAP, [X86_BX] = 2)), FAKE_HEAP);
    assert_unlocated(sample_function(code, REGISTERS([X86_DI] = FAKE_HEAP, [X86_BX] = 1)),
                     CAUSE_NO_ACCESS);
}

static void rebuilding_stops_where_paths_join(void **state)
{
    const char *code = "7403"   // je 1f
                       "4889f8" // mov rax, rdi
                       "488b00" // 1: mov rax, [rax]
                       "|c3";   // ret
    assert_unlocated(sample_function(code, REGISTERS([X86_DI] = FAKE_HEAP)), CAUSE_CLOBBERED);
}

static void ways_that_read_the_same_line_agree_once_the_load_has_taken_the_time(void **state)
{
    struct fake_target target;
    fake_target_init(&target, &isa_x86, LANDING_AFTER);
    fake_target_load(&target, "8b16"   // mov edx, [rsi]
                              "89c1"   // mov ecx, eax
                              "eb03"   // jmp to the mark
                              "8b5704" // mov edx, [rdi+4]
                              "|c3");  // ret
    struct registers either = REGISTERS([X86_SI] = FAKE_HEAP, [X86_DI] = FAKE_HEAP);
    struct registers load = REGISTERS([X86_AX] = 1, [X86_DI] = FAKE_HEAP), jump = REGISTERS(0);
    for (int i = 0; i < 15; i++) {
        assert_unlocated(fake_target_sample(&target, either), CAUSE_UNDECODABLE);
        assert_decoded(fake_target_sample(&target, load), FAKE_HEAP + 4);
    }
    assert_decoded(fake_target_sample(&target, either), FAKE_HEAP + 4);
    assert_unlocated(
        fake_target_sample(&target, REGISTERS([X86_SI] = FAKE_HEAP + 64, [X86_DI] = FAKE_HEAP)),
        CAUSE_UNDECODABLE);
    for (int i = 0; i < 2; i++)
        assert_unlocated(fake_target_sample(&target, jump), CAUSE_NO_ACCESS);
    assert_unlocated(fake_target_sample(&target, either), CAUSE_UNDECODABLE);
    fake_target_deinit(&target);
}

static void a_pointer_is_read_again_if_it_leads_to_a_telling_value(void **state)
{
    struct fake_target target;
    fake_target_init(&target, &isa_x86, LANDING_AFTER);
    fake_target_load(&target, "488b4718" // mov rax, [rdi+24]
                              "488b04c8" // mov rax, [rax+rcx*8]
                              "|c3");    // ret
    struct registers registers =
        REGISTERS([X86_AX] = FAKE_TABLE, [X86_CX] = 5, [X86_DI] = FAKE_HEAP);
    target.link = FAKE_TABLE;
    assert_located(fake_target_sample(&target, registers), FAKE_TABLE + 40, ACCURACY_INFERRED);
    // The same value again may be one that every object has.
    assert_unlocated(fake_target_sample(&target, registers), CAUSE_CLOBBERED);
    // The memory no longer holds what was loaded.
    registers.values[X86_AX] += 8;
    assert_unlocated(fake_target_sample(&target, registers), CAUSE_CLOBBERED);

    target.data_reads = 0;
    for (registers.values[X86_AX] = 0; registers.values[X86_AX] < 9; registers.values[X86_AX]++)
        assert_unlocated(fake_target_sample(&target, registers), CAUSE_CLOBBERED);
    assert_int_equal(target.data_reads, 0);
    for (registers.values[X86_AX] = 1000; registers.values[X86_AX] < 4200;
         registers.values[X86_AX]++)
        assert_unlocated(fake_target_sample(&target, registers), CAUSE_CLOBBERED);
    assert_in_range(target.data_reads, 100, 300);
    fake_target_deinit(&target);
}

static void the_next_link_of_a_chain_stands_in(void **state)
{
    const char *list = "488b4008"       // 1: mov rax, [rax+8]
                       "|4885c0"        // test rax, rax
                       "75f7";          // jne 1b
    const char *indices = "8b0487"      // 1: mov eax, [rdi+rax*4]
                          "|25ff000000" // and eax, 0xff
                          "ebf6";       // jmp 1b
    const char *unrolled = "488b08"     // 1: mov rcx, [rax]
                           "488b09"     // mov rcx, [rcx]
                           "|488b01"    // mov rax, [rcx]
                           "ebf5";      // jmp 1b
    const char *calling = "ffd6"        // 1: call rsi
                          "488b1b"      // mov rbx, [rbx]
                          "|ebf9";      // jmp 1b
    assert_located(sample_function(list, REGISTERS([X86_AX] = FAKE_HEAP + 64)), FAKE_HEAP + 72,
                   ACCURACY_INFERRED);
    assert_located(sample_function(indices, REGISTERS([X86_AX] = 0x105, [X86_DI] = FAKE_TABLE)),
                   FAKE_TABLE + 20, ACCURACY_INFERRED);
    assert_located(sample_function(unrolled, REGISTERS([X86_CX] = FAKE_HEAP)), FAKE_HEAP,
                   ACCURACY_INFERRED);
    assert_located(sample_function(calling, REGISTERS([X86_BX] = FAKE_HEAP)), FAKE_HEAP,
                   ACCURACY_INFERRED);
    assert_unlocated(sample_function(list, REGISTERS([X86_AX] = 0)), CAUSE_CLOBBERED);
}

static void a_loaded_pointer_is_not_taken_for_being_mapped(void **state)
{
    const char *unfollowed = "488b06"     // 1: mov rax, [rsi]
                             "488b00"     // mov rax, [rax]
                             "|4801c2"    // add rdx, rax
                             "ebf5";      // jmp 1b
    const char *followed_once = "488b06"  // 1: mov rax, [rsi]
                                "488b00"  // mov rax, [rax]
                                "|488b00" // mov rax, [rax]
                                "ebf5";   // jmp 1b
    struct registers registers = REGISTERS([X86_AX] = FAKE_HEAP, [X86_SI] = FAKE_STACK);
    assert_unlocated(sample_function(unfollowed, registers), CAUSE_CLOBBERED);
    assert_unlocated(sample_function(followed_once, registers), CAUSE_CLOBBERED);
}

static void indices_into_two_arrays_do_not_stand_in_for_each_other(void **state)
{
    const char *code = "8b0487"  // 1: mov eax, [rdi+rax*4]
                       "|8b0486" // mov eax, [rsi+rax*4]
                       "ebf8";   // jmp 1b
    assert_located(sample_function(code, REGISTERS([X86_DI] = FAKE_TABLE, [X86_SI] = FAKE_HEAP)),
                   FAKE_TABLE, ACCURACY_MAPPING);
}

static void load_chase(struct fake_target *target)
{
    const char *code = "488b00" // 1: mov rax, [rax]
                       "|ebfb"; // jmp 1b
    fake_target_init(target, &isa_x86, LANDING_AFTER);
    fake_target_load(target, code);
}

static void a_chain_must_keep_to_its_mapping_and_page_size(void **state)
{
    struct fake_target target;
    load_chase(&target);
    assert_unlocated(fake_target_sample(&target, REGISTERS([X86_AX] = FAKE_TABLE)),
                     CAUSE_CLOBBERED);
    uint64_t on_huge_page = FAKE_HEAP + FAKE_SIZE - 8;
    assert_located(fake_target_sample(&target, REGISTERS([X86_AX] = on_huge_page)), on_huge_page,
                   ACCURACY_MAPPING);
    fake_target_deinit(&target);
}

// A ring of three nodes in two mappings. The last one's link back is out of date.
static uint64_t word_of_ring(uint64_t address)
{
    const uint64_t words[][2] = {
        {FAKE_HEAP, FAKE_TABLE},      {FAKE_HEAP + 8, FAKE_HEAP + 64},
        {FAKE_TABLE, FAKE_HEAP + 64}, {FAKE_TABLE + 8, FAKE_HEAP | 1},
        {FAKE_HEAP + 64, FAKE_HEAP},  {FAKE_HEAP + 72, FAKE_HEAP},
    };
    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        if (words[i][0] == address)
            return words[i][1];
    return 0;
}

static void a_link_back_gives_the_node_that_was_read(void **state)
{
    struct fake_target target;
    load_chase(&target);
    target.word_at = word_of_ring;
    assert_located(fake_target_sample(&target, REGISTERS([X86_AX] = FAKE_TABLE)), FAKE_HEAP,
                   ACCURACY_INFERRED);
    assert_located(fake_target_sample(&target, REGISTERS([X86_AX] = FAKE_HEAP)), FAKE_HEAP + 64,
                   ACCURACY_INFERRED);
    target.data_reads = 0;
    for (int i = 0; i < 3200; i++)
        assert_unlocated(fake_target_sample(&target, REGISTERS([X86_AX] = FAKE_HEAP + 64)),
                         CAUSE_CLOBBERED);
    assert_in_range(target.data_reads, 100, 1000);
    fake_target_deinit(&target);
}

static void a_chain_that_cannot_be_followed_does_not_stand_in(void **state)
{
    struct fake_target target;
    load_chase(&target);
    target.has_exited = true;
    assert_unlocated(fake_target_sample(&target, REGISTERS([X86_AX] = FAKE_HEAP)), CAUSE_CLOBBERED);
    fake_target_deinit(&target);
}

static void a_chain_is_followed_rarely_but_for_ever(void **state)
{
    struct fake_target target;
    load_chase(&target);
    struct registers registers = REGISTERS([X86_AX] = FAKE_HEAP);
    for (int i = 0; i < 1000; i++)
        assert_located(fake_target_sample(&target, registers), FAKE_HEAP, ACCURACY_INFERRED);
    assert_in_range(target.data_reads, 1, 150);
    target.link = FAKE_TABLE;
    for (int i = 0; i < 32; i++)
        fake_target_sample(&target, registers);
    assert_unlocated(fake_target_sample(&target, registers), CAUSE_CLOBBERED);
    fake_target_deinit(&target);
}

static void load_generated(struct fake_target *target, const char *code)
{
    fake_target_init(target, &isa_x86, LANDING_AFTER);
    target->file = 0;
    target->has_function = false;
    fake_target_load(target, code);
}

static void generated_code_is_not_misread_from_its_last_bytes(void **state)
{
    // The constant ends in 8b 07, which alone is `mov eax, [rdi]`.
    const char *code = "00000000000000000000000000000000" // .quad 0, 0
                       "55"                               // push rbp
                       "53"                               // push rbx
                       "4883ec18"                         // sub rsp, 24
                       "4889fd"                           // mov rbp, rdi
                       "31d2"                             // xor edx, edx
                       "488b9e00010000"                   // mov rbx, [rsi+0x100]
                       "48039e80010000"                   // add rbx, [rsi+0x180]
                       "48039e00020000"                   // add rbx, [rsi+0x200]
                       "48039e00030000"                   // add rbx, [rsi+0x300]
                       "480fafda"                         // imul rbx, rdx
                       "b800008b07"                       // mov eax, 0x078b0000
                       "|c3";                             // ret
    struct fake_target target;
    load_generated(&target, code);
    struct registers registers =
        REGISTERS([X86_DI] = FAKE_HEAP, [X86_SI] = FAKE_TABLE, [X86_BX] = 1);
    assert_unlocated(fake_target_sample(&target, registers), CAUSE_NO_ACCESS);
    target.marked -= 9;
    assert_decoded(fake_target_sample(&target, registers), FAKE_TABLE + 0x300);
    fake_target_deinit(&target);
}

// Out of step, a sweep ends at a pointer's high zeros, or misreads the last load's prefix.
static void generated_code_is_read_among_embedded_pointers(void **state)
{
    for (uint64_t seed = 1; seed <= 200; seed++) {
        AUTO_BUFFER struct buffer code = {0};
        for (uint64_t check = 0; check < 24; check++) {
            for (uint64_t nops = hash_u64(seed << 8 | check) % 4; nops; nops--)
                buffer_printf(&code, "90");
            buffer_printf(&code,
                          "49bb%012" PRIx64 "0000" // mov r11, a pointer
                          "4c3959ff"               // cmp [rcx-1], r11
                          "0f8589110000",          // jne, far away
                          hash_u64(seed << 16 | check) >> 16);
        }
        buffer_printf(&code, "4c63611b" // movsxd r12, [rcx+0x1b]
                             "|c3");    // ret
        struct fake_target target;
        load_generated(&target, buffer_text(&code));
        struct registers registers = REGISTERS([X86_CX] = FAKE_HEAP);
        assert_decoded(fake_target_sample(&target, registers), FAKE_HEAP + 0x1b);
        fake_target_deinit(&target);
    }
}

static void generated_code_starts_after_zero_fill(void **state)
{
    const char *code = "000000000000000000000000000000000000000000000000" // .quad 0, 0, 0
                       "488b1f"                                           // mov rbx, [rdi]
                       "|c3";                                             // ret
    struct fake_target target;
    load_generated(&target, code);
    struct registers registers = REGISTERS([X86_AX] = FAKE_TABLE, [X86_DI] = FAKE_HEAP);
    assert_decoded(fake_target_sample(&target, registers), FAKE_HEAP);
    target.marked -= 3;
    assert_unlocated(fake_target_sample(&target, registers), CAUSE_NO_ACCESS);
    fake_target_deinit(&target);
}

static void changed_code_counts_again_once_it_has_settled(void **state)
{
    const char *before = "488b07" // mov rax, [rdi]
                         "|c3";   // ret
    const char *after = "488b06"  // mov rax, [rsi]
                        "|c3";    // ret
    struct fake_target target;
    load_generated(&target, before);
    struct registers registers = REGISTERS([X86_DI] = FAKE_HEAP, [X86_SI] = FAKE_TABLE);
    assert_decoded(fake_target_sample(&target, registers), FAKE_HEAP);
    fake_target_load(&target, after);
    assert_unlocated(fake_target_sample(&target, registers), CAUSE_UNDECODABLE);

    registers.bits = 64;
    registers.values[REGISTER_IP] = FAKE_CODE + target.marked;
    struct sample later = {0};
    target.has_exited = true;
    recovery_run(target.recovery, &registers, UINT64_MAX,
                 &(struct decode_request){.view = &target.view}, &later);
    assert_decoded(later, FAKE_TABLE);
    fake_target_deinit(&target);
}

static void the_caches_stay_bounded(void **state)
{
    const char *code = "488b07" // mov rax, [rdi]
                       "|c3";   // ret
    struct fake_target target;
    fake_target_init(&target, &isa_x86, LANDING_AFTER);
    fake_target_load(&target, code);
    for (target.file = 1; target.file < 30000; target.file++) {
        assert_decoded(fake_target_sample(&target, REGISTERS([X86_DI] = FAKE_HEAP)), FAKE_HEAP);
        assert_in_range(recovery_cached_bytes(target.recovery), 1, 9 * MIB);
    }
    fake_target_deinit(&target);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(entries_and_returns_have_no_address),
        cmocka_unit_test(a_way_that_leaves_a_narrow_value_is_ruled_out_by_a_wide_one),
        cmocka_unit_test(a_load_after_a_barrier_counts_whichever_way_the_barrier_went),
        cmocka_unit_test(padding_before_a_branch_target_is_no_way_in),
        cmocka_unit_test(a_first_push_is_not_charged_for_the_call),
        cmocka_unit_test(an_unaligned_vector_load_counts_with_its_addition),
        cmocka_unit_test(a_fence_stands_for_the_store_before_it),
        cmocka_unit_test(a_fused_compare_counts_on_both_sides_of_its_branch),
        cmocka_unit_test(a_branch_is_not_charged_to_an_earlier_load),
        cmocka_unit_test(the_load_before_a_loop_is_not_blamed_for_it),
        cmocka_unit_test(two_possible_ways_in_give_no_address),
        cmocka_unit_test(registers_tell_the_ways_in_apart),
        cmocka_unit_test(rebuilding_stops_where_paths_join),
        cmocka_unit_test(ways_that_read_the_same_line_agree_once_the_load_has_taken_the_time),
        cmocka_unit_test(a_pointer_is_read_again_if_it_leads_to_a_telling_value),
        cmocka_unit_test(the_next_link_of_a_chain_stands_in),
        cmocka_unit_test(a_loaded_pointer_is_not_taken_for_being_mapped),
        cmocka_unit_test(indices_into_two_arrays_do_not_stand_in_for_each_other),
        cmocka_unit_test(a_chain_must_keep_to_its_mapping_and_page_size),
        cmocka_unit_test(a_link_back_gives_the_node_that_was_read),
        cmocka_unit_test(a_chain_that_cannot_be_followed_does_not_stand_in),
        cmocka_unit_test(a_chain_is_followed_rarely_but_for_ever),
        cmocka_unit_test(generated_code_is_not_misread_from_its_last_bytes),
        cmocka_unit_test(generated_code_is_read_among_embedded_pointers),
        cmocka_unit_test(generated_code_starts_after_zero_fill),
        cmocka_unit_test(changed_code_counts_again_once_it_has_settled),
        cmocka_unit_test(the_caches_stay_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
