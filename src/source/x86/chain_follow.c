// Decides whether a chain's next link may stand in, by following a few links in the target.
#include "pagesnoop/source/x86/chain.h"

#include <sys/mman.h>

enum {
    HOPS = 3,            // so that a chain which leaves its mapping on every third link is seen
    FIRST_PROBES = 8,    // every sample is probed until this many probes have had a result
    PROBE_INTERVAL = 32, // and one in this many afterwards
    MOST_RECORDS = 16384,
};

// The last 16 probes with a result, newest in bit 0.
union record {
    struct {
        uint16_t left_mapping, changed_size;
        uint8_t probes, samples;
    };
    uint64_t number;
};

void chain_history_deinit(struct chain_history *history)
{
    map_deinit(&history->records);
}

// Returns the serial of the next link's mapping, or 0 if it cannot be read.
static uint64_t locate_next(const struct chain *chain, const struct x86_registers *registers,
                            struct target_view *view, uint64_t *address)
{
    struct results results;
    formula_run(&chain->formula, registers, &results);
    *address = results.slots[chain->next];
    const struct mapping_range *range = view->find_range(view, *address);
    return range && (range->protection & PROT_READ) ? range->mapping->serial : 0;
}

static bool load_link(const struct chain *chain, struct target_view *view, uint64_t address,
                      struct x86_registers *registers)
{
    uint64_t link = 0;
    size_t size = chain->link_bits / 8;
    if (view->read_data(view, address, &link, size) != size)
        return false;
    if (chain->is_signed)
        link = sign_extend(link, chain->link_bits);
    registers->values[chain->number] = low_bits(link, chain->register_bits);
    return true;
}

// A chain that ends at once, or a process that is gone, leaves the record as it was.
static void probe(const struct chain *chain, struct x86_registers registers,
                  struct target_view *view, uint64_t address, uint64_t mapping,
                  union record *record)
{
    uint64_t page_size = view->page_size(view, address);
    bool left_mapping = false, changed_size = false;
    unsigned hops = 0;
    for (; hops < HOPS && !left_mapping; hops++) {
        uint64_t next = load_link(chain, view, address, &registers)
                            ? locate_next(chain, &registers, view, &address)
                            : 0;
        if (!next)
            break;
        left_mapping = next != mapping;
        changed_size |= view->page_size(view, address) != page_size;
    }
    if (!hops)
        return;
    record->left_mapping = record->left_mapping << 1 | left_mapping;
    record->changed_size = record->changed_size << 1 | changed_size;
    record->probes += record->probes < FIRST_PROBES;
}

enum accuracy chain_stand_in(const struct chain *chain, struct chain_history *history,
                             const struct x86_registers *registers, struct target_view *view,
                             uint64_t *address)
{
    uint64_t mapping = chain->next ? locate_next(chain, registers, view, address) : 0;
    if (!mapping)
        return ACCURACY_NONE;

    if (history->records.count >= MOST_RECORDS)
        chain_history_deinit(history);
    union map_value *stored = map_slot(&history->records, registers->values[X86_IP], mapping);
    union record record = {.number = stored->number};
    if (++record.samples % PROBE_INTERVAL == 0 || record.probes < FIRST_PROBES)
        probe(chain, *registers, view, *address, mapping, &record);
    stored->number = record.number;

    if (!record.probes || record.left_mapping)
        return ACCURACY_NONE;
    return record.changed_size ? ACCURACY_MAPPING : ACCURACY_INFERRED;
}
