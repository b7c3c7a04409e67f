#include "pagesnoop/query/lookup.h"

#include <inttypes.h>
#include <string.h>

void lookup_deinit(struct lookup *lookup)
{
    map_deinit(&lookup->words);
    map_deinit(&lookup->numbering);
    VECTOR_FOR_EACH(name, &lookup->names)
        free(*name);
    VECTOR_FREE(&lookup->names);
}

static uint64_t name_word(struct lookup *lookup, const char *name)
{
    if (!name || !*name)
        return 0;
    uint64_t hash = hash_bytes(name, strlen(name));
    for (uint64_t collisions = 0;; collisions++) {
        union map_value *word = map_slot(&lookup->numbering, hash, collisions);
        if (!word->number) {
            VECTOR_PUSH(&lookup->names, xstrdup(name));
            word->number = lookup->names.count;
        }
        if (!strcmp(lookup->names.items[word->number - 1], name))
            return word->number;
    }
}

char *site_function_name(const struct catalog *catalog, uint64_t id)
{
    const struct site *site = catalog_site(catalog, id);
    if (!site)
        return NULL;
    const struct symbol *function = catalog_symbol(catalog, site->function);
    if (function && *function->name)
        return xstrdup(function->name);
    const struct object *object = catalog_object(catalog, site->object);
    if (!object || !*object->path)
        return NULL;
    return xasprintf("%s+0x%" PRIx64, path_basename(object->path), site->offset);
}

// The field of a fact that may be missing.
#define FIELD(type, id, field, otherwise)                         \
    ({                                                            \
        const struct type *type##_ = catalog_##type(catalog, id); \
        type##_ ? type##_->field : (otherwise);                   \
    })

static uint64_t resolve(struct lookup *lookup, enum key key, uint64_t id)
{
    const struct catalog *catalog = lookup->catalog;
    switch (key) {
    case KEY_MAPPING:
        return name_word(lookup, FIELD(mapping, id, name, NULL));
    case KEY_BACKING:
        return FIELD(mapping, id, backing, 0);
    case KEY_VARIABLE:
        return name_word(lookup, FIELD(symbol, id, name, NULL));
    case KEY_FUNCTION: {
        AUTO_FREE char *name = site_function_name(catalog, id);
        return name_word(lookup, name);
    }
    case KEY_LINE:
        return name_word(lookup, FIELD(site, id, line, NULL));
    case KEY_OBJECT:
        return name_word(lookup, FIELD(object, FIELD(site, id, object, 0), path, NULL));
    case KEY_PID:
        return FIELD(process, FIELD(thread, id, process, 0), pid, UINT64_MAX) + 1;
    case KEY_TID:
        return FIELD(thread, id, tid, UINT64_MAX) + 1;
    case KEY_COMM:
        return name_word(lookup, FIELD(thread, id, comm, NULL));
    case KEY_CGROUP:
        return name_word(lookup, FIELD(cgroup, id, path, NULL));
    default:
        return name_word(lookup, FIELD(event, id, name, NULL));
    }
}

static uint64_t word_of(struct lookup *lookup, enum key key, uint64_t id)
{
    if (key == KEY_MAPPING) // it may be renamed: the heap starts out as [anon]
        return resolve(lookup, key, id);
    const union map_value *known = map_find(&lookup->words, key, id);
    if (known)
        return known->number;
    uint64_t word = resolve(lookup, key, id);
    map_slot(&lookup->words, key, id)->number = word;
    return word;
}

static bool comes_from_a_fact(enum key key)
{
    return key_infos[key].column.type == CELL_NAME || key == KEY_BACKING || key == KEY_PID ||
           key == KEY_TID;
}

void lookup_words(struct lookup *lookup, enum key key, const struct batch *batch,
                  const uint32_t *indexes, size_t count, uint64_t *words)
{
    const uint64_t *column = batch->columns[__builtin_ctz(key_infos[key].needs)];
    if (!comes_from_a_fact(key)) {
        for (size_t i = 0; i < count; i++)
            words[i] = column[indexes[i]];
        return;
    }
    uint64_t id = 0, word = 0;
    for (size_t i = 0; i < count; i++) {
        if (column[indexes[i]] != id) {
            id = column[indexes[i]];
            word = word_of(lookup, key, id);
        }
        words[i] = word;
    }
}

struct cell lookup_cell(const struct lookup *lookup, enum key key, uint64_t word)
{
    const struct key_info *info = &key_infos[key];
    if (!word)
        return CELL_EMPTY;
    if (info->words)
        return cell_text(info->words[word]);
    if (info->column.type == CELL_NAME)
        return cell_text(lookup->names.items[word - 1]);
    return cell_number(info->column.type == CELL_SIZE ? UINT64_C(1) << word : word - 1);
}
