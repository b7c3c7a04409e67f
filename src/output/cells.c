#include "output/formats.h"
#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/units.h"
#include "pagesnoop/output/escape.h"

#include <string.h>

// printf would take most of the time of a dump.
static inline void append_digits(struct buffer *out, uint64_t value, unsigned radix, size_t least)
{
    char digits[24];
    size_t first = sizeof(digits);
    for (; value || sizeof(digits) - first < least; value /= radix)
        digits[--first] = "0123456789abcdef"[value % radix];
    buffer_append(out, digits + first, sizeof(digits) - first);
}

// Appends units / 10^decimals, keeping at least `kept` decimals.
static void append_fixed(struct buffer *out, uint64_t units, unsigned decimals, unsigned kept)
{
    for (; decimals > kept && units % 10 == 0; decimals--)
        units /= 10;
    uint64_t one = 1;
    for (unsigned i = 0; i < decimals; i++)
        one *= 10;
    append_digits(out, units / one, 10, 1);
    append_text(out, ".");
    append_digits(out, units % one, 10, decimals);
}

// Four decimals, and more for a small value, so that many small shares still add up to 100.
static void append_real(struct buffer *out, double value)
{
    double scaled = __builtin_fabs(value) * 1e4;
    if (scaled > 1e18) {
        buffer_printf(out, "%.1f", value);
        return;
    }
    unsigned decimals = 4;
    for (; scaled < 1e4 && decimals < 10; decimals++)
        scaled *= 10;
    uint64_t units = (uint64_t)(scaled + 0.5);
    if (value < 0 && units)
        append_text(out, "-");
    append_fixed(out, units, decimals, 1);
}

void cell_append_plain(struct buffer *out, enum cell_type type, const struct cell *cell)
{
    switch (type) {
    case CELL_NAME:
    case CELL_TEXT:
        escape_append(out, cell->text, type == CELL_NAME ? ESCAPE_NAME : 0);
        break;
    case CELL_GROWTH:
        append_text(out, cell->real < 0 ? "-" : "");
        append_digits(out, saturate_u64(__builtin_fabs(cell->real)), 10, 1);
        break;
    case CELL_ADDRESS:
        append_text(out, "0x");
        append_digits(out, cell->number, 16, 1);
        break;
    case CELL_TIME:
        append_fixed(out, cell->number, 9, 1);
        break;
    case CELL_BOOLEAN:
        append_text(out, cell->number ? "true" : "false");
        break;
    case CELL_PERCENT:
    case CELL_POINTS:
    case CELL_REAL:
        append_real(out, cell->real);
        break;
    default:
        append_digits(out, cell->number, 10, 1);
    }
}

// Rounding never turns a little into none, or nearly all into all.
struct short_text format_percent(double percent)
{
    struct short_text result;
    if (percent > 0 && percent < 0.05)
        return (struct short_text){"<0.1%"};
    if (percent >= 99.95 && percent < 100)
        percent = 99.9;
    (void)snprintf(result.text, sizeof(result.text), "%.1f%%", percent);
    return result;
}

void cell_append_text(struct buffer *out, const struct column *column, const struct cell *cell,
                      bool utf8)
{
    unsigned flags = utf8 ? 0 : ESCAPE_ASCII;
    if (cell->label) {
        escape_append(out, cell->label, flags);
        return;
    }
    if (!cell->known) {
        append_text(out, column->flags & COLUMN_KEY ? "unknown" : "-");
        return;
    }
    switch (column->type) {
    case CELL_NAME:
    case CELL_TEXT:
        escape_append(out, cell->text, flags);
        break;
    case CELL_COUNT:
        append_text(out, format_count(cell->number).text);
        break;
    case CELL_SIZE:
        append_text(out, cell->number ? format_size(cell->number).text : "0");
        break;
    case CELL_GROWTH: {
        uint64_t bytes = saturate_u64(__builtin_fabs(cell->real));
        buffer_printf(out, "%s%s", cell->real < 0 ? "-" : "",
                      bytes ? format_size(bytes).text : "0");
        break;
    }
    case CELL_TIME:
        append_fixed(out, cell->number / MICROSECOND, 6, column->flags & COLUMN_PRECISE ? 6 : 3);
        break;
    case CELL_BOOLEAN:
        append_text(out, cell->number ? "yes" : "no");
        break;
    case CELL_PERCENT:
        append_text(out, format_percent(cell->real).text);
        break;
    case CELL_POINTS:
        if (__builtin_fabs(cell->real) < 0.05)
            append_text(out, "0.0");
        else
            buffer_printf(out, "%+.1f", cell->real);
        break;
    case CELL_REAL:
        buffer_printf(out, "%.1f", cell->real);
        break;
    default:
        cell_append_plain(out, column->type, cell);
    }
}
