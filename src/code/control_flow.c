#include "pagesnoop/code/control_flow.h"

#include "pagesnoop/base/cleanup.h"

#define LARGEST_FUNCTION (256 * KIB)

enum {
    MOST_TRANSFERS = 128 << 10,
    STUB_SIZE = 16,
};

DEFINE_ORDER(by_target, struct transfer, COMPARE(a->target, b->target))

static void flow_destroy(struct function_flow *flow)
{
    if (!flow)
        return;
    VECTOR_FREE(&flow->transfers);
    VECTOR_FREE(&flow->direct);
    free(flow);
}

static struct function_flow *decode(const struct instruction_set *set, struct target_view *view,
                                    uint64_t start, size_t size)
{
    AUTO_FREE uint8_t *bytes = size <= LARGEST_FUNCTION ? xmalloc(size) : NULL;
    if (!bytes || view->read_code(view, start, bytes, size) != size)
        return NULL;
    struct function_flow *flow = xcalloc(1, sizeof(*flow));
    for (size_t place = 0; place < size;) {
        struct step step = {0};
        if (!set->decode(bytes + place, size - place, start + place, &step)) {
            flow_destroy(flow);
            return NULL;
        }
        struct transfer transfer = {(int64_t)place, (int64_t)place + step.length,
                                    (int64_t)(step.target - start), step.flow, step.target};
        place += step.length;
        if (step.flow == STEP_NEXT || step.flow == STEP_PADDING)
            continue;
        VECTOR_PUSH(&flow->transfers, transfer);
        if (transfer.is_direct)
            VECTOR_PUSH(&flow->direct, transfer);
    }
    VECTOR_SORT(&flow->direct, by_target);
    return flow;
}

void control_flow_deinit(struct control_flow *known)
{
    MAP_FOR_EACH(entry, &known->flows)
        flow_destroy(entry->value.pointer);
    map_deinit(&known->flows);
    map_deinit(&known->linked);
    known->transfers = 0;
}

void control_flow_trim(struct control_flow *known)
{
    if (known->transfers + known->flows.count + known->linked.count > MOST_TRANSFERS)
        control_flow_deinit(known);
}

struct function function_at(struct control_flow *known, struct target_view *view, uint64_t address)
{
    struct code_location location;
    if (!view->find_code(view, address, &location) || !location.function_end)
        return (struct function){0};
    struct function function = {location.function_start, location.function_end, NULL};
    uint64_t offset = location.offset - (address - function.start);
    if (known->set && !map_find(&known->flows, location.file, offset)) {
        struct function_flow *flow =
            decode(known->set, view, function.start, function.end - function.start);
        map_slot(&known->flows, location.file, offset)->pointer = flow;
        known->transfers += flow ? flow->transfers.count : 0;
    }
    function.flow = map_pointer(&known->flows, location.file, offset);
    return function;
}

// A stub jumps through its slot in the GOT, at once or after marking itself as a branch target.
static uint64_t read_slot(const struct instruction_set *set, struct target_view *view,
                          uint64_t address)
{
    uint8_t bytes[STUB_SIZE];
    size_t size = view->read_code(view, address, bytes, sizeof(bytes));
    struct step step = {0};
    if (!set->decode(bytes, size, address, &step))
        return address;
    size_t first = step.flow == STEP_NEXT || step.flow == STEP_PADDING ? step.length : 0;
    step = (struct step){0};
    uint64_t target = 0;
    if (!set->decode(bytes + first, size - first, address + first, &step) ||
        step.flow != STEP_INDIRECT_JUMP || !step.access.address.is_address ||
        view->read_data(view, (uint64_t)step.access.address.constant, &target, sizeof(target)) !=
            sizeof(target))
        return address;
    return target;
}

uint64_t control_flow_link(struct control_flow *known, struct target_view *view, uint64_t address)
{
    const union map_value *linked = map_find(&known->linked, view->process, address);
    if (linked)
        return linked->number;
    uint64_t target = read_slot(known->set, view, address);
    // Until its first call, a slot leads back into the PLT.
    if (target != address && function_at(known, view, target).start != target)
        return address;
    return map_slot(&known->linked, view->process, address)->number = target;
}

const struct transfer *function_transfer_before(struct function function, uint64_t address)
{
    const transfer_list *transfers = &function.flow->transfers;
    int64_t place = (int64_t)(address - function.start);
    size_t count = VECTOR_SEARCH(transfers, transfer, transfer->place < place);
    return count ? &transfers->items[count - 1] : NULL;
}

transfer_list function_transfers_to(struct function function, uint64_t first, uint64_t last)
{
    const transfer_list *direct = &function.flow->direct;
    int64_t low = (int64_t)(first - function.start), high = (int64_t)(last - function.start);
    size_t begin = VECTOR_SEARCH(direct, transfer, transfer->target < low);
    size_t end = VECTOR_SEARCH(direct, transfer, transfer->target <= high);
    return begin < end ? (transfer_list){direct->items + begin, end - begin, 0}
                       : (transfer_list){0};
}
