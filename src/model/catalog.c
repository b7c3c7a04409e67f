#include "pagesnoop/model/catalog.h"

void catalog_deinit(struct catalog *catalog)
{
    map_free_all(&catalog->described);
    map_free_all(&catalog->frames);
    VECTOR_FREE_ALL(&catalog->warnings);
    free(catalog->header);
    *catalog = (struct catalog){0};
}

static void describe(struct catalog *catalog, enum fact_kind kind, const void *fact)
{
    uint64_t id = *(const uint64_t *)fact;
    catalog->last_id[kind] = max_u64(catalog->last_id[kind], id);
    if (kind == FACT_FRAME) {
        struct frame_block *block =
            map_record(&catalog->frames, id / FRAMES_A_BLOCK, 0, sizeof(*block));
        block->count += !block->frames[id % FRAMES_A_BLOCK].id;
        block->frames[id % FRAMES_A_BLOCK] = *(const struct frame *)fact;
        return;
    }
    void *copy = fact_copy(kind, fact); // first, since the fact may point into the old copy
    union map_value *slot = map_slot(&catalog->described, kind, id);
    free(slot->pointer);
    slot->pointer = copy;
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
    if (kind != FACT_FRAME) {
        free(map_pointer(&catalog->described, kind, id));
        map_remove(&catalog->described, kind, id);
    } else if (catalog_frame(catalog, id)) {
        struct frame_block *block = map_pointer(&catalog->frames, id / FRAMES_A_BLOCK, 0);
        block->frames[id % FRAMES_A_BLOCK].id = 0;
        if (!--block->count && map_remove(&catalog->frames, id / FRAMES_A_BLOCK, 0))
            free(block);
    }
}

void catalog_add_all(struct catalog *catalog, const struct catalog *other)
{
    MAP_FOR_EACH(entry, &other->described)
        describe(catalog, entry->key, entry->value.pointer);
    MAP_FOR_EACH(entry, &other->frames) {
        const struct frame *frames = ((const struct frame_block *)entry->value.pointer)->frames;
        for (size_t i = 0; i < FRAMES_A_BLOCK; i++)
            if (frames[i].id)
                describe(catalog, FACT_FRAME, &frames[i]);
    }
}

size_t catalog_size(const struct catalog *catalog)
{
    return catalog->described.count + catalog->frames.count * FRAMES_A_BLOCK;
}
