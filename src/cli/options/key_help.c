#include "cli/options/key_help.h"

#include "pagesnoop/base/buffer.h"
#include "pagesnoop/query/keys.h"

#include <string.h>

// The last group also takes the keys that no group names.
static const struct {
    const char *title, *keys;
} groups[] = {
    {"On what size of page", "page-size page-kind folio-size"},
    {"Which memory", "owner mapping variable type field origin origin-line backing node locality"},
    {"At which address", "block page cacheline address"},
    {"From which code", "function line own-line caller stack object ip"},
    {"Who and when", "cgroup pid tid comm cpu time"},
    {"What kind of sample", "op level tlb snoop fault event accuracy cause"},
};

static void append_key(struct buffer *list, const struct key_info *key)
{
    buffer_printf(list, "  %-13s%s\n", key->name, key->help);
}

char *key_help(void)
{
    struct buffer list = {0};
    bool is_listed[MOST_KEYS] = {0};
    buffer_printf(&list, "Keys, for --by and --where\n");
    for (size_t group = 0; group < ARRAY_SIZE(groups); group++) {
        buffer_printf(&list, " %s:\n", groups[group].title);
        AUTO_FREE char *names = xstrdup(groups[group].keys);
        for (char *rest = names; rest;) {
            const char *name = strsep(&rest, " ");
            for (size_t key = 0; key < key_info_count; key++) {
                if (!strcmp(name, key_infos[key].name)) {
                    append_key(&list, &key_infos[key]);
                    is_listed[key] = true;
                }
            }
        }
    }
    for (size_t key = 0; key < key_info_count; key++)
        if (!is_listed[key])
            append_key(&list, &key_infos[key]);
    return buffer_text(&list);
}
