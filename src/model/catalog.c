#include "pagesnoop/model/catalog.h"

void catalog_deinit(struct catalog *catalog)
{
    map_free_all(&catalog->described);
    VECTOR_FREE_ALL(&catalog->warnings);
    free(catalog->header);
    *catalog = (struct catalog){0};
}

static void describe(struct catalog *catalog, enum fact_kind kind, const void *fact)
{
    uint64_t id = *(const uint64_t *)fact;
    void *copy = fact_copy(kind, fact); // first, since the fact may point into the old copy
    union map_value *slot = map_slot(&catalog->described, kind, id);
    free(slot->pointer);
    slot->pointer = copy;
    catalog->last_id[kind] = max_u64(catalog->last_id[kind], id);
}

void catalog_add(struct catalog *catalog, enum fact_kind kind, const void *fact)
{
    switch (kind) {
    case FACT_HEADER:
        free(catalog->header);
        catalog->header = fact_copy(kind, fact);
        break;
    case FACT_LOSS:
        catalog->lost += ((const struct loss *)fact)->lost;
        catalog->dropped += ((const struct loss *)fact)->dropped;
        catalog->throttled += ((const struct loss *)fact)->throttled;
        break;
    case FACT_BURST:
        duty_add(&catalog->duty, fact);
        break;
    case FACT_TOTALS:
        catalog->totals = *(const struct totals *)fact;
        catalog->duration = max_u64(catalog->duration, catalog->totals.time);
        break;
    case FACT_WARNING:
        VECTOR_PUSH(&catalog->warnings, fact_copy(kind, fact));
        break;
    case FACT_END:
        catalog->duration = max_u64(catalog->duration, ((const struct end *)fact)->time);
        catalog->complete = true;
        break;
    default:
        if (fact_schema(kind)->role == FACT_WITH_ID)
            describe(catalog, kind, fact);
    }
}

void catalog_forget(struct catalog *catalog, enum fact_kind kind, uint64_t id)
{
    free(map_pointer(&catalog->described, kind, id));
    map_remove(&catalog->described, kind, id);
}
