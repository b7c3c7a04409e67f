#include "pipeline/deferred_chains.h"

#include "pagesnoop/base/alloc.h"

struct chain {
    size_t size;
    uint8_t bytes[];
};

void deferred_chains_deinit(struct deferred_chains *chains)
{
    map_free_all(&chains->by_cookie);
}

void deferred_chains_keep(struct deferred_chains *chains, const struct perf_record *record)
{
    struct cursor in = record->deferred.chain;
    struct chain *chain = xmalloc(sizeof(*chain) + in.left);
    chain->size = in.left;
    cursor_read(&in, chain->bytes, chain->size);
    deferred_chains_drop(chains, record);
    map_slot(&chains->by_cookie, record->deferred.cookie, record->tid)->pointer = chain;
}

void deferred_chains_drop(struct deferred_chains *chains, const struct perf_record *record)
{
    free(map_pointer(&chains->by_cookie, record->deferred.cookie, record->tid));
    map_remove(&chains->by_cookie, record->deferred.cookie, record->tid);
}

struct cursor deferred_chains_find(const struct deferred_chains *chains, uint32_t tid,
                                   uint64_t cookie)
{
    const struct chain *chain = map_pointer(&chains->by_cookie, cookie, tid);
    return chain ? cursor_over(chain->bytes, chain->size) : (struct cursor){0};
}
