// The list of runtimes, and the choice among them.
#include "runtime/descriptors.h"

#include "pagesnoop/base/alloc.h"

#include <pthread.h>

enum {
    MOST_WORD_BYTES = 1024
};

void words_add(struct buffer *words, const char *word)
{
    if (words->size < MOST_WORD_BYTES && !word_list_has(buffer_text(words), word))
        buffer_printf(words, "%s%s", words->size ? " " : "", word);
}

static const char *next_word(const char *words)
{
    words += strcspn(words, " ");
    return words + (*words == ' ');
}

bool starts_with_any(const char *text, const char *words)
{
    for (; words && *words; words = next_word(words))
        if (!strncmp(text, words, strcspn(words, " ")))
            return true;
    return false;
}

bool evidence_runs(const struct owner_evidence *in, const char *programs)
{
    const char *slash = strrchr(in->executable, '/');
    return slash && starts_with_any(slash + 1, programs);
}

bool is_from_malloc(const struct owner_evidence *in)
{
    return in->layout == LAYOUT_MALLOC || in->layout == LAYOUT_MALLOC_ARENA ||
           !strcmp(in->name, "[heap]");
}

bool is_mapped_anew(const struct owner_evidence *in)
{
    return in->backing == BACKING_ANON && starts_with(in->name, "[anon") && !is_from_malloc(in);
}

bool is_file(const struct owner_evidence *in)
{
    return *in->name == '/' && !starts_with(in->name, "/SYSV") && !starts_with(in->name, "/memfd:");
}

static bool is_stack(const struct owner_evidence *in)
{
    return in->role == ROLE_THREAD_STACK || !strcmp(in->name, "[stack]");
}

static bool is_static(const struct owner_evidence *in)
{
    const char *file = *in->name == '/' && !in->shared ? strrchr(in->name, '/') : NULL;
    const char *suffix = file ? strstr(file, ".so") : NULL;
    return in->role == ROLE_BSS || (suffix && (!suffix[3] || suffix[3] == '.')) ||
           (file && !strcmp(in->name, in->executable));
}

const struct runtime runtime_unknown = {"unknown", .title = "memory whose owner is not known"};
const struct runtime runtime_static = {"static", "static variables", "static",
                                       .owns_anywhere = is_static};
static const struct runtime runtime_stack = {"stack", "a stack", "stack",
                                             .owns_anywhere = is_stack};
static const struct runtime runtime_file = {"file", "a mapped file", "file",
                                            .owns_anywhere = is_file};

// Those with sure evidence come first, and allocators that take what is left come last.
const struct runtime *const runtimes[RUNTIME_COUNT] = {
    &runtime_stack,      &runtime_static, &runtime_file,     &runtime_jvm,
    &runtime_go,         &runtime_v8,     &runtime_pytorch,  &runtime_python,
    &runtime_php,        &runtime_ruby,   &runtime_dotnet,   &runtime_julia,
    &runtime_postgresql, &runtime_innodb, &runtime_qemu,     &runtime_redis,
    &runtime_memcached,  &runtime_musl,   &runtime_mimalloc, &runtime_jemalloc,
    &runtime_tcmalloc,   &runtime_glibc};

static const char *names[RUNTIME_COUNT + 1];
static size_t name_count = 1;

static void list_names(void)
{
    for (size_t i = 0; i < RUNTIME_COUNT; i++)
        if (runtimes[i]->owner)
            names[name_count++] = runtimes[i]->owner;
}

const char *const *owner_names(size_t *count)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, list_names);
    *count = name_count;
    return names;
}

const struct runtime *owner_named(const char *name)
{
    for (size_t i = 0; i < RUNTIME_COUNT; i++)
        if (runtimes[i]->owner && !strcmp(runtimes[i]->owner, name))
            return runtimes[i];
    return &runtime_unknown;
}

bool runtime_is_named(const struct runtime *runtime, const struct owner_evidence *evidence)
{
    for (const char *word = evidence->runtimes; *word; word = next_word(word))
        if (starts_with_any(word, runtime->libraries))
            return true;
    return evidence_runs(evidence, runtime->programs);
}

bool runtime_is_in(const struct runtime *runtime, const struct owner_evidence *evidence)
{
    return word_list_has(evidence->runtimes, runtime->name) || runtime_is_named(runtime, evidence);
}

static bool owns(const struct runtime *runtime, const struct owner_evidence *evidence)
{
    return (runtime->mapping_name && strstr(evidence->name, runtime->mapping_name)) ||
           (runtime->owns_anywhere && runtime->owns_anywhere(evidence)) ||
           (runtime->owns && runtime_is_in(runtime, evidence) && runtime->owns(evidence));
}

const struct runtime *owner_identify(const struct owner_evidence *evidence)
{
    for (size_t i = 0; i < RUNTIME_COUNT; i++)
        if (owns(runtimes[i], evidence))
            return runtimes[i];
    return &runtime_unknown;
}

const struct runtime *runtime_managing(const struct owner_evidence *evidence)
{
    const struct runtime *owner = owner_identify(evidence);
    if (evidence->backing != BACKING_ANON || (owner->owner && !owner->label))
        return owner;
    for (size_t i = 0; i < RUNTIME_COUNT; i++)
        if (runtimes[i]->manages && runtime_is_in(runtimes[i], evidence) &&
            runtimes[i]->manages(evidence, owner))
            return runtimes[i];
    return owner;
}

struct owner_evidence snapshot_evidence(const struct process_snapshot *process,
                                        const struct mapping_snapshot *mapping)
{
    if (!mapping)
        return (struct owner_evidence){process->executable, process->runtimes, .name = ""};
    return (struct owner_evidence){process->executable, process->runtimes, mapping->name,
                                   mapping->start,      mapping->end,      mapping->backing,
                                   mapping->shared,     mapping->role,     mapping->layout};
}

const struct runtime *mapping_owner(const struct mapping *mapping)
{
    if (mapping->is_code)
        return mapping->backing == BACKING_FILE ? &runtime_file : &runtime_unknown;
    const char *recorded = mapping_recorded_owner(mapping);
    if (recorded && !mapping->role)
        return owner_named(recorded);
    return owner_identify(&(struct owner_evidence){"", "", mapping->name ?: "", mapping->start,
                                                   mapping->end, mapping->backing, mapping->shared,
                                                   mapping->role, LAYOUT_UNKNOWN});
}

const struct runtime_setting *runtime_setting_for(const struct runtime *runtime,
                                                  const struct owner_evidence *evidence)
{
    for (size_t i = 0; i < ARRAY_SIZE(runtime->settings); i++) {
        const struct runtime_setting *setting = &runtime->settings[i];
        if ((setting->none || setting->place || setting->environment[0].variable) &&
            (!setting->word || word_list_has(evidence->runtimes, setting->word)) &&
            (!setting->fits || setting->fits(evidence)))
            return setting;
    }
    return NULL;
}

// The word may come from a recording, and goes into a line that people paste.
char *assignment_variable(const struct assignment *assignment, const char *words)
{
    size_t wanted = strlen(assignment->variable);
    for (; *words; words = next_word(words)) {
        size_t length = strcspn(words, " ");
        if (length > wanted && strspn(words, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_") == length &&
            !strncmp(words + length - wanted, assignment->variable, wanted))
            return xstrndup(words, length);
    }
    return xstrdup(assignment->variable);
}
