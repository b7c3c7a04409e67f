#include "cli/command.h"

#include "cli/ui.h"
#include "pagesnoop/base/words.h"

#include <string.h>

enum {
    KEY_COLOR = KEYS_COMMON
};

static const struct argp_option common_options[] = {
    {"quiet", 'q', NULL, 0, "Print only results, warnings and errors", -1},
    {"verbose", 'v', NULL, 0, "Also say how the work is done", -1},
    {"color", KEY_COLOR, "WHEN", 0, "Use colour: auto, always or never", -1},
    {0},
};

static error_t parse_common(int key, char *argument, struct argp_state *state)
{
    static const char *const choices[] = {
        [COLOR_AUTO] = "auto", [COLOR_ALWAYS] = "always", [COLOR_NEVER] = "never"};
    (void)state;
    size_t choice = 0;
    switch (key) {
    case 'q':
        ui_set_verbosity(VERBOSITY_QUIET);
        return 0;
    case 'v':
        ui_set_verbosity(VERBOSITY_VERBOSE);
        return 0;
    case KEY_COLOR:
        option_check("--color",
                     words_find("choice", argument, choices, ARRAY_SIZE(choices), &choice));
        ui_set_color((enum color_choice)choice);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

const struct argp common_argp = {.options = common_options, .parser = parse_common};

void command_parse(const struct command *command, int argc, char **argv, void *options)
{
    // argp takes the name for its messages from argv[0].
    static char name[64];
    (void)snprintf(name, sizeof(name), "pagesnoop %s", command->name);
    argv[0] = name;
    // A root with no parser hands its input to its first child.
    const struct argp_child children[] = {
        {.argp = command->argp}, {.argp = &common_argp, .group = -1}, {0}};
    const struct argp root = {.children = children};
    if (argp_parse(&root, argc, argv, ARGP_IN_ORDER, NULL, options))
        exit(STATUS_USAGE);
}

void option_check(const char *option, struct error *error)
{
    if (!error)
        return;
    ui_status(option ? error_context(error, "%s", option) : error);
    exit(STATUS_USAGE);
}
