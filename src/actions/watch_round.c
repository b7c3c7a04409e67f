#include "actions/watch_round.h"

#include "pagesnoop/host/settings.h"
#include "pagesnoop/pages/memory_scan.h"

#define LONGEST_SCANNING SECOND

enum {
    LEAST_SAMPLES = 20 // the ranking takes no fewer
};

// One process's private memory, or a shared object and a process that maps it.
struct holder {
    uint64_t process;
    bool is_object;
    double samples; // on base pages
};

typedef VECTOR(struct holder) holders;

DEFINE_ORDER(most_sampled_first, struct holder, COMPARE(b->samples, a->samples))

static void list_holders(const struct taken_window *window, holders *list)
{
    AUTO(map_free_all) struct map found = {0};
    VECTOR_FOR_EACH(event, &window->heat.events) {
        VECTOR_FOR_EACH(block, &event->blocks) {
            const struct mapping *mapping = catalog_mapping(&window->catalog, block->mapping);
            if (!mapping)
                continue;
            struct holder *holder = map_record(&found, mapping_holder(mapping), 0, sizeof(*holder));
            // Of an object's processes, the one sampled last is the likeliest to be there still.
            holder->process = mapping->process;
            holder->is_object = mapping->shared;
            holder->samples += block->small.samples;
        }
    }
    MAP_FOR_EACH(entry, &found)
        VECTOR_PUSH(list, *(struct holder *)entry->value.pointer);
    VECTOR_SORT(list, most_sampled_first);
}

// Reading smaps is the dear part, so it is kept to the processes that the ranking could choose.
static void scan_processes(struct watch_round *round)
{
    holders list = {0};
    list_holders(&round->window, &list);
    struct memory_scanner *scanner = NULL;
    uint64_t deadline = clock_now() + LONGEST_SCANNING;
    VECTOR_FOR_EACH(holder, &list) {
        const struct process *process = catalog_process(&round->window.catalog, holder->process);
        if (!process || holder->samples < LEAST_SAMPLES || clock_now() > deadline ||
            snapshot_index_process(&round->snapshots, process->id))
            continue;
        scanner = scanner ?: memory_scanner_create();
        AUTO_MEMORY_SCAN struct memory_scan scan = {0};
        struct memory_scan_request request = {(pid_t)process->pid, .process = process->id};
        AUTO_ERROR struct error *error = memory_scan_take(scanner, &request, &scan);
        round->missed_object |= error && holder->is_object;
        if (error)
            continue;
        memory_scan_visit(&scan, snapshot_index_visit, &round->snapshots);
        VECTOR_PUSH(&round->scanned, request.pid);
    }
    if (scanner)
        thp_settings_read(&round->snapshots.settings);
    memory_scanner_destroy(scanner);
    VECTOR_FREE(&list);
}

void watch_round_init(struct watch_round *round, struct window *window)
{
    *round = (struct watch_round){0};
    window_take(window, &round->window);
    snapshot_index_add(&round->snapshots, FACT_HEADER, round->window.catalog.header);
    scan_processes(round);
    advice_init(&round->advice, &round->window.heat, &round->window.catalog, &round->snapshots,
                &(struct advice_options){.to_collapse = true});
    order_blocks(&round->advice, &round->blocks);
}

void watch_round_deinit(struct watch_round *round)
{
    VECTOR_FREE(&round->blocks);
    advice_deinit(&round->advice);
    VECTOR_FREE(&round->scanned);
    snapshot_index_deinit(&round->snapshots);
    taken_window_deinit(&round->window);
    *round = (struct watch_round){0};
}
