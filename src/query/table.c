#include "pagesnoop/query/table.h"

#include "pagesnoop/base/words.h"

#include <string.h>

void table_deinit(struct table *table)
{
    table_clear(table);
    VECTOR_FREE(&table->columns);
    VECTOR_FREE(&table->cells);
    VECTOR_FREE(&table->summary);
    VECTOR_FREE(&table->warnings);
    VECTOR_FREE(&table->strings);
}

void table_add_columns(struct table *table, const struct column *columns, size_t count)
{
    for (size_t i = 0; i < count; i++)
        VECTOR_PUSH(&table->columns, columns[i]);
}

void table_insert_column(struct table *table, size_t position, struct column column,
                         struct cell cell)
{
    size_t before = table->columns.count, after = before - position;
    VECTOR_RESERVE(&table->columns, 1);
    struct column *columns = table->columns.items;
    memmove(columns + position + 1, columns + position, after * sizeof(*columns));
    columns[position] = column;
    table->columns.count++;

    VECTOR_RESERVE(&table->cells, table->row_count);
    table->cells.count += table->row_count;
    for (size_t row = table->row_count; row--;) {
        const struct cell *from = table->cells.items + row * before;
        struct cell *to = table_row(table, row);
        memmove(to + position + 1, from + position, after * sizeof(*to));
        memmove(to, from, position * sizeof(*to));
        to[position] = cell;
    }
}

int table_find_column(const struct table *table, const char *name)
{
    for (size_t i = 0; i < table->columns.count; i++)
        if (words_match(name, table->columns.items[i].name))
            return (int)i;
    return -1;
}

struct cell *table_add_row(struct table *table)
{
    VECTOR_RESERVE(&table->cells, table->columns.count);
    table->cells.count += table->columns.count;
    struct cell *row = table_row(table, table->row_count++);
    return memset(row, 0, table->columns.count * sizeof(*row));
}

void table_clear(struct table *table)
{
    VECTOR_FOR_EACH(text, &table->strings)
        free(*text);
    table->strings.count = table->cells.count = table->summary.count = table->warnings.count = 0;
    table->row_count = table->omitted = 0;
}

void table_limit(struct table *table, size_t limit)
{
    if (!limit || limit >= table->row_count)
        return;
    table->omitted += table->row_count - limit;
    table->row_count = limit;
    table->cells.count = limit * table->columns.count;
}

static const char *adopt(struct table *table, char *text)
{
    VECTOR_PUSH(&table->strings, text);
    return text;
}

const char *table_keep(struct table *table, const char *text)
{
    return text ? adopt(table, xstrdup(text)) : NULL;
}

const char *table_printf(struct table *table, const char *format, ...)
{
    return adopt(table, FORMAT_ARGUMENTS(format));
}

void table_summarize(struct table *table, const char *name, enum cell_type type, struct cell cell)
{
    VECTOR_PUSH(&table->summary, (struct summary_field){.name = name, .type = type, .cell = cell});
}

int cell_compare(enum cell_type type, const struct cell *a, const struct cell *b)
{
    if (!a->known || !b->known)
        return b->known - a->known;
    switch (type) {
    case CELL_NAME:
    case CELL_TEXT:
        return strcmp(a->text, b->text);
    case CELL_PERCENT:
    case CELL_GROWTH:
    case CELL_POINTS:
    case CELL_REAL:
        return (a->real > b->real) - (a->real < b->real);
    default:
        return (a->number > b->number) - (a->number < b->number);
    }
}

struct error *sort_order_parse(const char *text, const char *const *names, size_t count,
                               size_t key_count, const char *share_name, struct sort_order *order)
{
    AUTO_FREE char *name = xstrndup(text, strcspn(text, ":"));
    bool is_share = words_match(name, "share") || words_match(name, "percent");
    size_t column = 0;
    TRY(words_find("column", is_share ? share_name : name, names, count, &column));
    size_t descending = column >= key_count;
    if (text[strlen(name)])
        TRY(words_find("order", text + strlen(name) + 1, (const char *[]){"asc", "desc"}, 2,
                       &descending));
    *order = (struct sort_order){column, descending};
    return NULL;
}
