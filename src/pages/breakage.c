#include "pages/breakage.h"

#include "pagesnoop/host/machine.h"
#include "pagesnoop/pages/folios.h"
#include "pagesnoop/pages/pagemap.h"

enum {
    BREAKAGE_LOOKS = 16
};

enum breakage breakage_of(const struct mapping_snapshot *mapping, const block_runs *runs,
                          int pagemap)
{
    uint64_t block = machine_pmd_size(), pages = block / machine_base_page_size();
    uint64_t small = (mapping->resident - mapping->huge) / block, passed = 0;
    if (mapping->backing != BACKING_ANON || !mapping->eligible.value || small < 2)
        return BROKEN_NOT_SEEN;
    AUTO(folio_reader_deinit) struct folio_reader folios;
    folio_reader_init(&folios);
    unsigned looks = 0, moved = 0, in_place = 0;
    uint64_t address = align_up(mapping->start, block);
    for (size_t i = 0; i < runs->count && folios.fd >= 0; i++) {
        const struct block_run *run = &runs->items[i];
        bool is_small = run->state == BLOCK_FULL || (run->state == BLOCK_SMALL && run->pages);
        for (uint64_t j = 0; is_small && j < run->count && looks < 2 * BREAKAGE_LOOKS; j++) {
            if (passed++ % (small / BREAKAGE_LOOKS + 1))
                continue;
            uint64_t frame = pagemap_frame(pagemap, address + j * block + block / 2);
            bool was_huge = folio_pages(&folios, frame) == pages;
            looks++;
            moved += was_huge && frame % pages != pages / 2;
            in_place += was_huge && frame % pages == pages / 2 && run->state == BLOCK_SMALL;
        }
        address += run->count * block;
    }
    if (3 * (moved + in_place) <= looks)
        return BROKEN_NOT_SEEN;
    return moved >= in_place ? BROKEN_BY_MOVE : BROKEN_IN_PLACE;
}
