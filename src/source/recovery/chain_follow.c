// Decides whether a chain's next link may stand in, by following a few links in the target.
#include "source/recovery/chain.h"

#include <sys/mman.h>

enum {
    // A sample follows the link that stalled, and a run of cached ones may come next.
    LONG_WALK = 16,     // links
    FIRST_WALKS = 3,    // every sample takes a long walk until this many have had a result
    WALK_INTERVAL = 32, // then one in this many follows one link, and one in 256 takes a long walk
    OTHER_SIZE_PART = 20, // one link in this many may be on a page of another size
    MOST_RECORDS = 16384,
    NEAR_WORDS = 4, // of a node, among which its link back is sought
    TAG_BITS = 7,
    PATIENCE = 32, // after as many failures in a row, only one sample in as many steps back
};

union record {
    struct {
        uint16_t left_mapping;       // a bit for each of the last walks with a result
        uint16_t links, other_sizes; // decaying counts over the long walks
        uint8_t walks, samples;
    };
    uint64_t number;
};

void chain_history_deinit(struct chain_history *history)
{
    map_deinit(&history->records);
}

// Returns the serial of the next link's mapping, or 0 if it cannot be read.
static uint64_t locate_next(const struct chain *chain, const struct registers *registers,
                            struct target_view *view, uint64_t *address)
{
    struct results results;
    formula_run(&chain->formula, registers, &results);
    *address = results.slots[chain->next];
    const struct mapping_range *range = view->find_range(view, *address);
    return range && (range->protection & PROT_READ) ? range->mapping->serial : 0;
}

static bool load_link(const struct chain *chain, struct target_view *view, uint64_t address,
                      struct registers *registers)
{
    uint64_t link = 0;
    size_t size = chain->load.memory_bits / 8;
    if (view->read_data(view, address, &link, size) != size)
        return false;
    if (chain->load.is_signed)
        link = sign_extend(link, chain->load.memory_bits);
    registers->values[chain->load.number] = low_bits(link, chain->load.register_bits);
    return true;
}

// A chain that ends at once, or a process that is gone, leaves the record as it was.
static void walk(const struct chain *chain, struct registers registers, struct target_view *view,
                 uint64_t address, uint64_t mapping, unsigned length, union record *record)
{
    uint64_t page_size = view->page_size(view, address);
    bool left_mapping = false;
    unsigned hops = 0, other_sizes = 0;
    for (; hops < length && !left_mapping; hops++) {
        uint64_t next = load_link(chain, view, address, &registers)
                            ? locate_next(chain, &registers, view, &address)
                            : 0;
        if (!next)
            break;
        left_mapping = next != mapping;
        other_sizes += view->page_size(view, address) != page_size;
    }
    if (!hops)
        return;
    record->left_mapping = record->left_mapping << 1 | left_mapping;
    record->walks += record->walks < FIRST_WALKS;
    if (length < LONG_WALK)
        return;
    bool halve = record->links > 16 * LONG_WALK;
    record->links = (record->links >> halve) + hops + 1;
    record->other_sizes =
        (record->other_sizes >> halve) + min_u64(other_sizes, hops + 1 - other_sizes);
}

static union map_value *record_of(struct chain_history *history, uint64_t ip, uint64_t mapping)
{
    if (history->records.count >= MOST_RECORDS)
        chain_history_deinit(history);
    return map_slot(&history->records, ip, mapping);
}

uint64_t chain_step_back(const struct chain *chain, struct chain_history *history,
                         const struct registers *registers, struct target_view *view)
{
    uint64_t next, words[NEAR_WORDS];
    if (!chain->next || chain->load.memory_bits != 64 ||
        !locate_next(chain, registers, view, &next))
        return 0;
    uint64_t node = registers->values[chain->load.number];
    uint64_t *failures = &record_of(history, registers->values[REGISTER_IP], 0)->number;
    // An index is no node's address.
    if (next - node != (uint64_t)(int64_t)chain->load.displacement ||
        (++*failures > PATIENCE && *failures % PATIENCE))
        return 0;
    size_t count = view->read_data(view, node, words, sizeof(words)) / sizeof(*words);
    for (size_t i = 0; i < count; i++) {
        struct registers earlier = *registers;
        uint64_t address;
        earlier.values[chain->load.number] = words[i] & ~(uint64_t)TAG_BITS;
        if (locate_next(chain, &earlier, view, &address) && address != next &&
            load_link(chain, view, address, &earlier) &&
            earlier.values[chain->load.number] == node) {
            *failures = 0;
            return address;
        }
    }
    return 0;
}

enum accuracy chain_stand_in(const struct chain *chain, struct chain_history *history,
                             const struct registers *registers, struct target_view *view,
                             uint64_t *address)
{
    uint64_t mapping = chain->next ? locate_next(chain, registers, view, address) : 0;
    if (!mapping)
        return ACCURACY_NONE;

    union map_value *stored = record_of(history, registers->values[REGISTER_IP], mapping);
    union record record = {.number = stored->number};
    bool is_long = !++record.samples || record.walks < FIRST_WALKS;
    if (is_long || record.samples % WALK_INTERVAL == 0)
        walk(chain, *registers, view, *address, mapping, is_long ? LONG_WALK : 1, &record);
    stored->number = record.number;

    if (!record.walks || record.left_mapping)
        return ACCURACY_NONE;
    return record.other_sizes * OTHER_SIZE_PART > record.links ? ACCURACY_MAPPING
                                                               : ACCURACY_INFERRED;
}
