#include "pagesnoop/host/leaves.h"

#include "pagesnoop/host/machine.h"
#include "pagesnoop/host/pagemap.h"

static bool note_leaves(const struct page_run *run, void *context)
{
    unsigned *seen = context;
    *seen |= run->huge ? LEAF_HUGE : LEAF_BASE;
    return *seen != (LEAF_HUGE | LEAF_BASE);
}

static enum leaf scan_range(const struct leaf_reader *reader, uint64_t start, uint64_t end)
{
    unsigned seen = 0;
    bool alive = pagemap_walk(reader->tables.pagemap, start, end, 0, note_leaves, &seen);
    return alive && seen != (LEAF_HUGE | LEAF_BASE) ? (enum leaf)seen : LEAF_UNKNOWN;
}

enum leaf leaf_at(struct leaf_reader *reader, const struct leaf_question *question)
{
    if (!pagemap_can_scan())
        return deduce_leaf_at(&reader->deduction, &reader->tables, question);
    uint64_t page_size = machine_base_page_size();
    uint64_t page = align_down(question->address, page_size);
    return scan_range(reader, page, page + page_size);
}

enum leaf leaf_throughout(struct leaf_reader *reader, const struct leaf_question *question)
{
    if (!pagemap_can_scan())
        return deduce_leaf_throughout(&reader->deduction, &reader->tables, question);
    return scan_range(reader, question->start, question->end);
}
