#include "pagesnoop/symbols/kallsyms.h"

#include "pagesnoop/base/buffer.h"

#include <string.h>

enum {
    LONGEST_LINE = 1024,
    MOST_NAME_BYTES = 64 << 20,
    // A symbol's neighbour may lie beyond a hole that holds something else by now.
    LARGEST_FUNCTION = 128 << 10,
    LARGEST_VARIABLE = 64 << 20,
    // A kernel without addresses shows zeros throughout; some show a few for per-CPU offsets.
    MOST_LEADING_ZEROS = 1000,
};

struct entry {
    uint64_t start;
    uint32_t name; // offset in `names`
    char type;
    bool in_module;
};

struct kallsyms {
    VECTOR(struct entry) entries;
    struct buffer names;
};

// "ADDRESS TYPE NAME", then a tab and "[MODULE]" if it is a module's.
static void add_line(struct kallsyms *symbols, char *line)
{
    char *rest;
    uint64_t start = strtoull(line, &rest, 16);
    if (!start || rest[0] != ' ' || !rest[1] || rest[2] != ' ')
        return;
    char *name = rest + 3;
    size_t length = strcspn(name, "\t\n");
    // Padding before each function has a symbol too, which doubles the list.
    if (!length || starts_with(name, "__pfx_"))
        return;
    VECTOR_PUSH(&symbols->entries,
                (struct entry){start, symbols->names.size, rest[1], name[length] == '\t'});
    name[length] = '\0';
    buffer_append(&symbols->names, name, length + 1);
}

// The kernel lists the best alias first.
DEFINE_ORDER(compare_entries, struct entry,
             COMPARE(a->start, b->start) ?: COMPARE(b->name, a->name))

struct kallsyms *kallsyms_create(FILE *list)
{
    struct kallsyms *symbols = xcalloc(1, sizeof(*symbols));
    char line[LONGEST_LINE];
    for (size_t lines = 0; fgets(line, sizeof(line), list); lines++) {
        add_line(symbols, line);
        if (symbols->names.size > MOST_NAME_BYTES ||
            (!symbols->entries.count && lines > MOST_LEADING_ZEROS))
            break;
    }
    if (!symbols->entries.count) {
        kallsyms_destroy(symbols);
        return NULL;
    }
    VECTOR_SORT(&symbols->entries, compare_entries);
    return symbols;
}

void kallsyms_destroy(struct kallsyms *symbols)
{
    if (!symbols)
        return;
    VECTOR_FREE(&symbols->entries);
    buffer_deinit(&symbols->names);
    free(symbols);
}

const char *kallsyms_find(const struct kallsyms *symbols, enum symbol_kind kind, uint64_t address,
                          struct extent *found)
{
    size_t low = VECTOR_SEARCH(&symbols->entries, entry, entry->start <= address);
    if (!low || low == symbols->entries.count)
        return NULL;
    const struct entry *entry = &symbols->entries.items[low - 1], *next = entry + 1;
    *found = (struct extent){entry->start, next->start - entry->start};
    bool fits = kind == SYMBOL_FUNCTION
                    ? strchr("tTwW", entry->type) && address - entry->start < LARGEST_FUNCTION
                    : strchr("dDbBrR", entry->type) && found->size <= LARGEST_VARIABLE &&
                          !entry->in_module && !next->in_module;
    return fits ? (const char *)symbols->names.bytes + entry->name : NULL;
}
