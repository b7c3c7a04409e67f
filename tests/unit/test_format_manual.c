// Stored numbers follow the order of enumerators and schemas, so reordering either would change the
// format unnoticed. The manual pins them.
#include "pagesnoop/base/alloc.h"
#include "pagesnoop/base/file.h"
#include "store/rules.h"
#include "support/check.h"

#define MANUAL FIXTURES_DIR "/../../man/pagesnoop.data.5"

static void assert_numbered(const char *text, size_t number, const char *name)
{
    AUTO_FREE char *entry = xasprintf("\n%zu\\ \\fB%s\\fR", number, name);
    if (!strstr(text, entry))
        fail_msg("pagesnoop.data(5) does not give %s the number %zu", name, number);
}

static void every_fact_and_column_has_its_number(void **state)
{
    AUTO_FREE char *manual = file_read(AT_FDCWD, MANUAL, NULL);
    assert_non_null(manual);
    for (int column = 0; column < SAMPLE_COLUMN_COUNT; column++)
        assert_numbered(manual, (size_t)column + 1, column_name(column));
    for (int kind = FACT_HEADER; kind < FACT_KIND_COUNT; kind++) {
        const struct fact_schema *schema = fact_schema(kind);
        AUTO_FREE char *heading = xasprintf(".B \"%d %s\"", kind, schema->name);
        const char *start = strstr(manual, heading);
        assert_non_null(start);
        AUTO_FREE char *section = xstrndup(start, (size_t)(strstr(start, "\n.TP") - start));
        for (size_t i = 0; i < schema->field_count; i++)
            assert_numbered(section, i, schema->fields[i].name);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_fact_and_column_has_its_number)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
