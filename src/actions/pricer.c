#include "pagesnoop/actions/pricer.h"

#include "pagesnoop/advice/sampled_mappings.h"
#include "pagesnoop/host/machine.h"
#include "pagesnoop/host/tasks.h"
#include "pagesnoop/pages/pagemap.h"
#include "pagesnoop/pages/precondition.h"

#include <sys/utsname.h>

enum {
    MOST_SHARERS_ASKED = 64
};

bool process_still_runs(const struct catalog *catalog, uint64_t id)
{
    const struct process *process = catalog_process(catalog, id);
    struct utsname machine;
    struct task_stat stat;
    return process && !uname(&machine) && !strcmp(machine.nodename, catalog->header->hostname) &&
           task_stat_read((pid_t)process->pid, 0, &stat) && stat.state != 'Z' &&
           !strcmp(stat.comm, process->name);
}

static struct examiner *examiner_of(struct pricer *pricer, uint64_t id)
{
    const union map_value *known = map_find(&pricer->examiners, id, 0);
    if (known)
        return known->pointer;
    struct examiner *examiner = NULL;
    if (process_still_runs(pricer->catalog, id)) {
        examiner = xmalloc(sizeof(*examiner));
        examiner_init(examiner, (pid_t)catalog_process(pricer->catalog, id)->pid);
    }
    return map_slot(&pricer->examiners, id, 0)->pointer = examiner;
}

// Where the object cannot be seen, a page is in it if any of its processes has the page mapped.
static uint64_t unmapped_by_all(struct pricer *pricer, const struct sampled_mapping *sampled,
                                struct block_part part)
{
    uint64_t page = machine_base_page_size(), count = (part.end - part.start) / page,
             absent = count;
    AUTO_FREE uint64_t *entries = xcalloc(count, sizeof(*entries));
    AUTO_FREE bool *seen = xcalloc(count, sizeof(*seen));
    for (size_t i = 0; absent && i < min_u64(sampled->sharer_count, MOST_SHARERS_ASKED); i++) {
        const struct mapping *sharer = sampled->sharers[i];
        uint64_t there = part.start + MAPPING_BIAS(sampled->mapping) - MAPPING_BIAS(sharer);
        const struct examiner *examiner = examiner_of(pricer, sharer->process);
        if (!examiner || there < sharer->start || there + count * page > sharer->end ||
            !pagemap_read(examiner->pagemap, there, entries, count))
            continue;
        for (size_t k = 0; k < count; k++) {
            absent -= !seen[k] && entries[k] & PAGEMAP_PRESENT;
            seen[k] |= (entries[k] & PAGEMAP_PRESENT) != 0;
        }
    }
    return absent * page;
}

static struct optional examine(struct pricer *pricer, const struct sampled_mapping *sampled,
                               struct block_part part, struct optional recorded)
{
    struct examiner *examiner = examiner_of(pricer, sampled->mapping->process);
    if (!examiner || examiner->pagemap < 0)
        return recorded;
    struct block_contents contents = block_examine(examiner, part.start, part.end, INQUIRY_PRICE);
    if (contents.kind == BLOCK_GONE) // memory that has been unmapped has nothing to fill
        return recorded.known ? recorded : optional_of(0);
    if (contents.kind == BLOCK_SHARED_OBJECT && !examiner->object.view && contents.holes)
        contents.holes = min_u64(contents.holes, unmapped_by_all(pricer, sampled, part));
    uint64_t extra = block_judge(&contents, false).extra, gaps = part.end - part.start - part.bytes;
    return optional_of(extra - min_u64(extra, gaps));
}

static struct optional look(struct live_prices *live, const struct sampled_mapping *sampled,
                            struct block_part part, struct optional recorded)
{
    struct pricer *pricer = CONTAINER_OF(live, struct pricer, live);
    uint64_t *kept = &map_slot(&pricer->prices, sampled->mapping->process, part.start)->number;
    if (!*kept) {
        struct optional price = examine(pricer, sampled, part, recorded);
        *kept = price.known ? price.value + 1 : 0;
    }
    return *kept ? optional_of(*kept - 1) : (struct optional){0};
}

void pricer_init(struct pricer *pricer, const struct catalog *catalog)
{
    *pricer = (struct pricer){.live.look = look, .catalog = catalog};
}

void pricer_close(struct pricer *pricer)
{
    MAP_FOR_EACH(entry, &pricer->examiners) {
        if (entry->value.pointer)
            examiner_deinit(entry->value.pointer);
        free(TAKE(entry->value.pointer));
    }
}

void pricer_deinit(struct pricer *pricer)
{
    pricer_close(pricer);
    map_deinit(&pricer->examiners);
    map_deinit(&pricer->prices);
}
