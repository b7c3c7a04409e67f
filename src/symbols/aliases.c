#include "pagesnoop/symbols/aliases.h"

#include "pagesnoop/base/buffer.h"
#include "pagesnoop/base/string_table.h"
#include "pagesnoop/symbols/demangle.h"

enum {
    MOST_SHOWN = 3
};

void aliases_deinit(alias_list *aliases)
{
    VECTOR_FOR_EACH(alias, aliases)
        free(alias->name);
    VECTOR_FREE(aliases);
}

static bool is_old_version(const char *name)
{
    return strchr(name, '@') && !strstr(name, "@@");
}

static uint64_t obscurity(const struct alias *alias)
{
    return (uint64_t)strspn(alias->name, "_") << 32 | (uint64_t)alias->is_local << 31 |
           (uint64_t)is_old_version(alias->name) << 30 | strcspn(alias->name, "@");
}

DEFINE_ORDER(by_obscurity, struct alias,
             COMPARE(obscurity(a), obscurity(b)) ?: strcmp(a->name, b->name))

void aliases_sort(alias_list *aliases)
{
    VECTOR_SORT(aliases, by_obscurity);
}

static bool is_mangled(const char *name)
{
    return starts_with(name, "_Z") || starts_with(name, "_R") || strstr(name, "_MOD_");
}

char *symbol_stem(const char *name)
{
    static const char *const suffixes[] = {"@",     ".cold", ".constprop",
                                           ".isra", ".part", ".localalias"};
    char *stem = xstrdup(name);
    for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++)
        *(strstr(stem, suffixes[i]) ?: strchr(stem, '\0')) = '\0';
    // A constructor or destructor has a symbol for whole objects, and another for base classes.
    for (char *at = stem; is_mangled(name) && (at = strpbrk(at, "CD")); at++)
        if (at[1] >= '1' && at[1] <= '5' && at[2] && strchr("EIB", at[2]))
            at[1] = '1';
    return stem;
}

// C libraries give a function more names by weak symbols, and in their reserved part of the names.
static bool is_other_name(const struct alias *alias)
{
    return !alias->has_size || is_old_version(alias->name) ||
           (!is_mangled(alias->name) &&
            (alias->is_weak || starts_with(alias->name, "__") || starts_with(alias->name, "_IO_")));
}

static bool repeats(const alias_list *kept, const struct alias *alias)
{
    AUTO_FREE char *stem = symbol_stem(alias->name);
    VECTOR_FOR_EACH(earlier, kept) {
        AUTO_FREE char *other = symbol_stem(earlier->name);
        bool are_statics_of_two_files =
            alias->is_local && earlier->is_local && !strcmp(alias->name, earlier->name);
        if (!strcmp(stem, other) && !are_statics_of_two_files)
            return true;
    }
    return false;
}

static void push_copy(alias_list *aliases, struct alias alias)
{
    alias.name = xstrdup(alias.name);
    VECTOR_PUSH(aliases, alias);
}

void aliases_keep_functions(alias_list *aliases)
{
    if (aliases->count < 2)
        return;
    alias_list kept = {0};
    VECTOR_FOR_EACH(alias, aliases)
        if (!is_other_name(alias) && !repeats(&kept, alias))
            push_copy(&kept, *alias);
    if (kept.count < 2) {
        aliases_deinit(&kept);
        push_copy(&kept, aliases->items[0]);
    }
    aliases_deinit(aliases);
    *aliases = kept;
}

DEFINE_ORDER(by_text, struct counted_string, strcmp(a->text, b->text))

char *aliases_name(const alias_list *aliases)
{
    AUTO(string_table_deinit) struct string_table names = {0};
    VECTOR_FOR_EACH(alias, aliases) {
        AUTO_FREE char *name = demangle(alias->name);
        char *number = aliases->count > 1 ? strstr(name, ".lto_priv") : NULL;
        if (number) // link-time optimisation numbers each file's copy of a static function
            *number = '\0';
        string_table_add(&names, name, 1);
    }
    size_t count = names.strings.count;
    if (count < 2)
        return count ? xstrdup(names.strings.items[0].text) : NULL;
    VECTOR_SORT(&names.strings, by_text);
    struct buffer text = {0};
    for (size_t i = 0; i < min_u64(count, MOST_SHOWN); i++)
        buffer_printf(&text, "%c%.*s", i ? '|' : '{', LONGEST_NAME / (MOST_SHOWN + 1),
                      names.strings.items[i].text);
    buffer_printf(&text, "%s}", count > MOST_SHOWN ? "|..." : "");
    return buffer_text(&text);
}

// The name without the arguments of templates, or NULL if it is no generic function's.
static char *generic_name(const char *mangled)
{
    AUTO_FREE char *name = demangle(mangled);
    bool is_rust = starts_with(mangled, "_R") || strstr(mangled, "17h");
    if (!is_rust && !strchr(name, '<'))
        return NULL;
    size_t kept = 0, depth = 0;
    for (const char *at = name; *at; at++) {
        // Rust puts the type that a method belongs to in angle brackets too.
        depth += *at == '<' && (depth || !is_rust);
        if (!depth)
            name[kept++] = *at;
        depth -= *at == '>' && depth;
    }
    return xstrndup(name, kept);
}

bool aliases_share_source(const alias_list *aliases)
{
    AUTO_FREE char *first = aliases->count ? generic_name(aliases->items[0].name) : NULL;
    for (size_t i = 1; first && i < aliases->count; i++) {
        AUTO_FREE char *other = generic_name(aliases->items[i].name);
        if (!other || strcmp(first, other) != 0)
            return false;
    }
    return first;
}
