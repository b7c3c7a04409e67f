#include "store/lifetimes.h"

#include "store/rules.h"

enum {
    GROUP_IDS = 32
};

// Ids come in sequence, which the reader has checked.
static void note_use(struct lifetimes *lifetimes, enum fact_kind kind, uint64_t id)
{
    if (!id)
        return;
    uint32_t number = (uint32_t)((id - 1) / GROUP_IDS);
    if (number == lifetimes->groups[kind].count)
        VECTOR_PUSH(&lifetimes->groups[kind], (struct id_group){.number = number});
    lifetimes->groups[kind].items[number].last_chunk = lifetimes->chunks;
    lifetimes->last_id[kind] = max_u64(lifetimes->last_id[kind], id);
}

static struct error *note_fact(struct sink *sink, enum fact_kind kind, const void *fact)
{
    struct lifetimes *lifetimes = CONTAINER_OF(sink, struct lifetimes, sink);
    const struct fact_schema *schema = fact_schema(kind);
    if (fact_is_transient(kind))
        note_use(lifetimes, kind, *(const uint64_t *)fact);
    for (size_t i = 0; i < schema->field_count; i++)
        if (fact_is_transient(schema->fields[i].refers_to))
            note_use(lifetimes, schema->fields[i].refers_to, fact_number(fact, &schema->fields[i]));
    return NULL;
}

static struct error *note_samples(struct sink *sink, const struct batch *batch)
{
    for (column_set rest = batch->present; rest; rest &= rest - 1) {
        int column = __builtin_ctzll(rest);
        const uint64_t *ids = batch->columns[column];
        for (size_t i = 0; i < batch->count; i++)
            if (!i || ids[i] != ids[i - 1])
                note_use(CONTAINER_OF(sink, struct lifetimes, sink), column_refers_to(column),
                         ids[i]);
    }
    return NULL;
}

static struct error *end_chunk(struct sink *sink, uint64_t time)
{
    (void)time;
    CONTAINER_OF(sink, struct lifetimes, sink)->chunks++;
    return NULL;
}

void lifetimes_init(struct lifetimes *lifetimes, const struct sink *reader)
{
    *lifetimes = (struct lifetimes){.sink = {.snapshots = reader->snapshots,
                                             .fact = note_fact,
                                             .samples = reader->samples ? note_samples : NULL,
                                             .stalls = reader->stalls ? note_samples : NULL,
                                             .advance = end_chunk}};
    for (int column = 0; column < SAMPLE_COLUMN_COUNT; column++)
        if (fact_is_transient(column_refers_to(column)))
            lifetimes->sink.columns |= reader->columns & SAMPLE_BIT(column);
}

void lifetimes_deinit(struct lifetimes *lifetimes)
{
    for (int kind = 0; kind < FACT_KIND_COUNT; kind++)
        VECTOR_FREE(&lifetimes->groups[kind]);
}

DEFINE_ORDER(by_last_use, struct id_group,
             COMPARE(a->last_chunk, b->last_chunk) ?: COMPARE(a->number, b->number))

void lifetimes_finish(struct lifetimes *lifetimes)
{
    for (int kind = 0; kind < FACT_KIND_COUNT; kind++)
        VECTOR_SORT(&lifetimes->groups[kind], by_last_use);
}

struct error *lifetimes_retire(struct lifetimes *lifetimes, uint64_t chunks, struct sink *sink)
{
    for (int kind = 0; kind < FACT_KIND_COUNT; kind++) {
        size_t *done = &lifetimes->retired[kind];
        for (; *done < lifetimes->groups[kind].count &&
               lifetimes->groups[kind].items[*done].last_chunk < chunks;
             ++*done) {
            uint64_t first = (uint64_t)lifetimes->groups[kind].items[*done].number * GROUP_IDS + 1;
            for (uint64_t id = first; id < first + GROUP_IDS && id <= lifetimes->last_id[kind];
                 id++)
                TRY(sink->fact(sink, FACT_RETIREMENT, &(struct retirement){kind, id}));
        }
    }
    return NULL;
}
