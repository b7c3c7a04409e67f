#include "pagesnoop/tally/stack_profile.h"

#include "pagesnoop/runtime/runtime.h"

#define COLUMNS                                                                       \
    (SAMPLE_BIT(SAMPLE_EVENT) | SAMPLE_BIT(SAMPLE_PERIOD) | SAMPLE_BIT(SAMPLE_SITE) | \
     SAMPLE_BIT(SAMPLE_STACK) | SAMPLE_BIT(SAMPLE_PAGE_SHIFT) | SAMPLE_BIT(SAMPLE_PAGE_KIND))

enum {
    MOST_ROWS = 4 << 20
};

static struct error *add_samples(struct tally *tally, const struct batch *batch,
                                 const uint32_t *selected, size_t count)
{
    struct stack_profile *profile = CONTAINER_OF(tally, struct stack_profile, tally);
    const struct mapping *last = NULL;
    const char *owner = NULL; // of `last`: finding it takes many comparisons of names
    for (size_t i = 0; i < count; i++) {
        struct sample sample = batch_sample(batch, selected[i]);
        const struct mapping *mapping = catalog_mapping(profile->catalog, sample.mapping);
        if (mapping != last)
            owner = mapping ? mapping_owner(mapping)->owner : NULL;
        last = mapping;
        struct stack_row key = {sample.event,      sample.site,      sample.stack,
                                sample.page_shift, sample.page_kind, .owner = owner};
        uint64_t *index = &map_slot(&profile->indexes,
                                    (key.site << 16 | key.page_shift << 8 | key.page_kind) ^
                                        hash_u64((uintptr_t)key.owner),
                                    key.stack << 16 | key.event)
                               ->number;
        if (!*index) {
            VECTOR_PUSH(&profile->rows, key);
            *index = profile->rows.count;
        }
        profile->rows.items[*index - 1].samples++;
        profile->rows.items[*index - 1].weight += max_u64(sample.period, 1);
    }
    if (profile->rows.count > MOST_ROWS)
        return error_hint(error_new("there are more stacks than the limit of %d", MOST_ROWS),
                          "select fewer samples with --time or --where");
    return NULL;
}

void stack_profile_init(struct stack_profile *profile, struct collector *collector)
{
    *profile = (struct stack_profile){
        .catalog = &collector->catalog,
        .tally = {COLUMNS | SAMPLE_BIT(SAMPLE_MAPPING), .selected = add_samples}};
    collector_add_tally(collector, &profile->tally);
}

void stack_profile_deinit(struct stack_profile *profile)
{
    map_deinit(&profile->indexes);
    VECTOR_FREE(&profile->rows);
}
