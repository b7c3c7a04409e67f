#include "cli/options/budget.h"

#include "cli/command.h"
#include "pagesnoop/base/units.h"
#include "pagesnoop/host/machine.h"

enum {
    OPTION_BUDGET = KEYS_COMMAND + 0x80,
    OPTION_LIMIT,
    OPTION_MAX_EXTRA
};

static struct error *parse_budget(const char *text, uint64_t *budget)
{
    TRY(parse_size(text, budget));
    if (*budget >= MIB)
        return NULL;
    return error_hint(error_usage("'%s' is less than any huge page", text),
                      "give a size with its unit, such as 128M");
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct budget_options *options = state->input;
    if (key == OPTION_LIMIT) {
        option_check("--limit", parse_count(text, &options->limit));
    } else if (key == OPTION_BUDGET) {
        option_check("--budget", parse_budget(text, &options->budget));
    } else {
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static const struct argp_option budget_option_list[] = {
    {"budget", OPTION_BUDGET, "SIZE", 0, "The most that the ranges may add up to, such as 128M", 0},
    {"limit", OPTION_LIMIT, "N", 0, "Print the first N rows", 0},
    {0},
};

const struct argp budget_argp = {.options = budget_option_list, .parser = parse_option};

static struct error *parse_max_extra(const char *text, struct optional *max_extra)
{
    TRY(parse_size(text, &max_extra->value));
    max_extra->known = true;
    if (!max_extra->value || max_extra->value >= machine_base_page_size())
        return NULL;
    return error_hint(error_usage("'%s' is less than a page", text),
                      "give a size with its unit, such as 64M, or 0");
}

static error_t parse_limit(int key, char *text, struct argp_state *state)
{
    struct change_limits *limits = state->input;
    if (key == OPTION_BUDGET)
        option_check("--budget", parse_budget(text, &limits->budget));
    else if (key == OPTION_MAX_EXTRA)
        option_check("--max-extra", parse_max_extra(text, &limits->max_extra));
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

static const struct argp_option limit_options[] = {
    {"budget", OPTION_BUDGET, "SIZE", 0,
     "Change at most this much memory, not all that advise names", 0},
    {"max-extra", OPTION_MAX_EXTRA, "SIZE", 0,
     "The most that the target's memory may grow (a tenth)", 0},
    {0},
};

const struct argp change_limits_argp = {.options = limit_options, .parser = parse_limit};

struct error *check_collapse_options(const char *command, const struct capture_options *capture,
                                     uint64_t budget)
{
    const struct source *source = capture->sampling.source;
    if (!capture->target.pids.count && !capture->target.cgroups.count && !capture->target.command)
        return error_hint(error_usage("%s needs a process", command), "try: pagesnoop %s -p PID",
                          command);
    if (budget && budget < machine_pmd_size())
        return error_usage("--budget is less than one huge page, %s",
                           format_size(machine_pmd_size()).text);
    if (source && source->meaning == MEANING_FAULT)
        return error_usage("%s cannot use --source faults: first touches say nothing of heat",
                           command);
    return NULL;
}
