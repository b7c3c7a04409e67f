#include "pagesnoop/query/keys.h"

#include "pagesnoop/base/words.h"
#include "pagesnoop/model/sample.h"

#include <string.h>

#define NEEDS(column) SAMPLE_BIT(SAMPLE_##column)
#define KEY_COLUMN(name, title, type)    \
    {                                    \
        name, title, type, COLUMN_KEY, 0 \
    }
#define WORDS(names) .words = (names), .word_count = ARRAY_SIZE(names)

// clang-format off
const struct key_info key_infos[KEY_TOTAL] = {
    [KEY_PAGE_SIZE] = {"page-size", "span of the page-table entry that maps the address",
        KEY_COLUMN("page_size", "PAGE SIZE", CELL_SIZE), .needs = NEEDS(PAGE_SHIFT)},
    [KEY_PAGE_KIND] = {"page-kind", "base, thp, hugetlb or other",
        KEY_COLUMN("page_kind", "KIND", CELL_TEXT), NEEDS(PAGE_KIND), WORDS(page_kind_names)},
    [KEY_FOLIO_SIZE] = {"folio-size", "size of the folio behind the page, if root recorded",
        KEY_COLUMN("folio_size", "FOLIO", CELL_SIZE), .needs = NEEDS(FOLIO_SHIFT)},
    [KEY_ADDRESS] = {"address", "exact data address",
        KEY_COLUMN("address", NULL, CELL_ADDRESS), .needs = NEEDS(ADDRESS)},
    [KEY_CACHELINE] = {"cacheline", "cache line of the data",
        KEY_COLUMN("cacheline", "CACHE LINE", CELL_ADDRESS), .needs = NEEDS(ADDRESS)},
    [KEY_PAGE] = {"page", "page that backs the data",
        KEY_COLUMN("page", NULL, CELL_ADDRESS), .needs = NEEDS(ADDRESS) | NEEDS(PAGE_SHIFT)},
    [KEY_BLOCK] = {"block", "aligned block of the size of a transparent huge page",
        KEY_COLUMN("block", NULL, CELL_ADDRESS), .needs = NEEDS(ADDRESS)},
    [KEY_MAPPING] = {"mapping", "file, heap, stack or other mapping that holds the data",
        KEY_COLUMN("mapping", NULL, CELL_NAME), .needs = NEEDS(MAPPING)},
    [KEY_BACKING] = {"backing", "anon, file, shmem or kernel",
        KEY_COLUMN("backing", NULL, CELL_TEXT), NEEDS(MAPPING), WORDS(backing_names)},
    [KEY_VARIABLE] = {"variable", "global or static variable that holds the data",
        KEY_COLUMN("variable", NULL, CELL_NAME), .needs = NEEDS(VARIABLE)},
    [KEY_FUNCTION] = {"function", "function that made the access",
        KEY_COLUMN("function", NULL, CELL_NAME), .needs = NEEDS(SITE)},
    [KEY_LINE] = {"line", "source line that made the access",
        KEY_COLUMN("line", NULL, CELL_NAME), .needs = NEEDS(SITE)},
    [KEY_OBJECT] = {"object", "program or library that made the access",
        KEY_COLUMN("object", NULL, CELL_NAME), .needs = NEEDS(SITE)},
    [KEY_PID] = {"pid", "process id",
        KEY_COLUMN("pid", NULL, CELL_ID), .needs = NEEDS(THREAD)},
    [KEY_TID] = {"tid", "thread id",
        KEY_COLUMN("tid", NULL, CELL_ID), .needs = NEEDS(THREAD)},
    [KEY_COMM] = {"comm", "name of the thread",
        KEY_COLUMN("comm", NULL, CELL_NAME), .needs = NEEDS(THREAD)},
    [KEY_CGROUP] = {"cgroup", "path of the cgroup below its mount",
        KEY_COLUMN("cgroup", NULL, CELL_NAME), .needs = NEEDS(CGROUP)},
    [KEY_CPU] = {"cpu", "CPU that made the access",
        KEY_COLUMN("cpu", NULL, CELL_ID), .needs = NEEDS(CPU)},
    [KEY_NODE] = {"node", "NUMA node of the page",
        KEY_COLUMN("node", NULL, CELL_ID), .needs = NEEDS(NODE)},
    [KEY_OP] = {"op", "load or store",
        KEY_COLUMN("op", NULL, CELL_TEXT), NEEDS(OP), WORDS(op_names)},
    [KEY_LEVEL] = {"level", "cache or memory that served the access (IBS and PEBS)",
        KEY_COLUMN("level", NULL, CELL_TEXT), NEEDS(LEVEL), WORDS(level_names)},
    [KEY_TLB] = {"tlb", "hit, or miss for a page walk (IBS and PEBS)",
        KEY_COLUMN("tlb", NULL, CELL_TEXT), NEEDS(TLB), WORDS(tlb_names)},
    [KEY_EVENT] = {"event", "event that took the sample",
        KEY_COLUMN("event", NULL, CELL_NAME), .needs = NEEDS(EVENT)},
    [KEY_ACCURACY] = {"accuracy", "exact, decoded, inferred, or mapping (no address)",
        KEY_COLUMN("accuracy", NULL, CELL_TEXT), NEEDS(ACCURACY), WORDS(accuracy_names)},
    [KEY_TIME] = {"time", "interval of the recording, 1 s by default",
        KEY_COLUMN("time", NULL, CELL_TIME), .needs = NEEDS(TIME)},
};
// clang-format on

static struct error *suggest_for_perf_key(const char *text, struct error *error)
{
    static const struct {
        const char *name;
        enum key key;
    } perf_keys[] = {
        {"data_page_size", KEY_PAGE_SIZE},
        {"dcacheline", KEY_CACHELINE},
        {"dso", KEY_OBJECT},
        {"dso_daddr", KEY_MAPPING},
        {"mem", KEY_LEVEL},
        {"srcline", KEY_LINE},
        {"sym", KEY_FUNCTION},
        {"symbol", KEY_FUNCTION},
        {"symbol_daddr", KEY_VARIABLE},
    };
    for (size_t i = 0; i < ARRAY_SIZE(perf_keys); i++) {
        if (words_match(text, perf_keys[i].name)) {
            free(error->message);
            error->message = xasprintf("unknown key '%s'; what perf calls so is '%s' here", text,
                                       key_infos[perf_keys[i].key].name);
        }
    }
    return error;
}

struct error *key_parse(const char *text, enum key *key)
{
    const char *names[KEY_TOTAL];
    for (size_t i = 0; i < KEY_TOTAL; i++)
        names[i] = key_infos[i].name;
    size_t index = 0;
    struct error *error = words_find("key", text, names, KEY_TOTAL, &index);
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

enum tone page_tone(const struct header *header, uint64_t page_size)
{
    if (!page_size)
        return TONE_DIM;
    if (page_size <= header->base_page_size)
        return TONE_WARN;
    return page_size <= header->pmd_size ? TONE_GOOD : TONE_ACCENT;
}
