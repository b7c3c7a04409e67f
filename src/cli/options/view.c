#include "cli/options/view.h"

#include "cli/command.h"
#include "cli/input.h"
#include "cli/options/key_help.h"
#include "cli/ui.h"
#include "pagesnoop/base/buffer.h"
#include "pagesnoop/base/units.h"
#include "pagesnoop/base/words.h"

enum {
    OPTION_BY = KEYS_VIEW,
    OPTION_BY_PAGE_SIZE,
    OPTION_SORT,
    OPTION_LIMIT,
    OPTION_STALLS,
    OPTION_WHERE = KEYS_FILTER,
    OPTION_RANGE,
    OPTION_TIME,
    OPTION_UNADDRESSED,
};

static const struct argp_option view_options[] = {
    {"by", OPTION_BY, "KEY,...", 0, "Group samples by these keys, listed below", 0},
    {"by-page-size", OPTION_BY_PAGE_SIZE, NULL, 0, "The same as --by page-size,page-kind", 0},
    {"sort", OPTION_SORT, "COLUMN", 0,
     "Sort by this column; add :asc or :desc to choose the direction", 0},
    {"limit", OPTION_LIMIT, "N", 0, "Show at most N rows; 0 shows all", 0},
    {"stalls", OPTION_STALLS, NULL, 0, "Rank the time spent in page faults, not the samples", 0},
    {0},
};

static error_t parse_view(int key, char *argument, struct argp_state *state)
{
    struct view_spec *spec = state->input;
    uint64_t limit = 0;
    switch (key) {
    case OPTION_BY:
        option_check("--by", key_list_parse(argument, &spec->keys));
        return 0;
    case OPTION_BY_PAGE_SIZE:
        key_list_add(&spec->keys, KEY_PAGE_SIZE);
        key_list_add(&spec->keys, KEY_PAGE_KIND);
        return 0;
    case OPTION_STALLS:
        spec->of_stalls = true;
        return 0;
    case OPTION_SORT:
        spec->sort = argument;
        return 0;
    case OPTION_LIMIT:
        if (!words_match(argument, "all"))
            option_check("--limit", parse_count(argument, &limit));
        spec->limit = limit ? limit : SIZE_MAX;
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

// argp frees the result unless it is `text`.
static char *list_keys(int key, const char *text, void *input)
{
    (void)input;
    return key == ARGP_KEY_HELP_EXTRA ? key_help() : (char *)text;
}

const struct argp view_argp = {.options = view_options, .parser = parse_view};

// Not an error, since C++ has operator*.
static void warn_of_wildcards(const struct filter *filter)
{
    const struct filter_term *term = &filter->terms.items[filter->terms.count - 1];
    VECTOR_FOR_EACH(value, &term->values)
        if (value->name && !value->is_pattern && strpbrk(value->name, "*?") &&
            !strstr(value->name, "operator"))
            ui_warn("= compares whole names; to match a pattern, write --where '%s%s~%s'",
                    key_infos[term->key].name, term->negated ? "!" : "", value->name);
}

static error_t parse_filter(int key, char *argument, struct argp_state *state)
{
    switch (key) {
    case OPTION_WHERE:
        option_check("--where", filter_add_where(state->input, argument));
        warn_of_wildcards(state->input);
        return 0;
    case OPTION_RANGE:
        option_check("--range", filter_add_range(state->input, argument));
        return 0;
    case OPTION_UNADDRESSED:
        filter_select_unaddressed(state->input);
        return 0;
    case OPTION_TIME:
        option_check("--time", filter_add_time(state->input, argument));
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

// --where comes last, so that the end of this table serves on its own.
static const struct argp_option filter_options[] = {
    {"range", OPTION_RANGE, "START-END", 0, "Keep data addresses from START to before END, in hex",
     0},
    {"time", OPTION_TIME, "FROM-TO", 0, "Keep this part of the recording: 2-5, 10s- or -500ms", 0},
    {"unaddressed", OPTION_UNADDRESSED, NULL, 0, "Select the samples without an address instead",
     0},
    {"where", OPTION_WHERE, "KEY=VALUE,...", 0,
     "Keep samples with one of these values, or with != none of them; 'unknown' is a value; "
     "KEY~GLOB and KEY!~GLOB match names by a pattern; repeatable",
     0},
    {0},
};

const struct argp filter_argp = {
    .options = filter_options, .parser = parse_filter, .help_filter = list_keys};
const struct argp where_argp = {.options = &filter_options[ARRAY_SIZE(filter_options) - 2],
                                .parser = parse_filter,
                                .help_filter = list_keys};

unsigned view_input_flags(const struct view_spec *spec)
{
    bool lines = key_list_has_trait(&spec->keys, KEY_NEEDS_LINES | KEY_PREFERS_LINES) ||
                 filter_has_trait(spec->filter, KEY_NEEDS_LINES | KEY_PREFERS_LINES);
    bool by_mapping_name = filter_has_trait(spec->filter, KEY_IS_RENAMED) ||
                           key_list_has(&spec->keys, KEY_OWNER) ||
                           (spec->by_name && key_list_has_trait(&spec->keys, KEY_IS_RENAMED));
    bool types = key_list_has_trait(&spec->keys, KEY_NEEDS_TYPES) ||
                 filter_has_trait(spec->filter, KEY_NEEDS_TYPES);
    return (lines ? INPUT_LINES : 0) | (types ? INPUT_TYPES : 0) |
           (spec->of_stalls ? INPUT_STALLS : 0) | (by_mapping_name ? INPUT_MAPPING_NAMES : 0) |
           (view_columns(spec) & SYMBOL_COLUMNS ? 0 : INPUT_LATE_SYMBOLS);
}
