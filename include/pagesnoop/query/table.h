// A command's result as typed columns, rows and a summary, ready for any output format.
// All zeros is an empty table.
#pragma once

#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/base/error.h"
#include "pagesnoop/base/vector.h"

#define AUTO_TABLE AUTO(table_deinit)

enum cell_type {
    CELL_NAME,    // text from outside, escaped in every format
    CELL_TEXT,    // our own words; only control bytes and invalid UTF-8 are escaped
    CELL_ID,      // number: a pid or a CPU, never grouped in thousands
    CELL_COUNT,   // number
    CELL_SIZE,    // number, of bytes
    CELL_GROWTH,  // real: a whole number of bytes, negative where memory shrank
    CELL_ADDRESS, // number
    CELL_TIME,    // number, of nanoseconds
    CELL_BOOLEAN, // number
    CELL_PERCENT, // real
    CELL_POINTS,  // real: a signed difference of percentages
    CELL_REAL,    // real
};

static inline bool cell_type_is_text(enum cell_type type)
{
    return type == CELL_NAME || type == CELL_TEXT;
}

// These affect text only.
enum column_flag {
    COLUMN_BAR = 1 << 0,        // a percentage with a bar beside it
    COLUMN_HIDDEN = 1 << 1,     // left out
    COLUMN_HIDE_EMPTY = 1 << 2, // left out if no row has a value
    COLUMN_MINOR = 1 << 3,      // left out, from the right, where the width does not suffice
    COLUMN_KEY = 1 << 4,        // an empty cell reads "unknown" rather than "-"
    COLUMN_WRAP = 1 << 5,       // wrapped onto further lines rather than shortened
    COLUMN_PRECISE = 1 << 6,    // a time to the microsecond
};

struct column {
    const char *name;  // snake_case; not copied
    const char *title; // for text; NULL means the name in capitals
    enum cell_type type;
    unsigned flags;
    unsigned width; // for text that is printed in parts: the least width
};

// What colour says about a cell in text.
enum tone {
    TONE_PLAIN,
    TONE_DIM,
    TONE_BOLD,
    TONE_GOOD,
    TONE_WARN,
    TONE_BAD,
    TONE_ACCENT,
    TONE_COUNT
};

// All zeros is an empty cell: unknown, or not measured.
struct cell {
    union {
        uint64_t number;
        double real;
        const char *text;
    };
    const char *label; // shown in text instead of the value, or NULL
    bool known;
    enum tone tone;
};

// One member of JSON's summary. Neighbours with the same `group` nest in an object of that name;
// the group "a.b" is an object within an object.
struct summary_field {
    const char *group, *name;
    enum cell_type type;
    struct cell cell;
};

struct table {
    VECTOR(struct column) columns;
    VECTOR(struct cell) cells; // row after row
    size_t row_count;
    size_t omitted; // rows that a limit left out; text says how many
    VECTOR(struct summary_field) summary;
    VECTOR(const char *) warnings; // JSON's summary lists them
    VECTOR(char *) strings;
};

#define CELL_EMPTY ((struct cell){.known = false})

static inline struct cell cell_number(uint64_t number)
{
    return (struct cell){.number = number, .known = true};
}

static inline struct cell cell_optional(struct optional optional)
{
    return (struct cell){.number = optional.value, .known = optional.known};
}

// Empty for 0, the model's unknown.
static inline struct cell cell_nonzero(uint64_t number)
{
    return (struct cell){.number = number, .known = number != 0};
}

// Empty for NaN.
static inline struct cell cell_real(double real)
{
    return (struct cell){.real = real, .known = !__builtin_isnan(real)};
}

// Empty if `whole` is 0.
static inline struct cell cell_percent(double part, double whole)
{
    return whole > 0 ? cell_real(100 * (part / whole)) : CELL_EMPTY;
}

// Empty for NULL and "". The text is not copied: see table_keep.
static inline struct cell cell_text(const char *text)
{
    return (struct cell){.text = text, .known = text && *text};
}

static inline struct cell *table_row(const struct table *table, size_t row)
{
    return table->cells.items + row * table->columns.count;
}

void table_deinit(struct table *table);
// Columns come before the first row.
void table_add_columns(struct table *table, const struct column *columns, size_t count);
// Puts a column in before `position`, with `cell` in every row.
void table_insert_column(struct table *table, size_t position, struct column column,
                         struct cell cell);
// The index of the column, its name taken as people type it, or -1.
int table_find_column(const struct table *table, const char *name);
// Returns the new row's cells, all empty, valid until the next row is added.
struct cell *table_add_row(struct table *table);
// Drops the rows, the summary and the kept strings; the columns stay.
void table_clear(struct table *table);
// Keeps the first `limit` rows and counts the rest as omitted. 0 is no limit.
void table_limit(struct table *table, size_t limit);

// These return a string that lives as long as the rows. Keeping NULL gives NULL.
const char *table_keep(struct table *table, const char *text);
const char *table_printf(struct table *table, const char *format, ...) PRINTF_LIKE(2, 3);

void table_summarize(struct table *table, const char *name, enum cell_type type, struct cell cell);

// Ascending, with empty cells last.
int cell_compare(enum cell_type type, const struct cell *a, const struct cell *b);

struct sort_order {
    size_t column;
    bool descending;
};

// Parses COLUMN, COLUMN:asc or COLUMN:desc among the names, of which the first `key_count` sort
// upwards by default and the others downwards. "share" and "percent" stand for `share_name`.
// A failure is a usage error, and leaves the order as it was.
MUST_CHECK struct error *sort_order_parse(const char *text, const char *const *names, size_t count,
                                          size_t key_count, const char *share_name,
                                          struct sort_order *order);
