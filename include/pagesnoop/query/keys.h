// What samples can be grouped and filtered by.
#pragma once

#include "pagesnoop/base/error.h"
#include "pagesnoop/model/catalog.h"
#include "pagesnoop/model/sample.h"
#include "pagesnoop/query/table.h"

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
    KEY_TOTAL,
};

struct key_info {
    const char *name; // as --help spells it: page-size
    const char *help;
    struct column column;
    uint32_t needs;           // SAMPLE_BITs
    const char *const *words; // for a key with a fixed vocabulary, by value; the first is NULL
    size_t word_count;
};

extern const struct key_info key_infos[KEY_TOTAL];

// No key appears twice.
struct key_list {
    enum key items[KEY_TOTAL];
    size_t count;
};

// 0, the unknown, stays 0.
static inline uint64_t shift_size(uint64_t shift)
{
    return shift ? UINT64_C(1) << shift : 0;
}

// address, cacheline, page and block.
static inline bool key_is_address(enum key key)
{
    return key >= KEY_ADDRESS && key <= KEY_BLOCK;
}

// The bytes that an address key takes as one at this sample, or 0 where it has no value.
static inline uint64_t key_span(enum key key, const struct header *header,
                                const struct batch *batch, size_t index)
{
    if (batch->columns[SAMPLE_CAUSE][index] != CAUSE_NONE)
        return 0;
    if (key == KEY_PAGE)
        return shift_size(batch->columns[SAMPLE_PAGE_SHIFT][index]);
    if (key == KEY_BLOCK)
        return header->pmd_size;
    return key == KEY_CACHELINE ? header->cacheline_size : 1;
}

MUST_CHECK struct error *key_parse(const char *text, enum key *key);
// Appends the keys of "KEY,KEY".
MUST_CHECK struct error *key_list_parse(const char *text, struct key_list *keys);
// Appends the key unless it is there.
void key_list_add(struct key_list *keys, enum key key);
bool key_list_has(const struct key_list *keys, enum key key);

// A mapping as people know it, without its size: "heap", "thread stack", "SysV segment 0x51",
// "libc.so.6". Not escaped. Free it.
char *mapping_label(const struct mapping *mapping);
// What follows the last slash.
const char *path_basename(const char *path);
// The colour that text gives to a page size or kind.
enum tone page_tone(const struct header *header, uint64_t page_size);
