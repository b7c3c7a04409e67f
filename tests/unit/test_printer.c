#include "output/short_names.h"
#include "pagesnoop/output/escape.h"
#include "pagesnoop/output/printer.h"
#include "pagesnoop/query/keys.h"
#include "support/check.h"

#include <locale.h>

#define assert_text(call, expected)           \
    do {                                      \
        AUTO_FREE char *text_ = (call);       \
        assert_string_equal(text_, expected); \
    } while (0)

static void names_are_escaped(void **state)
{
    assert_text(escape("-a-\\\t\x7f", ESCAPE_NAME), "\\x2da-\\x5c\\x09\\x7f");
    assert_text(escape("-a\\", 0), "-a\\");
    assert_text(escape("é日😀", ESCAPE_NAME), "é日😀");
    assert_text(escape("é", ESCAPE_ASCII), "\\xc3\\xa9");
    assert_text(escape("\xc2\x9b", 0), "\\xc2\\x9b");                   // a C1 control
    assert_text(escape("\xc0\xaf", 0), "\\xc0\\xaf");                   // too long a form
    assert_text(escape("\xed\xa0\x80", 0), "\\xed\\xa0\\x80");          // a surrogate
    assert_text(escape("\xf4\x90\x80\x80", 0), "\\xf4\\x90\\x80\\x80"); // past U+10FFFF
    assert_text(escape("a\xe6\x97", 0), "a\\xe6\\x97");                 // cut short
}

static char *fitted(const char *text, size_t width, bool utf8)
{
    struct buffer out = {0};
    size_t taken = text_append_fitted(&out, text, width, utf8);
    assert_int_equal(taken, text_width(buffer_text(&out)));
    return buffer_text(&out);
}

static void long_names_lose_their_middle(void **state)
{
    assert_text(fitted("/var/lib/data/table.db", 14, false), "/var..table.db");
    assert_text(fitted("short", 5, true), "short");
    assert_non_null(setlocale(LC_CTYPE, "C.UTF-8"));
    assert_text(fitted("日本語のスレッド", 8, true), "日本…ド");
}

static char *label_of(const char *name, enum mapping_role role)
{
    return mapping_label(&(struct mapping){.name = name, .role = role});
}

static void mappings_have_friendly_labels(void **state)
{
    assert_text(label_of("[heap]", ROLE_NONE), "heap");
    assert_text(label_of("[anon]", ROLE_THREAD_STACK), "thread stack");
    assert_text(label_of("[anon:js heap]", ROLE_NONE), "anonymous \"js heap\"");
    assert_text(label_of("/memfd:pool", ROLE_NONE), "memfd \"pool\"");
    assert_text(label_of("/SYSV00000000", ROLE_NONE), "SysV segment");
    assert_text(label_of("/usr/lib/libc.so.6", ROLE_NONE), "libc.so.6");
    assert_text(label_of("/srv/base/16384", ROLE_NONE), "/srv/base/16384");
    assert_text(label_of("[", ROLE_NONE), "[");
}

static void add_row(struct table *table, const char *name, double percent, const char *note)
{
    struct cell *cells = table_add_row(table);
    cells[0] = cell_text(name);
    cells[1] = cell_real(percent);
    cells[3] = cell_text(note);
}

static void fill(struct table *table)
{
    static const struct column columns[] = {
        {"name", NULL, CELL_NAME, COLUMN_KEY, 0},
        {"percent", "SHARE", CELL_PERCENT, COLUMN_BAR, 0},
        {"size", NULL, CELL_SIZE, COLUMN_HIDE_EMPTY, 0},
        {"note", NULL, CELL_TEXT, COLUMN_WRAP, 0},
    };
    table_add_columns(table, columns, ARRAY_SIZE(columns));
    add_row(table, "a,b", 99.99, "words that need more than one line");
    add_row(table, NULL, 0.000381469, NULL);
}

static char *printed(struct printer printer, const struct table *part, const struct table *table)
{
    char *text = NULL;
    size_t size = 0;
    printer.file = open_memstream(&text, &size);
    if (part)
        print_part(&printer, part);
    print_table(&printer, table);
    assert_int_equal(fclose(printer.file), 0);
    return text;
}

static void text_wraps_and_never_rounds_to_all_or_nothing(void **state)
{
    AUTO_TABLE struct table table = {0};
    fill(&table);
    assert_text(printed((struct printer){.style.width = 46}, NULL, &table),
                "NAME     SHARE            NOTE\n"
                "a,b      99.9%  ########  words that need more\n"
                "                          than one line\n"
                "unknown  <0.1%            -\n");
}

static void csv_has_one_header_and_keeps_small_shares(void **state)
{
    AUTO_TABLE struct table table = {0};
    fill(&table);
    table_insert_column(&table, 1, (struct column){.name = "time", .type = CELL_TIME},
                        cell_number(1500000000));
#define ROWS "\"a,b\",1.5,99.99,,words that need more than one line\n,1.5,0.00038147,,\n"
    assert_text(printed((struct printer){.format = FORMAT_CSV}, &table, &table),
                "name,time,percent,size,note\n" ROWS ROWS);
}

static void json_can_take_one_line(void **state)
{
    AUTO_TABLE struct table table = {0};
    fill(&table);
    table_limit(&table, 1);
    table_row(&table, 0)[3] = cell_text("</script>");
    table_summarize(&table, "change", CELL_POINTS, cell_real(-2.5));
    assert_text(printed((struct printer){.format = FORMAT_JSON, .one_line = true}, NULL, &table),
                "{\"summary\": {\"change\": -2.5, \"warnings\": []}, \"rows\": [{\"name\": "
                "\"a,b\", \"percent\": 99.99, \"size\": null, \"note\": "
                "\"\\u003c/script\\u003e\"}]}\n");
}

static void labelled_lines_wrap_their_words_and_never_a_command(void **state)
{
    AUTO_FREE char *text = NULL;
    size_t size = 0;
    struct printer printer = {.file = open_memstream(&text, &size), .style.width = 40};
    print_labelled(&printer, TONE_PLAIN, "Hot", "%s, 358M on 4K pages: 71%%", "Python\nobjects");
    print_labelled_line(
        &printer, &(struct labelled){"Fix", "now", "", .command = "pagesnoop promote -p 4121"});
    print_labelled_line(&printer, &(struct labelled){"", "for good", "in the environment of it:",
                                                     .command = "A=1 B=2"});
    print_labelled_command(&printer, "Worth", "not measured yet:", "pagesnoop trial -p 4121");
    print_labelled_command(&printer, "Next", "", "pagesnoop maps");
    assert_int_equal(fclose(printer.file), 0);
    assert_string_equal(text, "Hot    Python\\x0aobjects, 358M on 4K\n"
                              "       pages: 71%\n"
                              "Fix    now       pagesnoop promote -p 4121\n"
                              "       for good  in the environment of\n"
                              "                 it: A=1 B=2\n"
                              "Worth  not measured yet:\n"
                              "       pagesnoop trial -p 4121\n"
                              "Next   pagesnoop maps\n");
}

static void assert_shortened(size_t width, const char *const *names, const char *const *wanted,
                             size_t count)
{
    AUTO_TABLE struct table table = {0};
    table_add_columns(&table, &(struct column){.name = "function", .type = CELL_NAME}, 1);
    for (size_t i = 0; i < count; i++)
        *table_add_row(&table) = cell_text(names[i]);
    AUTO(short_names_deinit) struct short_names shortened;
    short_names_init(&shortened, &table, 0, width, false);
    for (size_t i = 0; i < count; i++)
        assert_string_equal(short_name_of(&shortened, table_row(&table, i)) ?: names[i], wanted[i]);
}

static void long_names_lose_their_template_arguments_and_stay_distinct(void **state)
{
    const char *names[] = {
        "std::map<std::string, std::vector<Order>, std::less<std::string> >::find",
        "std::map<std::string, std::vector<Customer>, std::less<std::string> >::find",
        "Matrix<double, Aligned<64, Pool<Arena> >, Rows>::operator<<",
        "<alloc::vec::Vec<Tuple, Global> as Index<usize>>::index",
        "shop::inventory::warehouse::Shelves::find_free_slot",
        "_start;main;serve;std::map<Key, Value, Less>::find;Tree<Key, Value>::lower_bound",
        "main"};
    assert_shortened(40, names,
                     (const char *[]){"std::map<..>::find [Order]", "std::map<..>::find [Customer]",
                                      "Matrix<..>::operator<<",
                                      "<alloc::vec::Vec<..> as Index<..::index",
                                      "shop::inventory::wareh..::find_free_slot",
                                      "..;Tree<..>::lower_bound", "main"},
                     ARRAY_SIZE(names));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(long_names_lose_their_template_arguments_and_stay_distinct),
        cmocka_unit_test(names_are_escaped),
        cmocka_unit_test(long_names_lose_their_middle),
        cmocka_unit_test(mappings_have_friendly_labels),
        cmocka_unit_test(text_wraps_and_never_rounds_to_all_or_nothing),
        cmocka_unit_test(csv_has_one_header_and_keeps_small_shares),
        cmocka_unit_test(json_can_take_one_line),
        cmocka_unit_test(labelled_lines_wrap_their_words_and_never_a_command),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
