#include "pagesnoop/trial/variants.h"

#include "pagesnoop/advice/fix.h"
#include "pagesnoop/advice/reasons.h"

#include <ctype.h>

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

enum {
    LEAST_PART = 20 // of a server's memory, for a runtime to be worth a variant
};

// As a shell does, but nothing is expanded. False if a quote is left open.
static bool split_words(const char *text, word_list *words)
{
    char quote = 0;
    while (*(text += strspn(text, " \t\r\n"))) {
        struct buffer word = {0};
        for (; *text && (quote || !isspace((unsigned char)*text)); text++) {
            bool escapes =
                *text == '\\' && text[1] && quote != '\'' && (!quote || strchr("\"\\$`", text[1]));
            if (quote ? *text == quote : *text == '\'' || *text == '"')
                quote = (char)(quote ? 0 : *text);
            else
                buffer_append(&word, text += escapes, 1);
        }
        VECTOR_PUSH(words, buffer_text(&word));
    }
    return !quote;
}

// With a separator, the value joins one that the environment holds already.
static void assign(struct launch_variant *variant, const char *variable, const char *value,
                   const char *separator)
{
    const char *earlier = separator ? getenv(variable) : NULL;
    bool joins = earlier && *earlier;
    AUTO_FREE char *word = shell_word(value);
    AUTO_FREE char *before = variant->shown;
    AUTO_FREE char *kept = joins ? xasprintf("\"$%s%s\"", variable, separator) : xstrdup("");
    variant->shown = xasprintf("%s%s=%s%s ", before ?: "", variable, kept, word);
    VECTOR_PUSH(&variant->environment, xasprintf("%s=%s%s%s", variable, joins ? earlier : "",
                                                 joins ? separator : "", value));
}

static bool is_taken(const char *name, const launch_variants *variants)
{
    VECTOR_FOR_EACH(variant, variants)
        if (!strcmp(variant->name, name))
            return true;
    for (size_t i = 0; i < RUNTIME_COUNT; i++)
        if (!strcmp(runtimes[i]->name, name))
            return true;
    return word_list_has("as-is promoted thp-off", name) || strstr(name, "-control");
}

struct error *launch_variants_parse(const char *text, launch_variants *variants)
{
    size_t length = strspn(text, NAME_LETTERS "-.");
    if (!length || *text == '-' || text[length] != ':' ||
        !text[length + 1 + strspn(text + length + 1, " \t\r\n")])
        return error_hint(error_usage("'%s' is not NAME:WORDS", text),
                          "write it like 'large:MALLOC_ARENA_MAX=2 --cache 2G'");
    AUTO_FREE char *name = xstrndup(text, length);
    if (is_taken(name, variants))
        return error_hint(error_usage("the name '%s' is taken", name), "choose another");
    VECTOR_PUSH(variants, (struct launch_variant){.name = TAKE(name), .is_always_timed = true});
    struct launch_variant *variant = &variants->items[variants->count - 1];
    word_list words = {0};
    bool is_whole = split_words(text + length + 1, &words);
    VECTOR_FOR_EACH(word, &words) {
        char *end = *word + strspn(*word, NAME_LETTERS);
        if (variant->arguments.count || end == *word || *end != '=' || isdigit((uint8_t) * *word)) {
            VECTOR_PUSH(&variant->arguments, TAKE(*word));
        } else {
            *end = '\0';
            assign(variant, *word, end + 1, NULL);
        }
    }
    VECTOR_FREE_ALL(&words);
    return is_whole ? NULL : error_usage("a quote is left open in '%s'", text);
}

struct finding {
    const struct runtime_setting *setting;
    const struct process_snapshot *process;
    uint64_t pool_pages;
};

// A mark alone may be of a copy that lies idle, so then the runtime must manage some memory. A
// brief command's may have come and gone unseen, but a server's is there to see.
static struct finding find_in(const struct snapshot_index *snapshots, const struct runtime *runtime,
                              const struct process_snapshots *process, bool is_server)
{
    struct finding found = {.process = process->snapshot};
    uint64_t managed = 0;
    VECTOR_FOR_EACH(range, &process->mappings) {
        struct subject subject = {snapshots, .process = process->snapshot,
                                  .mapping = range->mapping};
        if (subject_runtime(&subject) != runtime)
            continue;
        managed += range->mapping->resident;
        uint64_t pages = subject_hugetlb_need(&subject);
        if (!found.setting || pages > found.pool_pages)
            found = (struct finding){subject_setting(&subject), process->snapshot, pages};
    }
    struct owner_evidence evidence = snapshot_evidence(process->snapshot, NULL);
    if (is_server && managed < process->snapshot->resident / LEAST_PART)
        found.setting = NULL;
    else if (!is_server && !found.setting && runtime_is_named(runtime, &evidence))
        found.setting = runtime_setting_for(runtime, &evidence);
    return found;
}

// Of several processes, the largest has the say. Where all were too brief to be looked at, it is
// most likely glibc.
static struct finding find_setting(const struct snapshot_index *snapshots,
                                   const struct runtime *runtime, const char *own_program,
                                   bool is_server)
{
    static const struct process_snapshot brief = {.executable = "", .runtimes = "libc.so.6"};
    struct finding best = {.process = &brief};
    uint64_t largest = 0;
    MAP_FOR_EACH(entry, &snapshots->processes) {
        const struct process_snapshots *process = entry->value.pointer;
        if (!strcmp(process->snapshot->executable, own_program))
            continue;
        largest = max_u64(largest, process->snapshot->resident);
        struct finding found = find_in(snapshots, runtime, process, is_server);
        if (found.setting && found.process->resident >= best.process->resident)
            best = found;
    }
    struct owner_evidence evidence = snapshot_evidence(&brief, NULL);
    if (!largest && runtime == &runtime_glibc)
        best.setting = runtime_setting_for(runtime, &evidence);
    if (is_server && best.process->resident < largest / LEAST_PART)
        best.setting = NULL;
    return best;
}

// `omitted` is an item to leave out, or NULL.
static void assign_setting(struct launch_variant *variant, struct finding found,
                           const char *omitted)
{
    for (size_t i = 0; i < MOST_ASSIGNMENTS && found.setting->environment[i].variable; i++) {
        const struct assignment *assignment = &found.setting->environment[i];
        AUTO_FREE char *variable = assignment_variable(assignment, found.process->runtimes);
        const char *value = assignment->value;
        if (omitted && starts_with(value, omitted))
            value += strlen(omitted) + strspn(value + strlen(omitted), assignment->separator);
        if (*value)
            assign(variant, variable, value, assignment->separator);
    }
}

void launch_variants_find(const struct snapshot_index *snapshots, const char *own_program,
                          bool is_server, launch_variants *variants)
{
    for (size_t i = RUNTIME_COUNT; i--;) {
        struct finding found = find_setting(snapshots, runtimes[i], own_program, is_server);
        const struct runtime_setting *setting = found.setting;
        if (!setting || setting->none)
            continue;
        struct launch_variant variant = {xstrdup(runtimes[i]->name), .pool_pages = found.pool_pages,
                                         .caution = runtimes[i]->caution};
        assign_setting(&variant, found, NULL);
        split_words(setting->command_line ?: "", &variant.arguments);
        if (setting->place && !(setting->command_line && is_server))
            variant.obstacle = "its setting needs a --variant of your own";
        else if (setting->hugetlbfs && access(setting->hugetlbfs, W_OK))
            variant.obstacle = "its hugetlbfs is not mounted";
        VECTOR_PUSH(variants, variant);
        if (!setting->request)
            continue;
        struct launch_variant control = {xasprintf("%s-control", runtimes[i]->name),
                                         .is_control = true, .is_always_timed = true};
        assign_setting(&control, found, setting->request);
        VECTOR_PUSH(variants, control);
    }
}

void launch_variants_deinit(launch_variants *variants)
{
    VECTOR_FOR_EACH(variant, variants) {
        free(variant->name);
        free(variant->shown);
        VECTOR_FREE_ALL(&variant->environment);
        VECTOR_FREE_ALL(&variant->arguments);
    }
    VECTOR_FREE(variants);
}

static void append_word(struct buffer *line, const char *word)
{
    AUTO_FREE char *quoted = shell_word(word);
    buffer_printf(line, "%s ", quoted);
}

char *launch_variant_line(const struct launch_variant *variant, char *const *command)
{
    if (variant->disables_thp)
        return xstrdup("Remove the setting that gives it huge pages, or have whatever starts it "
                       "call prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0).");
    struct buffer line = {0};
    buffer_printf(&line, "%s%s", variant->shown ?: "",
                  variant->is_promoted ? "pagesnoop promote --watch -- " : "");
    for (; *command; command++)
        append_word(&line, *command);
    VECTOR_FOR_EACH(word, &variant->arguments)
        append_word(&line, *word);
    line.size--;
    return buffer_text(&line);
}
