#include "pagesnoop/code/control_flow.h"

#include "pagesnoop/base/cleanup.h"

#define LARGEST_FUNCTION (256 * KIB)

enum {
    MOST_TRANSFERS = 128 << 10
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
    known->transfers = 0;
}

void control_flow_trim(struct control_flow *known)
{
    if (known->transfers + known->flows.count > MOST_TRANSFERS)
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
