#include "pagesnoop/query/lookup.h"

#include "pagesnoop/base/cleanup.h"

#include <string.h>

void key_apply(enum key key, struct key_input *input, const struct batch *batch,
               const uint32_t *indexes, size_t count, key_function *function, void *context,
               struct map *cache, uint64_t *results)
{
    const struct key_info *info = &key_infos[key];
    const uint64_t *columns[SAMPLE_COLUMN_COUNT] = {0};
    uint64_t *values[SAMPLE_COLUMN_COUNT];
    size_t needed = 0;
    for (column_set rest = info->needs; rest; rest &= rest - 1, needed++) {
        columns[needed] = batch->columns[__builtin_ctzll(rest)];
        values[needed] = &input->sample.values[__builtin_ctzll(rest)];
    }
    // Addresses and times seldom repeat, and cost next to nothing to work out.
    bool caches = needed && needed <= 2 && !info->span && info->column.type != CELL_TIME;
    AUTO(map_deinit) struct map of_this_batch = {0};
    cache = info->traits & KEY_IS_RENAMED ? &of_this_batch : cache;

    for (size_t i = 0, end; i < count; i = end) {
        end = count;
        for (size_t c = 0; c < needed; c++) {
            uint64_t value = *values[c] = columns[c][indexes[i]];
            size_t same = i + 1;
            while (same < end && columns[c][indexes[same]] == value)
                same++;
            end = same;
        }
        union map_value *known =
            caches ? map_slot(cache, *values[0], *values[needed - 1]) : &(union map_value){0};
        if (!known->number) {
            struct cell value = info->value(input);
            known->number = 1 + function(context, input, &value);
        }
        for (size_t j = i; j < end; j++)
            results[j] = known->number - 1;
    }
    free(TAKE(input->text));
}

void lookup_deinit(struct lookup *lookup)
{
    for (size_t key = 0; key < key_info_count; key++)
        map_deinit(&lookup->caches[key]);
    map_deinit(&lookup->numbering);
    VECTOR_FREE(&lookup->cells);
    VECTOR_FREE(&lookup->local_names);
    VECTOR_FREE_ALL(&lookup->strings);
}

struct numbering {
    struct lookup *lookup;
    enum key key;
};

static const char *keep(struct lookup *lookup, char *text)
{
    VECTOR_PUSH(&lookup->strings, text);
    return text;
}

static struct local_name *local_name_of(const struct lookup *lookup, uint64_t word)
{
    return &lookup->local_names
                .items[VECTOR_SEARCH(&lookup->local_names, other, other->word < word)];
}

static bool word_is(const struct lookup *lookup, uint64_t word, enum key key,
                    const struct cell *value, const char *home)
{
    if (!home)
        return !cell_compare(key_infos[key].column.type, value, &lookup->cells.items[word - 1]);
    const struct local_name *local = local_name_of(lookup, word);
    return !strcmp(local->name, value->text) && !strcmp(local->home, home);
}

static uint64_t word_of(void *context, const struct key_input *input, const struct cell *value)
{
    struct lookup *lookup = ((struct numbering *)context)->lookup;
    enum key key = ((struct numbering *)context)->key;
    const struct key_info *info = &key_infos[key];
    if (!value->known)
        return 0;
    bool is_text = cell_type_is_text(info->column.type);
    const char *home = info->home ? info->home(input) ?: "" : NULL;
    uint64_t hash = is_text ? hash_bytes(value->text, strlen(value->text)) : value->number;
    hash += home ? hash_bytes(home, strlen(home)) : 0;
    for (uint64_t collisions = key;; collisions += MOST_KEYS) {
        union map_value *word = map_slot(&lookup->numbering, hash, collisions);
        if (!word->number) {
            struct cell cell = *value;
            if (is_text)
                cell.text = keep(lookup, xstrdup(cell.text));
            if (info->label)
                cell.label = keep(lookup, info->label(input, &cell));
            VECTOR_PUSH(&lookup->cells, cell);
            if (home)
                VECTOR_PUSH(&lookup->local_names,
                            (struct local_name){key, cell.text, keep(lookup, xstrdup(home)),
                                                .word = lookup->cells.count});
            return word->number = lookup->cells.count;
        }
        if (word_is(lookup, word->number, key, value, home))
            return word->number;
    }
}

void lookup_words(struct lookup *lookup, enum key key, const struct batch *batch,
                  const uint32_t *indexes, size_t count, uint64_t *words)
{
    key_apply(key, &lookup->input, batch, indexes, count, word_of, &(struct numbering){lookup, key},
              &lookup->caches[key], words);
}

void lookup_find_collisions(struct lookup *lookup, const struct row_table *rows,
                            const struct key_list *keys, size_t first)
{
    AUTO(map_deinit) struct map seen = {0}; // how a row reads to its number plus 1
    for (size_t row = 0; row < rows->count && lookup->local_names.count; row++) {
        const uint64_t *words = row_table_record(rows, row);
        uint64_t hash = 0;
        for (size_t i = 0; i < rows->key_words; i++) {
            bool is_local =
                i - first < keys->count && key_infos[keys->items[i - first]].home && words[i];
            const char *name = is_local ? local_name_of(lookup, words[i])->name : NULL;
            hash = hash_u64(hash + (name ? hash_bytes(name, strlen(name)) : words[i]));
        }
        uint64_t *earlier = &map_slot(&seen, hash, 0)->number;
        for (size_t i = 0; i < keys->count && *earlier; i++)
            if (key_infos[keys->items[i]].home &&
                words[first + i] != row_table_record(rows, *earlier - 1)[first + i])
                local_name_of(lookup, words[first + i])->collides = true;
        *earlier = row + 1;
    }
}

struct namesake {
    struct lookup *lookup;
    struct local_name *local;
};

static int compare_names(const struct namesake *a, const struct namesake *b)
{
    return COMPARE(a->local->key, b->local->key) ?: strcmp(a->local->name, b->local->name);
}

DEFINE_ORDER(by_name, struct namesake, compare_names(a, b))

static bool depth_tells_apart(const struct namesake *first, const struct namesake *after,
                              size_t depth)
{
    AUTO(map_deinit) struct map seen = {0};
    for (const struct namesake *next = first; next < after; next++) {
        AUTO_FREE char *text = key_qualify(next->local->key, "", next->local->home, depth);
        if (map_slot(&seen, (uintptr_t)next->lookup, depth ? hash_bytes(text, strlen(text)) : 0)
                ->number++)
            return false;
    }
    return true;
}

static void set_depth(const struct namesake *namesake, size_t depth)
{
    struct local_name *local = namesake->local;
    struct cell *cell = &namesake->lookup->cells.items[local->word - 1];
    if (depth <= local->depth)
        return;
    const char *text =
        keep(namesake->lookup, key_qualify(local->key, local->name, local->home, depth));
    if (cell->label) // which starts with the text
        cell->label =
            keep(namesake->lookup, xasprintf("%s%s", text, cell->label + strlen(cell->text)));
    cell->text = text;
    local->depth = depth;
}

void lookups_qualify(struct lookup *const *lookups, size_t count)
{
    VECTOR(struct namesake) all = {0};
    for (size_t i = 0; i < count; i++)
        VECTOR_FOR_EACH(local, &lookups[i]->local_names)
            VECTOR_PUSH(&all, (struct namesake){lookups[i], local});
    VECTOR_SORT(&all, by_name);
    for (size_t first = 0, after = 0; first < all.count; first = after) {
        size_t depth = 0, deepest = 0;
        bool collides = false;
        for (; after < all.count && !compare_names(&all.items[first], &all.items[after]); after++) {
            deepest = max_u64(deepest, home_depth(all.items[after].local->home));
            collides |= all.items[after].local->collides;
        }
        while (collides && depth < deepest &&
               !depth_tells_apart(all.items + first, all.items + after, depth))
            depth++;
        for (size_t i = first; i < after; i++)
            set_depth(&all.items[i], depth);
    }
    VECTOR_FREE(&all);
}
