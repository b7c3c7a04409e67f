#include "pagesnoop/trial/figures.h"

#include "pagesnoop/base/alloc.h"
#include "pagesnoop/base/buffer.h"
#include "pagesnoop/model/snapshot.h"

#include <ctype.h>
#include <math.h>
#include <regex.h>

#define DIGITS "0123456789"
#define SPACES " \t\r\n"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static bool is_digit(char letter)
{
    return isdigit((unsigned char)letter);
}

// The length of a mark that a group of exactly three digits follows, or 0. A plain space is none:
// it parts two numbers more often.
static size_t grouping_at(const char *text)
{
    static const char *const marks[] = {",", "_", "'", "\xc2\xa0", "\xe2\x80\xaf", "\xe2\x80\x99"};
    for (size_t i = 0; i < ARRAY_SIZE(marks); i++)
        if (starts_with(text, marks[i]) && strspn(text + strlen(marks[i]), DIGITS) == 3)
            return strlen(marks[i]);
    return 0;
}

// Reads the number that starts with the digit at `text`, and returns its end.
static const char *read_number(const char *text, bool may_group, double *number)
{
    AUTO_BUFFER struct buffer plain = {0};
    size_t run = strspn(text, DIGITS);
    // One point is a decimal point, but several group thousands.
    const char *next = text + run;
    bool has_points = *next == '.' && strspn(next + 1, DIGITS) == 3 && next[4] == '.';
    may_group &= run <= 3;
    for (size_t mark = 1; mark; text += mark, run = 3) {
        buffer_append(&plain, text, run);
        text += run;
        mark = !may_group   ? 0
               : has_points ? *text == '.' && strspn(text + 1, DIGITS) == 3
                            : grouping_at(text);
    }
    size_t whole = plain.size;
    buffer_append(&plain, text, strspn(text, DIGITS ".eE+-"));
    char *end = NULL;
    *number = strtod(buffer_text(&plain), &end);
    return text + (end - buffer_text(&plain)) - whole;
}

// The end of the word at `text`. A name in quotes is one word, and so is what quotes hold after a
// "=": a label's value. Other quotes are only punctuation, as around a number in JSON.
static const char *skip_word(const char *start, const char *text)
{
    const char *close = *text == '"' ? strchr(text + 1, '"') : NULL;
    if (close && (close[1 + strspn(close + 1, " ")] == ':' ||
                  (text > start && text[-1] == '=' && memchr(start, '{', (size_t)(text - start)))))
        return close + 1;
    return text + (strcspn(text, SPACES "\":=,;|()[]{}") ?: 1);
}

struct error *progress_parse(const char *output, double *count)
{
    output += starts_with(output, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
    output += strspn(output, SPACES);
    size_t numbers = 0;
    for (const char *text = output; *text;) {
        double number = 0;
        const char *end = is_digit(*text) ? read_number(text, true, &number) : NULL;
        bool is_number = end && isfinite(number) && (!*end || strchr(SPACES "\":,;|)]}", *end));
        numbers += is_number;
        *count = is_number ? number : *count;
        text = is_number ? end : skip_word(output, text);
    }
    if (numbers == 1)
        return NULL;
    struct error *error = *output ? error_new("the progress command printed %s: '%.*s'",
                                              numbers ? "several numbers" : "no number",
                                              (int)min_u64(strcspn(output, "\r\n"), 100), output)
                                  : error_new("the progress command printed nothing");
    return error_hint(
        error, "it must print one count of the work done so far; pick that out with grep or awk");
}

// People know Perl's classes better than POSIX's.
static char *posix_pattern(const char *pattern)
{
    struct buffer out = {0};
    for (bool in_set = false; *pattern; pattern++) {
        const char *class = starts_with(pattern, "\\d")   ? "0-9"
                            : starts_with(pattern, "\\s") ? "[:space:]"
                                                          : NULL;
        const char *named = in_set && starts_with(pattern, "[:") ? strstr(pattern, ":]") : NULL;
        size_t length = named                            ? (size_t)(named + 2 - pattern)
                        : *pattern == '\\' && pattern[1] ? 2
                                                         : 1;
        if (class)
            buffer_printf(&out, "%s%s%s", in_set ? "" : "[", class, in_set ? "" : "]");
        else
            buffer_append(&out, pattern, length);
        if (length == 1)
            in_set = in_set ? *pattern != ']' : *pattern == '[';
        pattern += length - 1;
    }
    return buffer_text(&out);
}

static struct error *compile(const char *pattern, regex_t *regex)
{
    AUTO_FREE char *posix = posix_pattern(pattern);
    char reason[128] = "it has no group in parentheses";
    int code = regcomp(regex, posix, REG_EXTENDED | REG_NEWLINE);
    if (!code && regex->re_nsub)
        return NULL;
    if (code)
        regerror(code, regex, reason, sizeof(reason));
    else
        regfree(regex);
    return error_hint(error_usage("'%s' cannot be used: %s", pattern, reason),
                      "write it as for grep -E, with the number as the first group: 'tps = "
                      "([0-9.]+)'");
}

struct error *pattern_check(const char *pattern)
{
    regex_t regex;
    TRY(compile(pattern, &regex));
    regfree(&regex);
    return NULL;
}

// Where the number starts that has a digit or its point at `at`.
static const char *number_start(const char *output, const char *at, bool may_group)
{
    while (at > output &&
           (is_digit(at[-1]) || (at > output + 1 && is_digit(at[-2]) &&
                                 (at[-1] == '.' || (may_group && grouping_at(at - 1))))))
        at--;
    return at;
}

// Benchmarks such as wrk and fio choose the unit by the value, so two runs may differ in it. Times
// come out in milliseconds.
static double unit_at(const char *text)
{
    static const struct {
        const char *words;
        double factor;
        bool may_stand_apart;
    } units[] = {{"ns nsec", 1e-6, true}, {"us usec \xc2\xb5s \xce\xbcs", 1e-3, true},
                 {"s sec", 1e3, true},    {"k K", 1e3, false},
                 {"M", 1e6, false},       {"G", 1e9, false},
                 {"KB KiB", KIB, false},  {"MB MiB", MIB, false},
                 {"GB GiB", GIB, false}};
    bool is_apart = *text == ' ';
    AUTO_FREE char *word = xstrndup(text + is_apart, strcspn(text + is_apart, SPACES "\",.;/|)]}"));
    for (size_t i = 0; *word && i < ARRAY_SIZE(units); i++)
        if ((!is_apart || units[i].may_stand_apart) && word_list_has(units[i].words, word))
            return units[i].factor;
    return 1;
}

struct error *pattern_read(const char *pattern, const char *output, double *number)
{
    regex_t regex;
    regmatch_t found[2];
    const char *group = NULL;
    int length = 0;
    TRY(compile(pattern, &regex));
    for (const char *rest = output;
         *rest && !regexec(&regex, rest, ARRAY_SIZE(found), found,
                           rest > output && rest[-1] != '\n' ? REG_NOTBOL : 0);
         rest += found[0].rm_eo ?: 1) {
        if (found[1].rm_so < found[1].rm_eo) {
            group = rest + found[1].rm_so;
            length = (int)(found[1].rm_eo - found[1].rm_so);
        }
    }
    regfree(&regex);
    if (!group)
        return error_new("'%s' matches nothing in the load's output", pattern);
    // A pattern with a comma outside its group reads a list, whose commas group nothing.
    bool may_group = !strchr(pattern, ',') || memchr(group, ',', (size_t)length);
    const char *start = number_start(output, group + strspn(group, " \t"), may_group);
    const char *end = is_digit(*start) ? read_number(start, may_group, number) : NULL;
    if (!end || !isfinite(*number) || (end < group + length && *end == ',' && is_digit(end[1])))
        return error_new("'%s' finds '%.*s' in the load's output, which is no number", pattern,
                         length, group);
    *number *= unit_at(end);
    return *number > 0 ? NULL : error_new("'%s' finds 0 in the load's output", pattern);
}
