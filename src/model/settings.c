#include "pagesnoop/model/settings.h"

#include <inttypes.h>
#include <string.h>

enum {
    MOST_SETTINGS = 1024 // bounds the search where the names come from a file
};

void settings_deinit(struct settings *settings)
{
    VECTOR_FOR_EACH(entry, &settings->entries) {
        free(entry->name);
        free(entry->first);
        free(entry->last);
    }
    VECTOR_FREE(&settings->entries);
}

static struct setting_history *find(const struct settings *settings, const char *name)
{
    for (size_t i = 0; i < settings->entries.count; i++)
        if (!strcmp(settings->entries.items[i].name, name))
            return &settings->entries.items[i];
    return NULL;
}

bool settings_set(struct settings *settings, const char *name, const char *value)
{
    struct setting_history *entry = find(settings, name);
    if (entry ? !strcmp(entry->last, value) : settings->entries.count == MOST_SETTINGS)
        return false;
    if (entry) {
        free(entry->last);
        entry->last = xstrdup(value);
    } else {
        VECTOR_PUSH(&settings->entries,
                    (struct setting_history){xstrdup(name), xstrdup(value), xstrdup(value)});
    }
    return true;
}

const char *settings_text(const struct settings *settings, const char *name)
{
    const struct setting_history *entry = find(settings, name);
    return entry ? entry->last : NULL;
}

static struct optional number_in(const char *text)
{
    if (!text || !*text || text[strspn(text, "0123456789")])
        return (struct optional){0};
    return optional_of(strtoull(text, NULL, 10));
}

struct optional settings_number(const struct settings *settings, const char *name)
{
    return number_in(settings_text(settings, name));
}

struct optional settings_growth(const struct settings *settings, const char *name)
{
    const struct setting_history *entry = find(settings, name);
    struct optional first = number_in(entry ? entry->first : NULL);
    struct optional last = number_in(entry ? entry->last : NULL);
    if (!first.known || !last.known || last.value < first.value)
        return (struct optional){0};
    return optional_of(last.value - first.value);
}

const struct setting_history *settings_thp_policy(const struct settings *settings, uint64_t size,
                                                  const char *knob)
{
    char name[128];
    snprintf(name, sizeof(name), SETTING_THP "%s", knob);
    const struct setting_history *general = find(settings, name);
    if (general && (!strcmp(general->last, "deny") || !strcmp(general->last, "force")))
        return general; // these two override everything
    snprintf(name, sizeof(name), SETTING_THP "hugepages-%" PRIu64 "kB/%s", size / KIB, knob);
    const struct setting_history *own = find(settings, name);
    return own && strcmp(own->last, "inherit") != 0 ? own : general;
}

static struct optional pool_number(const struct settings *settings, uint64_t size, const char *file)
{
    char name[128];
    snprintf(name, sizeof(name), SETTING_POOLS "hugepages-%" PRIu64 "kB/%s_hugepages", size / KIB,
             file);
    return settings_number(settings, name);
}

bool settings_pool(const struct settings *settings, uint64_t page_size, struct hugetlb_pool *pool)
{
    struct optional total = pool_number(settings, page_size, "nr");
    uint64_t unused = pool_number(settings, page_size, "free").value;
    uint64_t reserved = pool_number(settings, page_size, "resv").value;
    uint64_t surplus = pool_number(settings, page_size, "surplus").value;
    uint64_t overcommit = pool_number(settings, page_size, "nr_overcommit").value;
    *pool = (struct hugetlb_pool){
        .page_size = page_size,
        .total = total.value - min_u64(surplus, total.value),
        .available = unused - min_u64(reserved, unused) + overcommit - min_u64(surplus, overcommit),
    };
    return total.known;
}
