#include "pagesnoop/tally/type_tally.h"

#include <string.h>

static struct error *add_samples(struct tally *base, const struct batch *batch,
                                 const uint32_t *selected, size_t count)
{
    struct type_tally *tally = CONTAINER_OF(base, struct type_tally, base);
    uint64_t *const *columns = batch->columns;
    for (size_t i = 0, end; i < count && !tally->catalog->header->is_of_code; i = end) {
        uint64_t event = columns[SAMPLE_EVENT][selected[i]];
        for (end = i; end < count && columns[SAMPLE_EVENT][selected[end]] == event; end++) {
            uint32_t at = selected[end];
            uint64_t site =
                cause_leaves_access(columns[SAMPLE_CAUSE][at]) ? columns[SAMPLE_SITE][at] : 0;
            map_slot(&tally->all, site, event << 8 | columns[SAMPLE_PAGE_SHIFT][at])->number +=
                max_u64(columns[SAMPLE_PERIOD][at], 1);
        }
        map_slot(&tally->counts, event, 0)->number += end - i;
    }
    return NULL;
}

void type_tally_init(struct type_tally *tally, struct collector *collector)
{
    column_set columns = SAMPLE_BIT(SAMPLE_EVENT) | SAMPLE_BIT(SAMPLE_PERIOD) |
                         SAMPLE_BIT(SAMPLE_PAGE_SHIFT) | key_infos[KEY_TYPE].needs;
    *tally =
        (struct type_tally){{columns, .selected = add_samples}, .catalog = &collector->catalog};
    collector_add_tally(collector, &tally->base);
}

void type_tally_deinit(struct type_tally *tally)
{
    map_deinit(&tally->all);
    map_deinit(&tally->counts);
    map_deinit(&tally->weights);
}

void type_tally_finish(struct type_tally *tally)
{
    MAP_FOR_EACH(entry, &tally->counts) {
        if (entry->value.number > tally->samples) {
            tally->event = entry->key;
            tally->samples = entry->value.number;
        }
    }
    map_reserve(&tally->weights, tally->all.count);
    MAP_FOR_EACH(entry, &tally->all) {
        if (entry->subkey >> 8 == tally->event) {
            map_slot(&tally->weights, entry->key, 0)->number += entry->value.number;
            tally->total += (double)entry->value.number;
        }
    }
}

void type_tally_causes(const struct type_tally *tally, double percents[UNTYPED_COUNT])
{
    memset(percents, 0, UNTYPED_COUNT * sizeof(*percents));
    MAP_FOR_EACH(entry, &tally->weights) {
        const struct site *site = catalog_site(tally->catalog, entry->key);
        uint64_t cause = !site        ? UNTYPED_INEXACT
                         : site->type ? UNTYPED_NONE
                                      : site->untyped ?: UNTYPED_NO_DEBUG_INFO;
        percents[cause] += 100 * (double)entry->value.number / tally->total;
    }
}

void type_tally_summarize(const struct type_tally *tally, struct table *table)
{
    double percents[UNTYPED_COUNT];
    type_tally_causes(tally, percents);
    for (enum untyped cause = 0; cause < UNTYPED_COUNT; cause++)
        VECTOR_PUSH(&table->summary,
                    (struct summary_field){
                        cause ? "untyped_percent" : NULL,
                        cause ? untyped_infos[cause].name : "typed_percent", CELL_PERCENT,
                        tally->samples ? cell_real(percents[cause]) : CELL_EMPTY});
}

void type_ranking_deinit(type_ranking *ranking)
{
    VECTOR_FREE(ranking);
}

DEFINE_ORDER(by_weight, struct ranked_type,
             COMPARE(b->weight, a->weight) ?: strcmp(a->name, b->name) ?: COMPARE(a->type->id, b->type->id))
DEFINE_ORDER(by_name, struct ranked_type, strcmp(a->name, b->name) ?: by_weight(a, b))

static type_ranking rank(const struct type_tally *tally, const char *fields_of)
{
    type_ranking ranking = {0};
    MAP_FOR_EACH(entry, &tally->weights) {
        const struct site *site = catalog_site(tally->catalog, entry->key);
        const struct data_type *type = site ? catalog_data_type(tally->catalog, site->type) : NULL;
        if (type && (!fields_of || !strcmp(type->name, fields_of)))
            VECTOR_PUSH(&ranking, (struct ranked_type){type, fields_of ? site->field : type->name,
                                                       (double)entry->value.number});
    }
    VECTOR_SORT(&ranking, by_name);
    size_t kept = 0;
    VECTOR_FOR_EACH(next, &ranking) {
        if (kept && !strcmp(ranking.items[kept - 1].name, next->name))
            ranking.items[kept - 1].weight += next->weight;
        else
            ranking.items[kept++] = *next;
    }
    ranking.count = kept;
    VECTOR_SORT(&ranking, by_weight);
    return ranking;
}

type_ranking type_tally_rank_types(const struct type_tally *tally)
{
    return rank(tally, NULL);
}

type_ranking type_tally_rank_fields(const struct type_tally *tally, const char *type_name)
{
    return rank(tally, type_name);
}

size_share_list type_tally_sizes(const struct type_tally *tally, const char *type_name)
{
    size_share_list sizes = {0};
    MAP_FOR_EACH(entry, &tally->all) {
        const struct site *site = catalog_site(tally->catalog, entry->key);
        const struct data_type *type = site ? catalog_data_type(tally->catalog, site->type) : NULL;
        if (type && entry->subkey >> 8 == tally->event && !strcmp(type->name, type_name))
            size_shares_add(&sizes,
                            &(struct size_share){.page_size = shift_size(entry->subkey & 63),
                                                 .weight = (double)entry->value.number});
    }
    return sizes;
}
