#include "cli/command.h"
#include "cli/ui.h"
#include "pagesnoop/base/alloc.h"
#include "pagesnoop/base/buffer.h"
#include "pagesnoop/base/vector.h"
#include "pagesnoop/base/words.h"

#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <string.h>

const char *argp_program_version = "pagesnoop " PAGESNOOP_VERSION;

static error_t stop_at_command(int key, char *argument, struct argp_state *state)
{
    (void)argument;
    if (key == ARGP_KEY_NO_ARGS) {
        argp_state_help(state, stderr, ARGP_HELP_STD_HELP & ~ARGP_HELP_EXIT_OK);
        exit(STATUS_USAGE);
    }
    if (key != ARGP_KEY_ARG)
        return ARGP_ERR_UNKNOWN;
    *(int *)state->input = state->next - 1;
    state->next = state->argc;
    return 0;
}

static char *describe_program(void)
{
    struct buffer text = {0};
    buffer_printf(&text, "Sample a program's memory accesses, and report them by data address and "
                         "page size.\n");
    const struct command_group *group = command_groups;
    for (const struct command *const *command = commands; *command; command++) {
        if (*command == group->first)
            buffer_printf(&text, "\n%s:\n", group++->title);
        if ((*command)->summary)
            buffer_printf(&text, "  %-9s%s\n", (*command)->name, (*command)->summary);
    }
    buffer_printf(&text, "\nOptions:\vTo begin:\n  pagesnoop record -p PID --duration 10s\n  "
                         "pagesnoop report\n\nSee 'pagesnoop COMMAND --help' and pagesnoop(1).");
    return buffer_text(&text);
}

// Returns the index of the command's name.
static int parse_leading_options(int argc, char **argv)
{
    static char *description; // stays reachable when argp exits
    description = describe_program();
    const struct argp_child children[] = {{.argp = &common_argp}, {0}};
    const struct argp argp = {.parser = stop_at_command,
                              .args_doc = "COMMAND [ARGUMENT...]",
                              .doc = description,
                              .children = children};
    int index = 0;
    argp_parse(&argp, argc, argv, ARGP_IN_ORDER, NULL, &index);
    free(TAKE(description));
    return index;
}

static int run_command(int argc, char **argv)
{
    VECTOR(const char *) names = {0};
    size_t index = 0;
    for (const struct command *const *command = commands; *command; command++) {
        if (!strcmp((*command)->name, argv[0]))
            index = names.count + 1;
        VECTOR_PUSH(&names, (*command)->summary ? (*command)->name : NULL);
    }
    struct error *error =
        index-- ? NULL : words_find("command", argv[0], names.items, names.count, &index);
    VECTOR_FREE(&names);
    return error ? ui_status(error) : commands[index]->run(commands[index], argc, argv);
}

// `pagesnoop help record` is `pagesnoop record --help`.
static int run_help(char *program, char *command)
{
    char option[] = "--help";
    if (command)
        return run_command(2, (char *[]){command, option, NULL});
    parse_leading_options(2, (char *[]){program, option, NULL});
    return STATUS_OK;
}

static void out_of_memory(void)
{
    (void)fputs("pagesnoop: error: out of memory\n", stderr);
    _exit(STATUS_FAILURE);
}

// Otherwise a recording could open as descriptor 2 and have messages written into it.
static void occupy_closed_streams(void)
{
    int fd = -1;
    do
        fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
    while (fd >= 0 && fd <= STDERR_FILENO);
    close_fd(&fd);
}

int main(int argc, char **argv)
{
    occupy_closed_streams();
    // Only the character set follows the locale: numbers always have a decimal point.
    (void)setlocale(LC_CTYPE, "");
    alloc_set_failure_handler(out_of_memory);
    alloc_allow_trimming();
    argp_err_exit_status = STATUS_USAGE;

    int first = parse_leading_options(argc, argv);
    int status = strcmp(argv[first], "help") != 0 ? run_command(argc - first, argv + first)
                                                  : run_help(argv[0], argv[first + 1]);
    if (fflush(stdout) && status == STATUS_OK && errno != EPIPE)
        return ui_status(error_errno(errno, "cannot write standard output"));
    return status;
}
