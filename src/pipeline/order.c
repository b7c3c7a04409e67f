#include "pipeline/order.h"

#define SWAP(a, b)                   \
    do {                             \
        __typeof__(a) swapped = (a); \
        (a) = (b);                   \
        (b) = swapped;               \
    } while (0)

// Once sorted, neighbouring records come from different rings and lie far apart.
enum {
    PREFETCH_DISTANCE = 8,
    PREFETCH_STEP = 64,
    PREFETCHED_BYTES = 256
};

void order_deinit(struct order *order)
{
    buffer_deinit(&order->bytes);
    buffer_deinit(&order->spare_bytes);
    VECTOR_FREE(&order->records);
    VECTOR_FREE(&order->spare_records);
}

void order_push(struct order *order, uint64_t time, uint32_t event, const void *bytes,
                uint32_t size)
{
    order->shuffled |= time < order->latest;
    order->latest = max_u64(order->latest, time);
    VECTOR_PUSH(&order->records, (struct queued_record){time, order->bytes.size, size, event});
    buffer_append(&order->bytes, bytes, size);
}

static size_t end_of_run(const struct queued_record *records, size_t start, size_t count)
{
    size_t end = start + 1;
    while (end < count && records[end - 1].time <= records[end].time)
        end++;
    return min_u64(end, count);
}

// Merges neighbouring runs in pairs, and returns how many are left.
static size_t merge_runs(const struct queued_record *from, struct queued_record *to, size_t count)
{
    size_t runs = 0;
    for (size_t start = 0; start < count; runs++) {
        size_t middle = end_of_run(from, start, count);
        size_t end = end_of_run(from, middle, count);
        for (size_t left = start, right = middle; start < end; start++) {
            bool take_left = right == end || (left < middle && from[left].time <= from[right].time);
            to[start] = from[take_left ? left++ : right++];
        }
    }
    return runs;
}

// Each ring's records arrive already sorted, so merging those runs beats a general sort.
static void sort(struct order *order)
{
    size_t count = order->records.count;
    order->spare_records.count = 0;
    VECTOR_RESERVE(&order->spare_records, count);
    order->spare_records.count = count;
    while (order->shuffled) {
        order->shuffled = merge_runs(order->records.items, order->spare_records.items, count) > 1;
        SWAP(order->records, order->spare_records);
    }
}

static void prefetch(const struct order *order, size_t index)
{
    if (index >= order->records.count)
        return;
    const struct queued_record *record = &order->records.items[index];
    for (size_t at = 0; at < min_u64(record->size, PREFETCHED_BYTES); at += PREFETCH_STEP)
        __builtin_prefetch(order->bytes.bytes + record->offset + at);
}

void order_release(struct order *order, uint64_t time,
                   void (*take)(void *context, const struct queued_record *record,
                                const uint8_t *bytes),
                   void *context)
{
    if (order->shuffled)
        sort(order);
    struct queued_record *records = order->records.items;
    size_t done = 0;
    for (; done < order->records.count && records[done].time <= time; done++) {
        prefetch(order, done + PREFETCH_DISTANCE);
        take(context, &records[done], order->bytes.bytes + records[done].offset);
    }
    if (!done)
        return;

    order->records.count -= done;
    order->spare_bytes.size = 0;
    for (size_t i = 0; i < order->records.count; i++) {
        struct queued_record waiting = records[done + i];
        records[i] = waiting;
        records[i].offset = order->spare_bytes.size;
        buffer_append(&order->spare_bytes, order->bytes.bytes + waiting.offset, waiting.size);
    }
    // Copied back and not swapped, so that only one of the two buffers grows large.
    order->bytes.size = 0;
    buffer_append(&order->bytes, order->spare_bytes.bytes, order->spare_bytes.size);
}
