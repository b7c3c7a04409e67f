#include "cli/options/code.h"

#include "cli/command.h"
#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/model/code_view.h"

enum {
    OPTION_CODE = KEYS_VIEW + 0x80
};

static bool is_set;

static error_t parse_code(int key, char *argument, struct argp_state *state)
{
    (void)argument, (void)state;
    is_set |= key == OPTION_CODE;
    return key == OPTION_CODE ? 0 : ARGP_ERR_UNKNOWN;
}

static const struct argp_option code_options[] = {
    {"code", OPTION_CODE, NULL, 0, "Look at the pages of the code, not of its data", 0},
    {0},
};

const struct argp code_argp = {.options = code_options, .parser = parse_code};

bool code_option_is_set(void)
{
    return is_set;
}

struct sink *code_option_apply(struct sink *sink, struct sink **view)
{
    return is_set ? *view = code_view_create(sink) : sink;
}

void code_option_end(struct sink **view)
{
    code_view_destroy(TAKE(*view));
}
