#include "output/type_text.h"

#include "output/layout_text.h"

#include <string.h>

enum {
    NOTICEABLE_PERCENT = 10,
    MOST_IN_BRIEF = 3,
    LONGEST_IN_BRIEF = 70, // bytes, which fit one line
    MOST_FIELDS = 3,
    MOST_DRAWN = 3,
};

static double percent_of(const struct type_tally *tally, const struct ranked_type *ranked)
{
    return 100 * ranked->weight / tally->total;
}

static void print_causes(struct printer *printer, const struct type_tally *tally)
{
    double percents[UNTYPED_COUNT];
    type_tally_causes(tally, percents);
    AUTO_BUFFER struct buffer rest = {0};
    for (;;) {
        enum untyped largest = UNTYPED_NONE + 1;
        for (enum untyped cause = largest; cause < UNTYPED_COUNT; cause++)
            largest = percents[cause] > percents[largest] ? cause : largest;
        if (percents[largest] < (rest.size ? 1 : 0.1))
            break;
        buffer_printf(&rest, "%s %s %s",
                      rest.size ? ";" : " Without one:", format_percent(percents[largest]).text,
                      untyped_infos[largest].meaning);
        percents[largest] = 0;
    }
    bool has_others = tally->counts.count > 1;
    print_paragraph(printer, TONE_DIM, "%s of %s%s samples have a type.%s%s",
                    format_percent(percents[UNTYPED_NONE]).text,
                    has_others ? "the selected " : "these",
                    has_others ? catalog_event(tally->catalog, tally->event)->name : "",
                    buffer_text(&rest), rest.size ? "." : "");
}

static bool picks_by(const struct filter *filter, enum key key)
{
    for (size_t i = 0; filter && i < filter->terms.count; i++)
        if (filter->terms.items[i].key == key && !filter->terms.items[i].negated)
            return true;
    return false;
}

// At least so many, since rows by further keys may share pages.
static uint64_t pages_of(const struct view_result *result, const char *type)
{
    const struct table *table = &result->table;
    int names = table_find_column(table, "type"), pages = table_find_column(table, "pages");
    uint64_t most = 0;
    for (size_t row = 0; pages >= 0 && row < table->row_count; row++) {
        const struct cell *cells = table_row(table, row);
        if (cells[names].known && !strcmp(cells[names].text, type))
            most = max_u64(most, cells[pages].number);
    }
    return most;
}

void print_type_notes(struct printer *printer, const struct type_tally *tally,
                      const struct filter *filter, const struct view_result *result)
{
    AUTO(type_ranking_deinit) type_ranking types = type_tally_rank_types(tally);
    bool picks_fields = picks_by(filter, KEY_FIELD);
    if (!types.count || !(picks_fields || picks_by(filter, KEY_TYPE))) {
        if (tally->samples)
            print_causes(printer, tally);
        return;
    }
    // A filter of fields would make the others look cold.
    for (size_t i = 0; !picks_fields && key_list_has(&result->keys, KEY_TYPE) &&
                       i < min_u64(types.count, MOST_DRAWN);
         i++)
        print_layout(printer, tally, types.items[i].type, pages_of(result, types.items[i].name));
}

static bool is_noticeable(const struct type_tally *tally)
{
    double percents[UNTYPED_COUNT];
    type_tally_causes(tally, percents);
    return percents[UNTYPED_NONE] >= NOTICEABLE_PERCENT;
}

// The arguments of templates would fill the line.
static void append_without_arguments(struct buffer *text, const char *name)
{
    for (int depth = 0; *name; name++) {
        depth -= *name == '>' && depth;
        if (!depth)
            buffer_append(text, name, 1);
        depth += *name == '<';
    }
}

void print_types_in_brief(struct printer *printer, const struct type_tally *tally)
{
    if (!is_noticeable(tally) || tally->counts.count > 1)
        return;
    AUTO(type_ranking_deinit) type_ranking types = type_tally_rank_types(tally);
    AUTO_BUFFER struct buffer text = {0};
    for (size_t i = 0; i < min_u64(types.count, MOST_IN_BRIEF); i++) {
        size_t before = text.size;
        buffer_printf(&text, "%s", i ? ", " : "");
        append_without_arguments(&text, types.items[i].name);
        buffer_printf(&text, " %s", format_percent(percent_of(tally, &types.items[i])).text);
        if (i && (text.size > LONGEST_IN_BRIEF || percent_of(tally, &types.items[i]) < 1)) {
            text.size = before;
            break;
        }
    }
    print_paragraph(printer, TONE_PLAIN, "By type: %s", buffer_text(&text));
}

static const char *hottest_fields(struct table *table, const struct type_tally *tally,
                                  const char *type)
{
    AUTO(type_ranking_deinit) type_ranking fields = type_tally_rank_fields(tally, type);
    AUTO_BUFFER struct buffer text = {0};
    for (size_t i = 0; i < min_u64(fields.count, MOST_FIELDS); i++) {
        const char *name = fields.items[i].name;
        if (starts_with(name, type) && name[strlen(type)] == '.')
            buffer_printf(&text, "%s%s %s", text.size ? ", " : "", name + strlen(type) + 1,
                          format_percent(percent_of(tally, &fields.items[i])).text);
    }
    return table_keep(table, buffer_text(&text));
}

void print_types_card(struct printer *printer, const struct type_tally *tally)
{
    static const struct column columns[] = {
        {.name = "type", .type = CELL_NAME},
        {.name = "size", .title = "BYTES", .type = CELL_COUNT},
        {"percent", "SHARE", CELL_PERCENT, COLUMN_BAR, 0},
        {"fields", "HOTTEST FIELDS", CELL_NAME, COLUMN_HIDE_EMPTY, 0},
    };
    if (!is_noticeable(tally))
        return;
    AUTO(type_ranking_deinit) type_ranking types = type_tally_rank_types(tally);
    AUTO_TABLE struct table table = {0};
    table_add_columns(&table, columns, ARRAY_SIZE(columns));
    for (size_t i = 0; i < min_u64(types.count, MOST_TYPES_ON_CARD); i++) {
        struct cell *row = table_add_row(&table);
        row[0] = cell_text(types.items[i].name);
        row[1] = cell_number(types.items[i].type->size);
        row[2] = cell_real(percent_of(tally, &types.items[i]));
        row[3] = cell_text(hottest_fields(&table, tally, types.items[i].name));
    }
    table.omitted = types.count - table.row_count;
    print_section(printer, SECTION_DETAIL, "Types");
    print_table(printer, &table);
    print_causes(printer, tally);
}
