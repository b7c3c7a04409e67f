// `pagesnoop __complete WORD...` serves the scripts in completions/. It gets the words after the
// program's name, up to the one under the cursor, and prints the candidates for that last one.
// They come from the commands' argp tables: an argument's name, such as PID or KEY, decides what is
// offered for it, and for FORMAT, SOURCE, OP and WHEN that is the "a, b or c" in the help line.
#include "cli/candidates.h"
#include "pagesnoop/base/vector.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>

typedef VECTOR(const struct argp_option *) option_vector;

// What the words before the cursor have settled.
struct position {
    const struct command *command; // NULL before its name
    option_vector options;
    const struct argp_option *awaiting_value;
    bool after_dashes, after_operand;
};

// argp adds these by itself.
static const struct argp_option builtin_options[] = {
    {"help", '?', NULL, 0, "Give the help list", 0},
    {"usage", 0, NULL, 0, "Give a short usage message", 0},
    {"version", 'V', NULL, 0, "Print the program's version", 0},
    {0},
};

static void collect_options(option_vector *options, const struct argp *argp)
{
    for (const struct argp_option *option = argp->options;
         option && (option->name || option->key || option->doc); option++)
        if ((option->name || option->key) && !(option->flags & (OPTION_HIDDEN | OPTION_DOC)))
            VECTOR_PUSH(options, option);
    for (const struct argp_child *child = argp->children; child && child->argp; child++)
        collect_options(options, child->argp);
}

// `word` is --NAME, --NAME=VALUE, or letters that end with the option's.
static const struct argp_option *find_option(const struct position *position, const char *word)
{
    size_t length = strcspn(word, "=");
    VECTOR_FOR_EACH(item, &position->options) {
        const char *name = (*item)->name;
        if (word[1] == '-'
                ? name && strlen(name) == length - 2 && !strncmp(name, word + 2, length - 2)
                : (*item)->key == word[strlen(word) - 1])
            return *item;
    }
    return NULL;
}

static void take_command(struct position *position, const char *name)
{
    for (const struct command *const *command = commands; *command; command++) {
        if ((*command)->summary && !strcmp((*command)->name, name)) {
            position->command = *command;
            collect_options(&position->options, (*command)->argp);
        }
    }
}

// Whether the word is the value of the option before it.
static bool is_value(const struct position *position, const char *word)
{
    const struct argp_option *option = position->awaiting_value;
    return option && !(option->flags & OPTION_ARG_OPTIONAL && *word == '-');
}

static bool runs_program(const struct command *command)
{
    return command && command->argp->args_doc && strstr(command->argp->args_doc, "COMMAND");
}

static bool takes_options(const struct position *position)
{
    return !position->after_dashes && !(position->after_operand && runs_program(position->command));
}

static void take_word(struct position *position, const char *word)
{
    bool was_value = is_value(position, word);
    position->awaiting_value = NULL;
    if (was_value)
        return;
    if (*word != '-' || !takes_options(position)) {
        if (position->command)
            position->after_operand = true;
        else
            take_command(position, word);
    } else if (!strcmp(word, "--")) {
        position->after_dashes = true;
    } else if (!strchr(word, '=')) {
        const struct argp_option *option = find_option(position, word);
        position->awaiting_value = option && option->arg ? option : NULL;
    }
}

static void offer_options(const struct position *position, struct partial_word word)
{
    VECTOR_FOR_EACH(item, &position->options) {
        const struct argp_option *option = *item;
        if (option->name)
            candidate_offer(word, "--", option->name, option->doc);
        if (*word.text && option->key > 0 && option->key <= CHAR_MAX && isalpha(option->key))
            candidate_offer(word, "-", (char[]){(char)option->key, 0}, option->doc);
    }
}

static void offer_commands(struct partial_word word)
{
    for (const struct command *const *command = commands; *command; command++)
        if ((*command)->summary)
            candidate_offer(word, (*command)->name, "", (*command)->summary);
}

// Where no operand is likely, the options are the more useful answer.
static void offer_operands(const struct position *position, struct partial_word word)
{
    const struct command *command = position->command;
    bool awaits_program = runs_program(command) && !position->after_operand;
    if (!command)
        offer_commands(word);
    else if (awaits_program && (*word.text || position->after_dashes))
        candidates_offer_programs();
    else if (!awaits_program && command->argp->args_doc)
        candidates_offer_files();
    else
        offer_options(position, word);
}

static void offer(const struct position *position, const char *text)
{
    const struct command *command = position->command;
    struct partial_word word = {.text = text};
    const char *equals = strchr(text, '=');
    if (is_value(position, text)) {
        candidates_offer_values(command, position->awaiting_value, word);
    } else if (*text == '-' && equals && takes_options(position)) {
        const struct argp_option *option = find_option(position, text);
        word.fixed = (size_t)(equals + 1 - text);
        if (option && option->arg)
            candidates_offer_values(command, option, word);
    } else if (*text == '-' && takes_options(position)) {
        offer_options(position, word);
    } else {
        offer_operands(position, word);
    }
}

static int run_complete(const struct command *command, int argc, char **argv)
{
    (void)command;
    struct position position = {0};
    collect_options(&position.options, &common_argp);
    collect_options(&position.options, &(struct argp){.options = builtin_options});
    for (int i = 1; i < argc - 1; i++)
        take_word(&position, argv[i]);
    offer(&position, argc > 1 ? argv[argc - 1] : "");
    VECTOR_FREE(&position.options);
    return STATUS_OK;
}

const struct command command_complete = {
    .name = "__complete", .argp = &common_argp, .run = run_complete};
