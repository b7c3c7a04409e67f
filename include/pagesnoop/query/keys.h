// What samples can be grouped and filtered by.
#pragma once

#include "pagesnoop/base/error.h"
#include "pagesnoop/model/catalog.h"
#include "pagesnoop/model/sample.h"
#include "pagesnoop/query/table.h"

// The rows of key_infos that some command names. Further rows need no enumerator.
enum key {
    KEY_PAGE_SIZE,
    KEY_PAGE_KIND,
    KEY_FOLIO_SIZE,
    KEY_ADDRESS,
    KEY_CACHELINE,
    KEY_PAGE,
    KEY_BLOCK,
    KEY_MAPPING,
    KEY_BACKING,
    KEY_VARIABLE,
    KEY_FUNCTION,
    KEY_LINE,
    KEY_OBJECT,
    KEY_PID,
    KEY_TID,
    KEY_COMM,
    KEY_CGROUP,
    KEY_CPU,
    KEY_NODE,
    KEY_OP,
    KEY_LEVEL,
    KEY_TLB,
    KEY_EVENT,
    KEY_ACCURACY,
    KEY_TIME,
    KEY_IP,
    KEY_CAUSE,
    KEY_OWNER,
    KEY_STACK,
    KEY_CALLER,
    KEY_OWN_LINE,
    KEY_ORIGIN,
    KEY_ORIGIN_LINE,
    KEY_TYPE,
    KEY_FIELD,
    MOST_KEYS = 64,
};

enum key_trait {
    KEY_HAS_EXTENT = 1 << 0,     // its rows are pieces of memory, with a start and an end
    KEY_IS_RENAMED = 1 << 1,     // a later fact may change the value of the same ids
    KEY_NEEDS_LINES = 1 << 2,    // which are looked up when a recording is read
    KEY_SPLITS_OBJECTS = 1 << 3, // its rows of one shared object may be of different processes
    KEY_TELLS_SIZE = 1 << 4,     // each row has one page size
    KEY_WITHIN_PAGE = 1 << 5,    // each row lies in one page
    KEY_PREFERS_LINES = 1 << 6,  // for the inlined calls that come with them
    KEY_NEEDS_TYPES = 1 << 7,    // which are worked out as the samples are read
};

// What a key's functions see: a sample with the columns that the key needs, and its circumstances.
struct key_input {
    const struct catalog *catalog;
    uint64_t interval; // what one value of `time` spans, in nanoseconds
    struct sample sample;
    char *text; // a value that had to be composed; it lasts until the next
};

// A name, or an inclusive range of numbers, or neither for `unknown`.
struct filter_value {
    char *name;
    bool is_pattern; // the name is a shell pattern
    bool is_range;
    uint64_t first, last;
};

// All that there is to a key. Values sort by the column's type. The members after `value` are
// optional.
struct key_info {
    const char *name; // as --help spells it: page-size
    const char *help;
    struct column column;
    column_set needs;
    struct cell (*value)(struct key_input *input);
    unsigned traits;
    const char *const *words; // its fixed vocabulary; the first is NULL
    size_t word_count;
    const char *const *(*list_words)(size_t *count); // for one that no constant holds
    // For a key that groups addresses: the bytes that it takes as one, or 0 if that is not known.
    uint64_t (*span)(const struct header *header, uint64_t page_shift);
    // Whether a known value passes --where. An equal name always does; without this, so does a
    // number in range.
    bool (*matches)(const struct key_input *input, const struct cell *cell,
                    const struct filter_value *wanted);
    char *(*label)(const struct key_input *input, const struct cell *cell); // for text
    // What --where takes a word for, as a list of values, or NULL for the word itself.
    const char *(*synonym)(const char *word);
    // For names that are unique only within a file: its path.
    const char *(*home)(const struct key_input *input);
    const char *why_unknown; // said when no sample has a value
    const char *perf_names;  // what perf calls it, split by spaces
    const char *to_compare;  // what diff takes instead, if values differ from run to run
};

// Its vocabulary, or NULL.
static inline const char *const *key_words(const struct key_info *info, size_t *count)
{
    *count = info->word_count;
    return info->list_words ? info->list_words(count) : info->words;
}

extern const struct key_info key_infos[];
extern const size_t key_info_count;

// No key appears twice.
struct key_list {
    enum key items[MOST_KEYS];
    size_t count;
};

// 0, the unknown, stays 0.
static inline uint64_t shift_size(uint64_t shift)
{
    return shift ? UINT64_C(1) << shift : 0;
}

static inline bool key_is_address(enum key key)
{
    return key_infos[key].span;
}

MUST_CHECK struct error *key_parse(const char *text, enum key *key);
// Appends the keys of "KEY,KEY".
MUST_CHECK struct error *key_list_parse(const char *text, struct key_list *keys);
// Appends the key unless it is there.
void key_list_add(struct key_list *keys, enum key key);
bool key_list_has(const struct key_list *keys, enum key key);
bool key_list_has_trait(const struct key_list *keys, enum key_trait trait);

// FUNCTION+0xOFFSET or OBJECT+0xOFFSET, or NULL. Free it.
char *site_position(const struct catalog *catalog, uint64_t id);
// The site's function, or OBJECT+0xOFFSET, or NULL. Free it.
char *site_function_name(const struct catalog *catalog, uint64_t id);

// A mapping as people know it, without its size: "heap", "thread stack", "SysV segment 0x51",
// "libc.so.6". Not escaped. Free it.
char *mapping_label(const struct mapping *mapping);
// The same with the id of a variable in it, or 0: nothing else tells whose a .bss is.
char *mapping_label_with(const struct catalog *catalog, const struct mapping *mapping,
                         uint64_t variable);

// The label, whoever its owner is.
char *mapping_plain_label(const struct mapping *mapping);
// The name behind the last `depth` parts of its home's path: "a/util.c:88", "liba.so:table". Free
// it.
char *key_qualify(enum key key, const char *name, const char *home, size_t depth);
// The greatest depth that adds anything.
size_t home_depth(const char *home);
// What follows the last slash.
const char *path_basename(const char *path);
// The colour that text gives to a page size or kind.
enum tone page_tone(const struct header *header, uint64_t page_size);
