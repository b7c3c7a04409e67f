#include "pagesnoop/pages/page_sizes.h"

#include "pagesnoop/host/machine.h"
#include "pagesnoop/pages/pagemap.h"

static bool note_classes(const struct page_run *run, void *context)
{
    unsigned *seen = context;
    *seen |= run->huge ? PAGE_CLASS_HUGE : PAGE_CLASS_BASE;
    return *seen != (PAGE_CLASS_HUGE | PAGE_CLASS_BASE);
}

static enum page_class scan_range(const struct page_size_reader *reader, uint64_t start,
                                  uint64_t end)
{
    unsigned seen = 0;
    bool alive = pagemap_walk(reader->tables.pagemap, start, end, 0, note_classes, &seen);
    return alive && seen != (PAGE_CLASS_HUGE | PAGE_CLASS_BASE) ? (enum page_class)seen
                                                                : PAGE_CLASS_UNKNOWN;
}

enum page_class page_class_at(struct page_size_reader *reader, const struct page_size_query *query)
{
    if (!pagemap_can_scan())
        return fallback_page_class_at(&reader->fallback, &reader->tables, query);
    uint64_t page_size = machine_base_page_size();
    uint64_t page = align_down(query->address, page_size);
    return scan_range(reader, page, page + page_size);
}

enum page_class page_class_throughout(struct page_size_reader *reader,
                                      const struct page_size_query *query)
{
    if (!pagemap_can_scan())
        return fallback_page_class_throughout(&reader->fallback, &reader->tables, query);
    return scan_range(reader, query->start, query->end);
}
