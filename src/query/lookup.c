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

static uint64_t word_of(void *context, const struct key_input *input, const struct cell *value)
{
    struct lookup *lookup = ((struct numbering *)context)->lookup;
    enum key key = ((struct numbering *)context)->key;
    const struct key_info *info = &key_infos[key];
    if (!value->known)
        return 0;
    bool is_text = cell_type_is_text(info->column.type);
    uint64_t hash = is_text ? hash_bytes(value->text, strlen(value->text)) : value->number;
    for (uint64_t collisions = key;; collisions += MOST_KEYS) {
        union map_value *word = map_slot(&lookup->numbering, hash, collisions);
        if (!word->number) {
            struct cell cell = *value;
            if (is_text)
                cell.text = keep(lookup, xstrdup(cell.text));
            if (info->label)
                cell.label = keep(lookup, info->label(input, &cell));
            VECTOR_PUSH(&lookup->cells, cell);
            return word->number = lookup->cells.count;
        }
        if (!cell_compare(info->column.type, value, &lookup->cells.items[word->number - 1]))
            return word->number;
    }
}

void lookup_words(struct lookup *lookup, enum key key, const struct batch *batch,
                  const uint32_t *indexes, size_t count, uint64_t *words)
{
    key_apply(key, &lookup->input, batch, indexes, count, word_of, &(struct numbering){lookup, key},
              &lookup->caches[key], words);
}
