#include "pagesnoop/base/units.h"

#include "pagesnoop/base/clock.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdarg.h>
#include <string.h>
#include <strings.h>

struct unit {
    const char *names; // separated by spaces
    uint64_t factor;
};

struct quantity {
    const char *noun, *examples;
    uint64_t bare_factor; // for a number with no unit
    bool compound;        // several terms add up, as in 1m30s
    bool whole;           // a fraction of the smallest unit is a mistake, not rounding
    struct unit units[8];
};

static const char *skip_spaces(const char *text)
{
    return text + strspn(text, " \t\r\n");
}

static uint64_t find_factor(const struct quantity *quantity, const char *name, size_t length)
{
    for (const struct unit *unit = quantity->units; unit->names; unit++)
        for (const char *known = unit->names; *known;
             known = skip_spaces(known + strcspn(known, " ")))
            if (strcspn(known, " ") == length && !strncasecmp(known, name, length))
                return unit->factor;
    return 0;
}

// Reads digits with an optional point as the exact fraction numerator / denominator.
static bool take_decimal(const char **text, uint64_t *numerator, uint64_t *denominator)
{
    bool any_digit = false;
    bool after_point = false;
    *numerator = 0;
    *denominator = 1;
    for (;; (*text)++) {
        if (**text == '.' && !after_point) {
            after_point = true;
            continue;
        }
        if (!isdigit((unsigned char)**text))
            return any_digit;
        any_digit = true;
        if (__builtin_mul_overflow(*numerator, 10, numerator) ||
            __builtin_add_overflow(*numerator, (uint64_t)(**text - '0'), numerator) ||
            (after_point && __builtin_mul_overflow(*denominator, 10, denominator)))
            return false;
    }
}

static bool take_term(const struct quantity *quantity, const char **text, bool first,
                      uint64_t *value)
{
    uint64_t numerator = 0;
    uint64_t denominator = 1;
    if (!take_decimal(text, &numerator, &denominator))
        return false;
    const char *name = skip_spaces(*text);
    size_t length = strcspn(name, "0123456789. \t\r\n");
    *text = skip_spaces(name + length);
    if (!length && (!first || **text))
        return false;
    uint64_t factor = length ? find_factor(quantity, name, length) : quantity->bare_factor;
    __extension__ unsigned __int128 scaled = (unsigned __int128)numerator * factor;
    if (!factor || scaled / denominator > INT64_MAX || (quantity->whole && scaled % denominator))
        return false;
    *value = (uint64_t)(scaled / denominator);
    return true;
}

static struct error *invalid(const struct quantity *quantity, const char *text)
{
    return error_hint(error_usage("'%s' is not %s", text, quantity->noun), "write it like %s",
                      quantity->examples);
}

static struct error *parse_quantity(const struct quantity *quantity, const char *text,
                                    uint64_t *result)
{
    const char *rest = skip_spaces(text);
    uint64_t total = 0;
    for (bool first = true; first || *rest; first = false) {
        uint64_t term = 0;
        if ((!first && !quantity->compound) || !take_term(quantity, &rest, first, &term) ||
            (total += term) > INT64_MAX)
            return invalid(quantity, text);
    }
    *result = total;
    return NULL;
}

struct error *parse_size(const char *text, uint64_t *bytes)
{
    static const struct quantity size = {
        .noun = "a size",
        .examples = "4096, 64K, 2M or 1.5G",
        .bare_factor = 1,
        .units = {{"b", 1},
                  {"k kb ki kib", KIB},
                  {"m mb mi mib", MIB},
                  {"g gb gi gib", GIB},
                  {"t tb ti tib", GIB * KIB}},
    };
    return parse_quantity(&size, text, bytes);
}

struct error *parse_duration(const char *text, uint64_t *nanoseconds)
{
    static const struct quantity duration = {
        .noun = "a time",
        .examples = "10, 10s, 500ms, 1.5m or 2h",
        .bare_factor = SECOND,
        .compound = true,
        .units = {{"ns", 1},
                  {"us \u00b5s usec", MICROSECOND},
                  {"ms msec", MILLISECOND},
                  {"s sec secs second seconds", SECOND},
                  {"m min mins minute minutes", 60 * SECOND},
                  {"h hr hour hours", 3600 * SECOND},
                  {"d day days", 86400 * SECOND}},
    };
    return parse_quantity(&duration, text, nanoseconds);
}

struct error *parse_count(const char *text, uint64_t *count)
{
    static const struct quantity number = {
        .noun = "a whole number",
        .examples = "100, 4000 or 4k",
        .bare_factor = 1,
        .whole = true,
        .units = {{"k", 1000}, {"m", 1000000}, {"g", 1000000000}},
    };
    return parse_quantity(&number, text, count);
}

struct error *parse_frequency(const char *text, uint64_t *hertz)
{
    static const struct quantity frequency = {
        .noun = "a whole number of samples a second",
        .examples = "999, 4000 or 4kHz",
        .bare_factor = 1,
        .whole = true,
        .units = {{"hz", 1}, {"k khz", 1000}},
    };
    return parse_quantity(&frequency, text, hertz);
}

struct error *parse_percent(const char *text, double *percent)
{
    enum {
        SCALE = 1000000
    };
    static const struct quantity share = {
        .noun = "a percentage from 0 to 100",
        .examples = "90 or 99.5",
        .bare_factor = SCALE,
        .units = {{"%", SCALE}},
    };
    uint64_t scaled = 0;
    TRY(parse_quantity(&share, text, &scaled));
    if (scaled > UINT64_C(100) * SCALE)
        return invalid(&share, text);
    *percent = (double)scaled / SCALE;
    return NULL;
}

PRINTF_LIKE(1, 2) static struct short_text short_printf(const char *format, ...)
{
    struct short_text result;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(result.text, sizeof(result.text), format, arguments);
    va_end(arguments);
    return result;
}

struct short_text format_size(uint64_t bytes)
{
    unsigned scale = log2_u64(bytes) / 10;
    char suffix = "BKMGTPE"[scale];
    uint64_t unit = UINT64_C(1) << (10 * scale);
    uint64_t rest = bytes % unit;
    uint64_t tenths = bytes / unit * 10 + (rest * 10 + unit / 2) / unit;
    if (!rest || tenths >= 100)
        return short_printf("%" PRIu64 "%c", bytes / unit + (2 * rest >= unit), suffix);
    return short_printf("%" PRIu64 ".%" PRIu64 "%c", tenths / 10, tenths % 10, suffix);
}

struct short_text format_count(uint64_t count)
{
    struct short_text digits = short_printf("%" PRIu64, count);
    struct short_text result = {0};
    size_t length = strlen(digits.text);
    char *out = result.text;
    for (size_t i = 0; i < length; i++) {
        if (i && (length - i) % 3 == 0)
            *out++ = ',';
        *out++ = digits.text[i];
    }
    return result;
}

struct short_text format_duration(uint64_t nanoseconds)
{
    uint64_t milliseconds = (nanoseconds + MILLISECOND / 2) / MILLISECOND;
    if (milliseconds < 1000)
        return short_printf("%" PRIu64 " ms", milliseconds);
    uint64_t tenths = (milliseconds + 50) / 100;
    return short_printf("%" PRIu64 ".%" PRIu64 " s", tenths / 10, tenths % 10);
}

const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}
