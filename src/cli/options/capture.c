#include "cli/options/capture.h"

#include "cli/command.h"
#include "pagesnoop/advice/fix.h"
#include "pagesnoop/base/units.h"
#include "pagesnoop/base/words.h"
#include "pagesnoop/host/machine.h"

#include <limits.h>
#include <string.h>

enum {
    KEY_NO_CHILDREN = KEYS_TARGET,
    KEY_NO_RECURSIVE,
    KEY_BARE_CGROUP,
    KEY_DURATION,
    KEY_KERNEL = KEYS_SAMPLING,
    KEY_OP,
    KEY_MIN_LATENCY,
    KEY_TLB_MISSES,
    KEY_NO_PROBES,
    KEY_ORIGINS,
};

static const char id_separators[] = ", \t\r\n";

static bool looks_like_ids(const char *text)
{
    return *text && !text[strspn(text, "0123456789, \t\r\n")];
}

static struct error *add_ids(pid_vector *ids, const char *text)
{
    if (!text[strspn(text, id_separators)])
        return error_hint(error_usage("no id was given"),
                          "if it came from pidof or pgrep, the program is not running");
    if (!looks_like_ids(text))
        return error_hint(error_usage("'%s' is not a list of ids", text),
                          "give numbers, such as 4121 or 4121,4122; pidof finds them by name");
    for (const char *rest = text; *(rest += strspn(rest, id_separators));) {
        char *end = NULL;
        unsigned long id = strtoul(rest, &end, 10);
        if (!id || id > INT_MAX)
            return error_hint(error_usage("%.*s is not a possible id", (int)(end - rest), rest),
                              "look it up with pgrep or ps");
        rest = end;
        bool repeated = false;
        VECTOR_FOR_EACH(known, ids)
            repeated |= *known == (pid_t)id;
        if (!repeated)
            VECTOR_PUSH(ids, (pid_t)id);
    }
    return NULL;
}

struct error *target_add_pids(struct target *target, const char *text)
{
    return add_ids(&target->pids, text);
}

struct error *target_check_command(const char *word)
{
    if (!looks_like_ids(word))
        return NULL;
    return error_hint(error_usage("'%s' looks like a process id, not a command", word),
                      "name a process with -p %s; a command of that name goes after --", word);
}

bool target_is_set(const struct target *target)
{
    return target->pids.count || target->tids.count || target->all_cpus || target->cgroups.count ||
           cpu_list_count(&target->cpus) || target->command;
}

static void append_word(struct buffer *words, const char *lead, const char *word)
{
    AUTO_FREE char *quoted = shell_word(word);
    buffer_printf(words, "%s%s%s", words->size ? " " : "", lead, quoted);
}

char *target_words(const struct target *target)
{
    struct buffer words = {0};
    VECTOR_FOR_EACH(pid, &target->pids)
        buffer_printf(&words, "%s%d", words.size ? "," : "-p ", *pid);
    if (words.size && target->no_children)
        buffer_printf(&words, " --no-children");
    if (!target->no_recursive)
        VECTOR_FOR_EACH(name, &target->cgroups)
            append_word(&words, "--cgroup ", *name);
    return words.size ? buffer_text(&words) : NULL;
}

char *command_words(const struct target *target)
{
    struct buffer words = {0};
    for (size_t i = 0; target->command && target_is_command(target) && target->command[i]; i++)
        append_word(&words, "", target->command[i]);
    return words.size ? buffer_text(&words) : NULL;
}

void target_deinit(struct target *target)
{
    VECTOR_FREE(&target->pids);
    VECTOR_FREE(&target->tids);
    VECTOR_FREE(&target->cgroups);
}

static struct error *add_cpus(struct target *target, const char *text)
{
    struct cpu_list cpus;
    TRY(cpu_list_parse(text, &cpus));
    if (!cpu_list_count(&cpus))
        return error_hint(error_usage("no CPU was given"), "write it like 2 or 0-3,8");
    CPU_LIST_FOR_EACH(cpu, &cpus)
        cpu_list_add(&target->cpus, (unsigned)cpu);
    return NULL;
}

static struct error *check_target(struct target *target)
{
    if (target->cgroups.count) // -a beside a cgroup is perf's habit, and adds nothing
        target->all_cpus = false;
    int kinds =
        !!target->pids.count + !!target->tids.count + (target->all_cpus || target->cgroups.count);
    if (kinds > 1)
        return error_hint(error_usage("-p, -t and a cgroup or -a cannot be combined"),
                          "choose one of them; each of -p, -t and -G takes several");
    if (target->no_recursive && !target->cgroups.count)
        return error_hint(error_usage("--no-recursive needs a named cgroup"),
                          "add -G CGROUP; for -p, the option is --no-children");
    if (target->no_children && !target->pids.count && (kinds || !target->command))
        return error_hint(error_usage("--no-children needs -p or a command"),
                          "for a cgroup, the option is --no-recursive");
    if (!kinds && !target->command && cpu_list_count(&target->cpus))
        target->all_cpus = true;
    return NULL;
}

// An unquoted $(pidof NAME) arrives as several words; anything else starts the command.
static void take_word(struct target *target, const char *word, struct argp_state *state)
{
    bool after_dashes = !strcmp(state->argv[state->next - 2], "--");
    if (!after_dashes && looks_like_ids(word) && (target->pids.count || target->tids.count)) {
        option_check(NULL, add_ids(target->pids.count ? &target->pids : &target->tids, word));
        return;
    }
    if (!after_dashes)
        option_check(NULL, target_check_command(word));
    target->command = &state->argv[state->next - 1];
    state->next = state->argc;
}

static void take_optional_cgroup(struct target *target, const char *name, struct argp_state *state)
{
    if (!name && state->next < state->argc && state->argv[state->next][0] != '-')
        name = state->argv[state->next++];
    if (name)
        VECTOR_PUSH(&target->cgroups, name);
    else
        target->all_cpus = true;
}

static error_t parse_target(int key, char *argument, struct argp_state *state)
{
    struct target *target = &((struct capture_options *)state->input)->target;
    switch (key) {
    case 'p':
        option_check("--pid", add_ids(&target->pids, argument));
        return 0;
    case 't':
        option_check("--tid", add_ids(&target->tids, argument));
        return 0;
    case 'a':
        target->all_cpus = true;
        return 0;
    case 'C':
        option_check("--cpu", add_cpus(target, argument));
        return 0;
    case 'G':
    case KEY_BARE_CGROUP:
        take_optional_cgroup(target, argument, state);
        target->rank_cgroups = true;
        return 0;
    case KEY_NO_CHILDREN:
        target->no_children = true;
        return 0;
    case KEY_NO_RECURSIVE:
        target->no_recursive = true;
        return 0;
    case ARGP_KEY_ARG:
        take_word(target, argument, state);
        return 0;
    case ARGP_KEY_END:
        option_check(NULL, check_target(target));
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

// clang-format off
#define TARGET_OPTIONS(...)                                                                  \
    {"pid", 'p', "PID,...", 0, "These processes and all their descendants", 0},              \
    {"no-children", KEY_NO_CHILDREN, NULL, 0, "Leave out the descendants", 0},               \
    {"tid", 't', "TID,...", 0, "These threads only", 0},                                     \
    {"all-cpus", 'a', NULL, 0, "The whole machine", 0},                                      \
    {"cpu", 'C', "LIST", 0, "Only on these CPUs, such as 0-3,8; alone it implies -a", 0},    \
    {"no-recursive", KEY_NO_RECURSIVE, NULL, 0, "Leave out the cgroups below those named", 0}, \
    __VA_ARGS__, {0}
// clang-format on

#define CGROUP_HELP \
    "A cgroup, by path, systemd unit, container id, pod UID or a pid inside it; repeatable"

static const struct argp_option target_options[] = {
    TARGET_OPTIONS({"cgroup", 'G', "CGROUP", 0, CGROUP_HELP, 0})};

static const struct argp_option top_target_options[] = {
    TARGET_OPTIONS({NULL, 'G', "CGROUP", 0, CGROUP_HELP, 0},
                   {"cgroup", KEY_BARE_CGROUP, "CGROUP", OPTION_ARG_OPTIONAL,
                    "As -G; without a name, rank all cgroups", 0})};

const struct argp target_argp = {.options = target_options, .parser = parse_target};
const struct argp top_target_argp = {.options = top_target_options, .parser = parse_target};

static void take_positive(const char *option, struct error *(*parse)(const char *, uint64_t *),
                          const char *text, uint64_t *value)
{
    option_check(option, parse(text, value));
    if (!*value)
        option_check(option, error_usage("must be more than 0"));
}

// As with perf, a number with a unit is a size.
static struct error *parse_ring_size(const char *text, uint64_t *pages)
{
    if (!strpbrk(text, "bBkKmMgG"))
        return parse_count(text, pages);
    uint64_t bytes = 0;
    TRY(parse_size(text, &bytes));
    *pages = align_up(bytes, machine_base_page_size()) / machine_base_page_size();
    return NULL;
}

static const struct source *find_source(const char *name)
{
    enum {
        MOST_NAMES = 16
    };
    const char *names[MOST_NAMES] = {"auto"};
    size_t count = 1;
    for (; count < MOST_NAMES && sources[count - 1]; count++)
        names[count] = sources[count - 1]->name;
    size_t index = 0;
    option_check("--source", words_find("source", name, names, count, &index));
    return index ? sources[index - 1] : NULL;
}

static error_t parse_sampling(int key, char *argument, struct argp_state *state)
{
    static const char *const op_choices[] = {
        [OPS_LOAD] = "load", [OPS_STORE] = "store", [OPS_BOTH] = "both"};
    struct sampling_options *sampling = &((struct capture_options *)state->input)->sampling;
    size_t choice = 0;
    switch (key) {
    case 's':
        sampling->source = find_source(argument);
        return 0;
    case 'F':
        take_positive("--freq", parse_frequency, argument, &sampling->frequency);
        return 0;
    case 'c':
        take_positive("--period", parse_count, argument, &sampling->period);
        return 0;
    case 'm':
        take_positive("--mmap-pages", parse_ring_size, argument, &sampling->mmap_pages);
        return 0;
    case KEY_KERNEL:
        sampling->kernel = true;
        return 0;
    case KEY_OP:
        option_check(
            "--op", words_find("operation", argument, op_choices, ARRAY_SIZE(op_choices), &choice));
        sampling->ops = (enum op_choice)choice;
        return 0;
    case KEY_MIN_LATENCY:
        take_positive("--min-latency", parse_count, argument, &sampling->min_latency);
        return 0;
    case KEY_NO_PROBES:
        sampling->no_probes = true;
        return 0;
    case 'g':
        sampling->stacks = true;
        return 0;
    case KEY_ORIGINS:
        sampling->origins = true;
        return 0;
    case KEY_TLB_MISSES:
        sampling->tlb_misses = true;
        return 0;
    case ARGP_KEY_END:
        if (sampling->frequency && sampling->period)
            option_check(NULL, error_hint(error_usage("--freq and --period both set the rate"),
                                          "give only one of them"));
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp_option sampling_options[] = {
    {"source", 's', "SOURCE", 0, "auto (the default), ibs, pebs, timer or faults", 0},
    {"freq", 'F', "HZ", 0, "Samples a second for each busy CPU; for timer, without bursts", 0},
    {"period", 'c', "N", 0, "One sample for every N events; for timer, N nanoseconds", 0},
    {"mmap-pages", 'm', "N", 0, "Data pages in each CPU's ring, or a size such as 8M", 0},
    {"call-graph", 'g', NULL, 0, "Record each sample's stack", 0},
    {"origins", KEY_ORIGINS, NULL, 0, "Record which code first touched each page", 0},
    {"kernel", KEY_KERNEL, NULL, 0, "Sample kernel mode too", 0},
    {"op", KEY_OP, "OP", 0, "load, store or both", 0},
    {"min-latency", KEY_MIN_LATENCY, "CYCLES", 0, "Only loads slower than this", 0},
    {"tlb-misses", KEY_TLB_MISSES, NULL, 0, "Only accesses that walked the page table", 0},
    {"no-probes", KEY_NO_PROBES, NULL, 0, "Set no breakpoints in the target to find addresses", 0},
    {0},
};

const struct argp sampling_argp = {.options = sampling_options, .parser = parse_sampling};

static error_t parse_duration_option(int key, char *argument, struct argp_state *state)
{
    if (key != KEY_DURATION)
        return ARGP_ERR_UNKNOWN;
    take_positive("--duration", parse_duration, argument,
                  &((struct capture_options *)state->input)->duration);
    return 0;
}

static const struct argp_option duration_options[] = {
    {"duration", KEY_DURATION, "TIME", 0, "Stop after this long, such as 10s or 500ms", 0},
    {0},
};

const struct argp duration_argp = {.options = duration_options, .parser = parse_duration_option};
