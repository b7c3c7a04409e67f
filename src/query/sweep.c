#include "pagesnoop/query/sweep.h"

#include "pagesnoop/query/memory_space.h"

enum {
    FEWEST_TO_SWEEP = 4096,
    WORK_FOR_AN_ID = 32
};

enum state {
    ENDED,
    KEPT,
    REFERRED_TO
};

void sweep_deinit(struct sweep *sweep)
{
    map_deinit(&sweep->retired);
}

bool sweep_retire(struct sweep *sweep, const struct retirement *retired)
{
    sweep->kinds |= UINT64_C(1) << retired->kind;
    map_slot(&sweep->retired, retired->kind, retired->id);
    return sweep->retired.count >= sweep->due_at + FEWEST_TO_SWEEP;
}

static void mark(struct sweep *sweep, enum fact_kind kind, uint64_t id, enum state state);

static void mark_references(struct sweep *sweep, enum fact_kind kind, const void *fact,
                            enum state state)
{
    const struct fact_schema *schema = fact_schema(kind);
    for (size_t i = 0; fact && i < schema->field_count; i++)
        if (sweep->kinds >> schema->fields[i].refers_to & 1)
            mark(sweep, schema->fields[i].refers_to, fact_number(fact, &schema->fields[i]), state);
}

static void mark(struct sweep *sweep, enum fact_kind kind, uint64_t id, enum state state)
{
    union map_value *known = map_find(&sweep->retired, kind, id);
    if (!known || known->number >= state)
        return;
    known->number = state;
    mark_references(sweep, kind, catalog_find(sweep->catalog, kind, id), state);
}

void sweep_begin(struct sweep *sweep, struct catalog *catalog)
{
    sweep->catalog = catalog;
    sweep->work = catalog->described.count;
    MAP_FOR_EACH(entry, &catalog->described)
        if (!map_find(&sweep->retired, entry->key, entry->subkey))
            mark_references(sweep, entry->key, entry->value.pointer, REFERRED_TO);
}

bool sweep_has_ended(const struct sweep *sweep, enum fact_kind kind, uint64_t id)
{
    const union map_value *state = map_find(&sweep->retired, kind, id);
    return state && state->number != REFERRED_TO;
}

bool sweep_space_has_ended(const struct sweep *sweep, uint64_t space)
{
    return sweep_has_ended(sweep, space & SPACE_SHARED ? FACT_SHARED : FACT_PROCESS,
                           space & ~SPACE_SHARED);
}

void sweep_keep(struct sweep *sweep, enum fact_kind kind, uint64_t id)
{
    mark(sweep, kind, id, KEPT);
}

void sweep_end(struct sweep *sweep)
{
    MAP_FOR_EACH(entry, &sweep->retired)
        if (entry->value.number == ENDED)
            catalog_forget(sweep->catalog, entry->key, entry->subkey);
    MAP_KEEP_IF(entry, &sweep->retired, entry->value.number != ENDED);
    MAP_FOR_EACH(entry, &sweep->retired)
        entry->value.number = ENDED;
    sweep->due_at = sweep->retired.count * 3 / 2 + sweep->work / WORK_FOR_AN_ID;
}
