#include "pagesnoop/query/keys.h"

#include "pagesnoop/base/words.h"
#include "pagesnoop/model/sample.h"

#include <string.h>

static struct error *suggest_for_perf_key(const char *text, struct error *error)
{
    for (size_t i = 0; i < key_info_count; i++) {
        AUTO_FREE char *names = xstrdup(key_infos[i].perf_names ? key_infos[i].perf_names : "");
        for (char *rest = names; rest && *rest;) {
            if (words_match(text, strsep(&rest, " "))) {
                free(error->message);
                error->message = xasprintf("unknown key '%s'; what perf calls so is '%s' here",
                                           text, key_infos[i].name);
            }
        }
    }
    return error;
}

struct error *key_parse(const char *text, enum key *key)
{
    const char *names[MOST_KEYS] = {0};
    for (size_t i = 0; i < key_info_count; i++)
        names[i] = key_infos[i].name;
    size_t index = 0;
    struct error *error = words_find("key", text, names, key_info_count, &index);
    if (error)
        return suggest_for_perf_key(text, error);
    *key = index;
    return NULL;
}

struct error *key_list_parse(const char *text, struct key_list *keys)
{
    static const char separators[] = ", \t\n";
    text += strspn(text, separators);
    do {
        AUTO_FREE char *name = xstrndup(text, strcspn(text, separators));
        enum key key = 0;
        TRY(key_parse(name, &key));
        key_list_add(keys, key);
        text += strlen(name);
        text += strspn(text, separators);
    } while (*text);
    return NULL;
}

void key_list_add(struct key_list *keys, enum key key)
{
    if (!key_list_has(keys, key))
        keys->items[keys->count++] = key;
}

bool key_list_has(const struct key_list *keys, enum key key)
{
    for (size_t i = 0; i < keys->count; i++)
        if (keys->items[i] == key)
            return true;
    return false;
}

bool key_list_has_trait(const struct key_list *keys, enum key_trait trait)
{
    for (size_t i = 0; i < keys->count; i++)
        if (key_infos[keys->items[i]].traits & trait)
            return true;
    return false;
}
