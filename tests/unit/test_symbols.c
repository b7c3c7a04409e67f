// Symbol tables, unwind tables, lines, perf maps, kallsyms and demangling.
#include "pagesnoop/base/buffer.h"
#include "pagesnoop/base/file.h"
#include "pagesnoop/symbols/binary.h"
#include "pagesnoop/symbols/debug_info.h"
#include "pagesnoop/symbols/debug_search.h"
#include "pagesnoop/symbols/demangle.h"
#include "pagesnoop/symbols/kallsyms.h"
#include "pagesnoop/symbols/line_table.h"
#include "pagesnoop/symbols/perf_map.h"

#include <setjmp.h>
#include <string.h>
#include <sys/mman.h>

#include <cmocka.h>

static void assert_text(char *owned, const char *expected)
{
    AUTO_FREE char *text = owned;
    assert_string_equal(text ? text : "(none)", expected);
}

// A copy that the test may damage. The binary owns another descriptor of it.
static struct binary *open_workload(int *copy)
{
    size_t size;
    AUTO_FREE char *bytes = file_read(AT_FDCWD, WORKLOADS_DIR "/globals", &size);
    assert_non_null(bytes);
    *copy = memfd_create("globals", MFD_CLOEXEC);
    assert_true(file_write_all(*copy, bytes, size));
    struct binary *binary = binary_create(dup(*copy));
    assert_non_null(binary);
    return binary;
}

static struct extent find_named(struct binary *binary, enum symbol_kind kind, const char *wanted)
{
    struct extent found = {0};
    for (uint64_t address = binary->file->segments.items[0].address; address < GIB; address++) {
        if (!binary_find(binary, kind, address, &found))
            continue;
        AUTO_FREE char *name = binary_name(binary, kind, found);
        if (name && !strcmp(name, wanted))
            return found;
        address = found.start + found.size - 1;
    }
    fail_msg("no %s", wanted);
    return found;
}

static void unwind_tables_agree_with_symbols_with_and_without_section_headers(void **state)
{
    AUTO_CLOSE int copy = -1;
    struct binary *binary = open_workload(&copy);
    struct extent symbol = find_named(binary, SYMBOL_FUNCTION, "lookup"), frame;
    for (int pass = 0; pass < 2; pass++) {
        assert_true(binary_find_frame(binary, symbol.start + symbol.size - 1, &frame));
        assert_memory_equal(&frame, &symbol, sizeof(frame));
        assert_false(binary_find_frame(binary, 16, &frame));
        assert_false(binary_find_frame(binary, GIB, &frame));
        binary->frames.count = binary->file->eh_frame.size = binary->has_read_frames = 0;
    }
    binary_destroy(binary);
}

static void variables_have_their_sizes_and_functions_their_lines(void **state)
{
    AUTO_CLOSE int copy = -1;
    struct binary *binary = open_workload(&copy);
    assert_int_equal(find_named(binary, SYMBOL_VARIABLE, "free_list").size, 16 * MIB);
    struct debug_info *lines = debug_info_create(binary);
    AUTO_SOURCE_LINE struct source_line line =
        line_table_find(lines, find_named(binary, SYMBOL_FUNCTION, "lookup").start, 0);
    assert_memory_equal(line.line, "globals.c:", strlen("globals.c:"));
    assert_non_null(strstr(line.file, "/tests/workloads/globals.c"));
    assert_null(line_table_find(lines, 16, 0).line);
    debug_info_destroy(lines);
    binary_destroy(binary);
}

static void a_touched_file_keeps_its_names_and_a_truncated_one_has_none(void **state)
{
    AUTO_CLOSE int copy = -1;
    struct binary *binary = open_workload(&copy);
    struct extent symbol = find_named(binary, SYMBOL_FUNCTION, "lookup");
    assert_int_equal(futimens(copy, (struct timespec[]){{1, 0}, {1, 0}}), 0);
    assert_text(binary_name(binary, SYMBOL_FUNCTION, symbol), "lookup");
    assert_int_equal(ftruncate(copy, binary->file->status.st_size - 1), 0);
    assert_null(binary_name(binary, SYMBOL_FUNCTION, symbol));
    assert_false(binary_find(binary, SYMBOL_FUNCTION, symbol.start, &symbol));
    binary_destroy(binary);
}

static void names_are_demangled(void **state)
{
    assert_text(demangle("_ZN5store5CacheIiE4fillEPim"), "store::Cache<int>::fill");
    assert_text(demangle("_ZN3app4ROWS17h0123456789abcdefE"), "app::ROWS");
    assert_text(demangle("_RNvCs1234_3app4FREE"), "app::FREE");
    assert_text(demangle("_ZSt4cout@GLIBCXX_3.4"), "std::cout");
    assert_text(demangle("stdout@@GLIBC_2.2.5"), "stdout");
    assert_text(demangle("_Zbroken"), "_Zbroken");
    assert_text(demangle("i"), "i"); // not the type int
    assert_text(demangle(""), "");
}

static void a_name_that_expands_without_end_is_cut(void **state)
{
    // Each template argument is a pair of the one before.
    AUTO_BUFFER struct buffer name = {0};
    buffer_printf(&name, "_Z1fI1PIiiE");
    for (const char *digit = "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"; *digit; digit++)
        buffer_printf(&name, "S0_IS%c_S%c_E", *digit, *digit);
    buffer_printf(&name, "Evv");
    AUTO_FREE char *text = demangle(buffer_text(&name));
    assert_int_equal(strlen(text), LONGEST_NAME);
    assert_string_equal(text + LONGEST_NAME - 3, "...");
}

static void names_that_would_hang_a_demangler_stay_as_they_are(void **state)
{
    const char *lifetimes = "_RNvC1a1bINvC1a1bFGzzzzzzzzzz_EuE";
    assert_text(demangle(lifetimes), lifetimes);
    assert_text(demangle("_RNvCs12FG34_3app9CFGWalker"), "app::CFGWalker");
    assert_text(demangle("_RINvC1a1bFG_RL0_hEuE"), "a::b::<for<'a> fn(&'a u8)>");

    // A pack expansion of pairs of pairs, 36 deep.
    const char *digits = "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";
    AUTO_BUFFER struct buffer pack = {0};
    buffer_printf(&pack, "_Z1fIDp1aI");
    for (const char *digit = digits; *digit; digit++)
        buffer_printf(&pack, "S0_I");
    buffer_printf(&pack, "iE");
    for (const char *digit = digits; *digit; digit++)
        buffer_printf(&pack, "S%c_E", *digit);
    buffer_printf(&pack, "E");
    assert_text(demangle(buffer_text(&pack)), buffer_text(&pack));
    assert_text(demangle("_ZN1a1bEv"), "a::b");
}

static void append(int fd, const char *text)
{
    assert_true(file_write_all(fd, text, strlen(text)));
}

static void a_perf_map_is_followed_as_it_grows_and_is_rewritten(void **state)
{
    AUTO_CLOSE int fd = memfd_create("map", MFD_CLOEXEC);
    struct perf_map map = {0};
    append(fd, "1000 20 py::f:a@b.py\nnonsense\n2000 0 empty\n-1 5 x\n0x3000 0x10 _ZN1a1bEv\r\n40");
    assert_int_equal(perf_map_update(&map, fd, MIB), 0);
    assert_int_equal(map.entries.count, 2);
    assert_text(perf_map_name(&map.entries.items[0], fd), "py::f:a@b.py");
    assert_text(perf_map_name(&map.entries.items[1], fd), "a::b");

    append(fd, "00 8 two words\n");
    assert_int_equal(perf_map_update(&map, fd, MIB), 2);
    assert_int_equal(map.entries.items[2].code.start, 0x4000);
    assert_text(perf_map_name(&map.entries.items[2], fd), "two words");

    lseek(fd, 0, SEEK_SET);
    append(fd, "5000 20 rewritten\n");
    assert_null(perf_map_name(&map.entries.items[0], fd));
    assert_int_equal(perf_map_update(&map, fd, MIB), 0);
    assert_text(perf_map_name(&map.entries.items[0], fd), "rewritten");
    perf_map_deinit(&map);
}

static struct kallsyms *parse_kallsyms(const char *text)
{
    AUTO_FCLOSE FILE *list = fmemopen((void *)text, strlen(text), "r");
    return kallsyms_create(list);
}

// A load, an unknown record, a move of that code, and a load whose end has not been written.
static void a_jitdump_is_read_up_to_its_last_name(void **state)
{
    (void)state;
    AUTO_CLOSE int fd = open(FIXTURES_DIR "/../fuzz/corpus/perf_map/jitdump", O_RDONLY | O_CLOEXEC);
    AUTO(perf_map_deinit) struct perf_map map = {0};
    assert_int_equal(perf_map_update(&map, fd, MIB), 0);
    assert_int_equal(perf_map_update(&map, fd, MIB), 3);
    assert_int_equal(map.entries.count, 3);
    const struct perf_map_entry *moved = &map.entries.items[1];
    assert_int_equal(moved->code.start, 0x2000);
    assert_text(perf_map_name(moved, fd), "first");
    assert_text(perf_map_name(moved + 1, fd), "second");
    assert_false(perf_map_contradicts(moved, fd, 0x2004, 0xc3078b48));
    assert_true(perf_map_contradicts(moved, fd, 0x2003, 0xc3078b48));
}

static void kernel_symbols_end_at_their_neighbours(void **state)
{
    assert_null(parse_kallsyms("0000000000000000 T hidden\n0000000000000000 T too\n"));
    struct kallsyms *symbols = parse_kallsyms("ffffffffc0000000 t in_module\t[ext4]\n"
                                              "ffffffff81000000 T first\n"
                                              "ffffffff81000000 t alias\n"
                                              "ffffffff81000100 D table\n"
                                              "ffffffff81000200 B _end\n"
                                              "ffffffffc8000000 t last\t[xfs]\n");
    struct extent found;
    assert_string_equal(kallsyms_find(symbols, SYMBOL_FUNCTION, 0xffffffff810000ff, &found),
                        "first");
    assert_int_equal(found.size, 0x100);
    assert_string_equal(kallsyms_find(symbols, SYMBOL_VARIABLE, 0xffffffff81000100, &found),
                        "table");
    assert_string_equal(kallsyms_find(symbols, SYMBOL_FUNCTION, 0xffffffffc0000010, &found),
                        "in_module");
    assert_null(kallsyms_find(symbols, SYMBOL_FUNCTION, 0xffffffff81000100, &found));
    assert_null(kallsyms_find(symbols, SYMBOL_VARIABLE, 0xffffffff81000300, &found));
    assert_null(kallsyms_find(symbols, SYMBOL_FUNCTION, 0xffffffffc4000000, &found));
    assert_null(kallsyms_find(symbols, SYMBOL_VARIABLE, 0xffff888000000000, &found));
    kallsyms_destroy(symbols);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(unwind_tables_agree_with_symbols_with_and_without_section_headers),
        cmocka_unit_test(variables_have_their_sizes_and_functions_their_lines),
        cmocka_unit_test(a_touched_file_keeps_its_names_and_a_truncated_one_has_none),
        cmocka_unit_test(names_are_demangled),
        cmocka_unit_test(a_name_that_expands_without_end_is_cut),
        cmocka_unit_test(names_that_would_hang_a_demangler_stay_as_they_are),
        cmocka_unit_test(a_perf_map_is_followed_as_it_grows_and_is_rewritten),
        cmocka_unit_test(a_jitdump_is_read_up_to_its_last_name),
        cmocka_unit_test(kernel_symbols_end_at_their_neighbours),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
