#include "pagesnoop/query/filter.h"

#include "pagesnoop/base/buffer.h"
#include "pagesnoop/base/units.h"
#include "pagesnoop/base/words.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#define SPACES " \t\n"

static void term_deinit(struct filter_term *term)
{
    VECTOR_FOR_EACH(value, &term->values)
        free(value->name);
    VECTOR_FREE(&term->values);
}

void filter_deinit(struct filter *filter)
{
    VECTOR_FOR_EACH(term, &filter->terms)
        term_deinit(term);
    VECTOR_FREE(&filter->terms);
    VECTOR_FREE(&filter->pins);
    free(TAKE(filter->description));
}

static void describe(struct filter *filter, const char *prefix, const char *text)
{
    AUTO_FREE char *before = filter->description;
    filter->description =
        xasprintf("%s%s%s%s", before ? before : "", before ? " and " : "", prefix, text);
}

void filter_extend(struct filter *filter, const struct filter *other)
{
    if (!other)
        return;
    VECTOR_FOR_EACH(term, &other->terms) {
        struct filter_term copy = {.key = term->key, .negated = term->negated};
        VECTOR_FOR_EACH(value, &term->values) {
            struct filter_value own = *value;
            own.name = own.name ? xstrdup(own.name) : NULL;
            VECTOR_PUSH(&copy.values, own);
        }
        VECTOR_PUSH(&filter->terms, copy);
    }
    VECTOR_FOR_EACH(pin, &other->pins)
        VECTOR_PUSH(&filter->pins, *pin);
    if (other->description)
        describe(filter, "", other->description);
    if (other->interval)
        filter->interval = other->interval;
}

static struct filter_value range(uint64_t first, uint64_t last)
{
    return (struct filter_value){.is_range = true, .first = first, .last = last};
}

static void add_single(struct filter *filter, enum key key, struct filter_value value)
{
    struct filter_term term = {.key = key};
    VECTOR_PUSH(&term.values, value);
    VECTOR_PUSH(&filter->terms, term);
}

static char *trimmed(const char *text, size_t length)
{
    for (; length && strchr(SPACES, *text); length--)
        text++;
    while (length && strchr(SPACES, text[length - 1]))
        length--;
    return xstrndup(text, length);
}

// Hexadecimal with or without 0x, since /proc/PID/maps prints it without.
static struct error *parse_address(const char *text, uint64_t *address)
{
    char *end = NULL;
    errno = 0;
    *address = strtoull(text, &end, 16);
    if (!isxdigit((unsigned char)*text) || *end || errno)
        return error_hint(error_usage("'%s' is not an address", text),
                          "write it in hexadecimal, like 0x7f3a40000000");
    return NULL;
}

// Splits FIRST-SECOND; a side that is left out keeps its value.
static struct error *parse_pair(const char *text, const char *example,
                                struct error *(*parse)(const char *, uint64_t *), uint64_t *first,
                                uint64_t *second)
{
    const char *dash = strchr(text, '-');
    AUTO_FREE char *left = trimmed(text, dash ? (size_t)(dash - text) : 0);
    AUTO_FREE char *right = dash ? trimmed(dash + 1, strlen(dash + 1)) : xstrdup("");
    if (!*left && !*right)
        return error_hint(error_usage("'%s' is not a range", text), "write it like %s", example);
    if (*left)
        TRY(parse(left, first));
    if (*right)
        TRY(parse(right, second));
    if (*second < *first)
        return error_usage("the range '%s' ends before it starts", text);
    return NULL;
}

static struct error *parse_exclusive(const char *text, const char *example,
                                     struct error *(*parse)(const char *, uint64_t *),
                                     struct filter_value *value)
{
    uint64_t start = 0, end = UINT64_MAX;
    TRY(parse_pair(text, example, parse, &start, &end));
    if (start == end)
        return error_hint(error_usage("the range '%s' is empty", text), "its end is exclusive");
    *value = range(start, end - (end != UINT64_MAX));
    return NULL;
}

static struct error *parse_addresses(const char *text, struct filter_value *value)
{
    return parse_exclusive(text, "0x7f3a40000000-0x7f3a50000000", parse_address, value);
}

static struct error *parse_times(const char *text, struct filter_value *value)
{
    return parse_exclusive(text, "2-5, 500ms-1.5s, 10- or -10", parse_duration, value);
}

static struct error *parse_page_size(const char *text, uint64_t *size)
{
    TRY(parse_size(text, size));
    if (!is_power_of_two(*size) || *size < KIB)
        return error_hint(error_usage("no page has a size of '%s'", text),
                          "write it like 4K, 2M or 1G");
    return NULL;
}

static struct error *parse_number(const struct key_info *info, const char *text,
                                  struct filter_value *value)
{
    bool is_range = strchr(text, '-');
    uint64_t number = 0;
    switch (info->column.type) {
    case CELL_SIZE:
        TRY(parse_page_size(text, &number));
        break;
    case CELL_ADDRESS:
        if (is_range)
            return parse_addresses(text, value);
        TRY(parse_address(text, &number));
        break;
    case CELL_TIME:
        if (is_range)
            return parse_times(text, value);
        TRY(parse_duration(text, &number));
        break;
    default:
        if (is_range && *text != '-') {
            *value = range(0, UINT64_MAX);
            return parse_pair(text, "0-3", parse_count, &value->first, &value->last);
        }
        TRY(parse_count(text, &number));
    }
    *value = range(number, number);
    return NULL;
}

// Undoes \, and \\, and \xNN so that a name can be copied from a report.
static char *unescape(const char *text)
{
    AUTO_BUFFER struct buffer name = {0};
    for (; *text; text++) {
        char byte = *text;
        if (byte == '\\' && (text[1] == ',' || text[1] == '\\')) {
            byte = *++text;
        } else if (byte == '\\' && text[1] == 'x' && isxdigit((unsigned char)text[2]) &&
                   isxdigit((unsigned char)text[3])) {
            byte = (char)strtoul((char[]){text[2], text[3], 0}, NULL, 16);
            text += 3;
        }
        buffer_append(&name, &byte, 1);
    }
    return xstrdup(buffer_text(&name));
}

static struct error *parse_value(const struct key_info *info, const char *text,
                                 struct filter_value *value)
{
    AUTO_FREE char *word = trimmed(text, strlen(text));
    if (words_match(word, "unknown"))
        return NULL;
    if (!*text)
        return error_hint(error_usage("a value for %s is missing", info->name),
                          "%s=unknown selects the samples that have none", info->name);
    if (info->column.type == CELL_NAME) {
        value->name = unescape(text);
        return NULL;
    }
    size_t index = 0, count = 0;
    const char *const *words = key_words(info, &count);
    if (!words)
        return parse_number(info, word, value);
    TRY(words_find(info->name, word, words, count, &index));
    value->name = xstrdup(words[index]);
    return NULL;
}

static size_t value_length(const char *text, const char *separators)
{
    size_t length = 0;
    while (text[length] && !strchr(separators, text[length]))
        length += text[length] == '\\' && text[length + 1] ? 2 : 1;
    return length;
}

static struct error *parse_pattern(const struct key_info *info, const char *text,
                                   struct filter_value *value)
{
    if (!cell_type_is_text(info->column.type))
        return error_hint(error_usage("~ matches names, and %s is a number", info->name),
                          "use =, which also takes ranges");
    if (!*text)
        return error_hint(error_usage("a pattern for %s is missing", info->name),
                          "write it like 'function~lookup_*'");
    *value = (struct filter_value){xstrdup(text), .is_pattern = true};
    return NULL;
}

static struct error *parse_values(const char *text, bool are_patterns, struct filter_term *term)
{
    const struct key_info *info = &key_infos[term->key];
    // Ids may come from pidof or pgrep.
    bool are_ids = info->column.type == CELL_ID;
    for (;; text++) {
        text += are_ids ? strspn(text, SPACES) : 0;
        AUTO_FREE char *one = xstrndup(text, value_length(text, are_ids ? "," SPACES : ","));
        const char *meant = info->synonym && !are_patterns ? info->synonym(one) : NULL;
        if (meant) {
            TRY(parse_values(meant, false, term));
        } else {
            struct filter_value value = {0};
            TRY((are_patterns ? parse_pattern : parse_value)(info, one, &value));
            VECTOR_PUSH(&term->values, value);
        }
        text += strlen(one);
        if (!text[are_ids ? strspn(text, SPACES) : 0])
            return NULL;
    }
}

struct error *filter_add_where(struct filter *filter, const char *text)
{
    const char *equals = strpbrk(text, "=~");
    if (!equals)
        return error_hint(
            error_usage("'%s' is not a condition", text),
            "write it like page-size=4K, op=load,store, comm!=unknown or 'function~lookup_*'");
    struct filter_term term = {.negated = equals > text && equals[-1] == '!'};
    AUTO_FREE char *name = trimmed(text, (size_t)(equals - text) - term.negated);
    TRY(key_parse(name, &term.key));
    // As in PromQL. Without a wildcard, the tilde belongs to the name.
    equals += *equals == '=' && equals[1] == '~' && strpbrk(equals, "*?[");
    bool are_patterns = *equals == '~';
    // Only a name can start with a second equals sign.
    equals += equals[1] == '=' && key_infos[term.key].column.type != CELL_NAME;
    struct error *error = parse_values(equals + 1, are_patterns, &term);
    if (error) {
        term_deinit(&term);
        return error;
    }
    VECTOR_PUSH(&filter->terms, term);
    describe(filter, "", text);
    return NULL;
}

struct error *filter_add_range(struct filter *filter, const char *text)
{
    struct filter_value value = {0};
    TRY(parse_addresses(text, &value));
    add_single(filter, KEY_ADDRESS, value);
    describe(filter, "addresses ", text);
    return NULL;
}

struct error *filter_add_time(struct filter *filter, const char *text)
{
    struct filter_value value = {0};
    TRY(parse_times(text, &value));
    add_single(filter, KEY_TIME, value);
    describe(filter, "time ", text);
    return NULL;
}

void filter_select_unaddressed(struct filter *filter)
{
    if (!filter->unaddressed)
        describe(filter, "", "having no address");
    filter->unaddressed = true;
}

void filter_add_cell(struct filter *filter, enum key key, const struct cell *cell)
{
    const struct key_info *info = &key_infos[key];
    struct filter_value value = {0};
    if (cell->known && cell_type_is_text(info->column.type))
        value.name = xstrdup(cell->text);
    else if (cell->known)
        value = range(cell->number, cell->number);
    add_single(filter, key, value);
}

bool filter_has_trait(const struct filter *filter, enum key_trait trait)
{
    for (size_t i = 0; filter && i < filter->terms.count; i++)
        if (key_infos[filter->terms.items[i].key].traits & trait)
            return true;
    return false;
}

column_set filter_columns(const struct filter *filter)
{
    column_set columns = SAMPLE_BIT(SAMPLE_CAUSE) | SAMPLE_BIT(SAMPLE_MAPPING);
    for (size_t i = 0; filter && i < filter->terms.count; i++)
        columns |= key_infos[filter->terms.items[i].key].needs;
    if (filter && filter->pins.count)
        columns |=
            SAMPLE_BIT(SAMPLE_THREAD) | SAMPLE_BIT(SAMPLE_ADDRESS) | SAMPLE_BIT(SAMPLE_PAGE_SHIFT);
    return columns;
}
