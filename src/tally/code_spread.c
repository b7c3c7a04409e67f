#include "pagesnoop/tally/code_spread.h"

#include "pagesnoop/base/alloc.h"
#include "pagesnoop/base/units.h"
#include "pagesnoop/model/code_view.h"

enum {
    MOST_PAGES = 256 << 10
};

static struct error *add_samples(struct tally *tally, const struct batch *batch)
{
    struct code_spread *spread = CONTAINER_OF(tally, struct code_spread, tally);
    uint64_t *const *columns = batch->columns;
    const struct event *event = catalog_event(spread->catalog, 1);
    unsigned base_shift = log2_u64(spread->catalog->header->base_page_size);
    for (size_t i = 0; i < batch->count && event && event->meaning == MEANING_CPU_TIME; i++) {
        uint64_t shift = columns[SAMPLE_CODE_PAGE_SHIFT][i];
        const struct mapping *mapping =
            shift ? catalog_mapping(spread->catalog, columns[SAMPLE_CODE_MAPPING][i]) : NULL;
        if (!mapping)
            continue;
        spread->sized += batch_weight(batch, i);
        spread->huge += shift > base_shift ? batch_weight(batch, i) : 0;
        if (spread->pages.count < MOST_PAGES &&
            !map_slot(&spread->pages, mapping->process, columns[SAMPLE_IP][i] >> shift << shift)
                 ->number++)
            spread->most_pages = max_u64(spread->most_pages,
                                         ++map_slot(&spread->counts, mapping->process, 0)->number);
    }
    return NULL;
}

void code_spread_init(struct code_spread *spread, struct collector *collector)
{
    column_set columns = SAMPLE_BIT(SAMPLE_PERIOD) | SAMPLE_BIT(SAMPLE_IP) |
                         SAMPLE_BIT(SAMPLE_CODE_MAPPING) | SAMPLE_BIT(SAMPLE_CODE_PAGE_SHIFT);
    *spread =
        (struct code_spread){{columns, .samples = add_samples}, .catalog = &collector->catalog};
    // A filter selects accesses, and most samples of code are none.
    if (!collector->filter || !collector->filter->description)
        collector_add_tally(collector, &spread->tally);
}

void code_spread_deinit(struct code_spread *spread)
{
    map_deinit(&spread->pages);
    map_deinit(&spread->counts);
}

char *code_spread_describe(const struct code_spread *spread)
{
    if (spread->most_pages <= CODE_TLB_ENTRIES || spread->catalog->header->is_of_code)
        return NULL;
    return xasprintf("%.0f%% of the time on huge pages, over at least %s pages%s; see --code",
                     100 * spread->huge / spread->sized, format_count(spread->most_pages).text,
                     spread->counts.count > 1 ? " in a process" : "");
}
