#include "cli/options/code.h"

#include "cli/command.h"

enum {
    OPTION_CODE = KEYS_VIEW + 0x80
};

static error_t parse_code(int key, char *argument, struct argp_state *state)
{
    (void)argument;
    if (key != OPTION_CODE)
        return ARGP_ERR_UNKNOWN;
    *(bool *)state->input = true;
    return 0;
}

static const struct argp_option code_options[] = {
    {"code", OPTION_CODE, NULL, 0, "Look at the pages of the code, not of its data", 0},
    {0},
};

const struct argp code_argp = {.options = code_options, .parser = parse_code};

void check_code_or_stalls(bool of_code, bool of_stalls)
{
    if (of_code && of_stalls)
        option_check(NULL, error_hint(error_usage("--code does not go with --stalls"),
                                      "faults on code show under --stalls --by mapping"));
}
