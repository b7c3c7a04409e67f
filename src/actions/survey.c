#include "pagesnoop/actions/survey.h"

#include "pagesnoop/base/clock.h"
#include "pagesnoop/host/machine.h"
#include "pagesnoop/host/settings.h"
#include "pagesnoop/pages/folios.h"
#include "pagesnoop/pages/memory_scan.h"
#include "pagesnoop/pages/pagemap.h"
#include "pagesnoop/pages/residency.h"

#include <errno.h>
#include <pthread.h>

enum {
    MOST_READERS = 4, // threads
    PROCESSES_PER_READER = 64,
    LEAST_ZERO_READS = 512 // for one process among many
};

void survey_init(struct survey *survey)
{
    *survey = (struct survey){0};
    snapshot_index_add(&survey->snapshots, FACT_HEADER,
                       &(struct header){.base_page_size = machine_base_page_size(),
                                        .pmd_size = machine_pmd_size()});
    thp_settings_read(&survey->snapshots.settings);
}

void survey_deinit(struct survey *survey)
{
    snapshot_index_deinit(&survey->snapshots);
    map_deinit(&survey->proportional);
    map_deinit(&survey->shares);
}

static void keep_scan(struct survey *survey, pid_t pid, const struct memory_scan *scan)
{
    memory_scan_visit(scan, snapshot_index_visit, &survey->snapshots);
    map_slot(&survey->shares, pid, 0)->number = scan->share;
    MAP_FOR_EACH(entry, &scan->proportional)
        *map_slot(&survey->proportional, pid, entry->key) = entry->value;
}

static double resident_bytes(pid_t pid)
{
    struct footprint footprint;
    return footprint_read(pid, &footprint) ? (double)footprint.resident : 0;
}

// The kernel takes a millisecond to list a process's mappings, so several threads share thousands.
struct readers {
    struct survey *survey;
    const pid_vector *pids;
    size_t named;
    double resident;       // of all
    struct error **errors; // for each
    pthread_mutex_t lock;  // for the survey and `next`
    size_t next;
    struct map taken; // by pid
};

static struct memory_scan_request request_for(const struct readers *readers, pid_t pid)
{
    const struct map *minor = readers->survey->minor;
    uint64_t least = min_u64(LEAST_ZERO_READS, 1 + PRECISE_ZERO_READS / readers->pids->count);
    uint64_t reads = saturate_u64(resident_bytes(pid) / readers->resident * PRECISE_ZERO_READS);
    return (struct memory_scan_request){.pid = pid,
                                        .process = pid,
                                        .is_survey = true,
                                        .is_brief = minor && map_find(minor, pid, 0),
                                        .zero_reads =
                                            max_u64(least, min_u64(reads, PRECISE_ZERO_READS))};
}

static void *read_processes(void *context)
{
    struct readers *readers = context;
    struct survey *survey = readers->survey;
    struct memory_scanner *scanner = memory_scanner_create();
    pthread_mutex_lock(&readers->lock);
    while (readers->next < readers->pids->count) {
        size_t i = readers->next++;
        pid_t pid = readers->pids->items[i];
        if ((i >= readers->named && pid == getpid()) || map_slot(&readers->taken, pid, 0)->number++)
            continue;
        if ((survey->is_cut_short = survey->deadline && clock_now() > survey->deadline))
            break;
        pthread_mutex_unlock(&readers->lock);
        AUTO_MEMORY_SCAN struct memory_scan scan = {0};
        struct memory_scan_request request = request_for(readers, pid);
        readers->errors[i] = memory_scan_take(scanner, &request, &scan);
        pthread_mutex_lock(&readers->lock);
        if (!readers->errors[i])
            keep_scan(survey, pid, &scan);
    }
    pthread_mutex_unlock(&readers->lock);
    memory_scanner_destroy(scanner);
    return NULL;
}

static void read_all(struct readers *readers)
{
    VECTOR_FOR_EACH(pid, readers->pids)
        readers->resident += resident_bytes(*pid);
    pthread_t helpers[MOST_READERS - 1];
    size_t count = 0;
    while (count < min_u64(ARRAY_SIZE(helpers), readers->pids->count / PROCESSES_PER_READER) &&
           !pthread_create(&helpers[count], NULL, read_processes, readers))
        count++;
    read_processes(readers);
    while (count)
        pthread_join(helpers[--count], NULL);
    map_deinit(&readers->taken);
}

struct error *survey_add(struct survey *survey, const pid_vector *pids, size_t named,
                         const struct listener *listener)
{
    struct snapshot_index *snapshots = &survey->snapshots;
    AUTO_FREE struct error **errors = xcalloc(pids->count + 1, sizeof(struct error *));
    read_all(&(struct readers){survey, pids, named, .resident = 1, .errors = errors,
                               .lock = PTHREAD_MUTEX_INITIALIZER});
    struct error *failure = NULL;
    bool fatal = false;
    for (size_t i = 0; i < pids->count; i++) {
        AUTO_ERROR struct error *error = errors[i];
        if (error && (i < named || error->errnum != ESRCH)) {
            fatal |= i < named;
            survey->unreadable++;
            failure = error_first(failure, TAKE(error));
        }
    }
    if (failure && (fatal || !snapshots->processes.count))
        return failure;
    if (failure && listener)
        notify(listener, NOTICE_WARNING, "%zu of the processes are left out; %s",
               survey->unreadable, failure->message);
    error_destroy(failure);
    return NULL;
}

static bool add_run(const struct page_run *run, void *pages)
{
    page_union_add(pages, run->start, run->end, run->huge);
    return true;
}

bool survey_list_pages(const struct mapping_snapshot *mapping, struct page_union *pages)
{
    struct footprint footprint;
    if (!residency_can_walk(mapping) || !footprint_read((pid_t)mapping->process, &footprint))
        return false;
    AUTO_CLOSE int pagemap = pagemap_open(footprint.tid);
    return pagemap >= 0 && pagemap_walk(pagemap, mapping->start, mapping->end, 0, add_run, pages);
}

struct folio_census {
    struct folio_reader reader;
    int pagemap;
    uint64_t bytes[FOLIO_ORDERS];
};

static bool count_folios(const struct page_run *run, void *context)
{
    struct folio_census *census = context;
    uint64_t size = machine_base_page_size(), entries[512];
    for (uint64_t address = run->start; !run->huge && address < run->end;) {
        size_t count = min_u64((run->end - address) / size, ARRAY_SIZE(entries));
        if (!pagemap_read(census->pagemap, address, entries, count))
            return false;
        for (size_t i = 0; i < count; i++, address += size) {
            uint64_t pages = entries[i] & PAGEMAP_PRESENT
                                 ? folio_pages(&census->reader, entries[i] & PAGEMAP_FRAME)
                                 : 0;
            if (pages && pages * size < machine_pmd_size())
                census->bytes[log2_u64(pages)] += size;
        }
    }
    return true;
}

// This costs a system call for each folio, so it is done only where there can be something to find.
static void find_folios(struct memory_usage *usage)
{
    struct folio_reader reader;
    folio_reader_init(&reader);
    VECTOR_FOR_EACH(item, &usage->mappings) {
        if (reader.fd < 0 || !item->small || item->subject.mapping->backing != BACKING_ANON)
            continue;
        AUTO_CLOSE int pagemap = pagemap_open((pid_t)item->subject.pid);
        struct folio_census census = {reader, .pagemap = pagemap};
        if (pagemap >= 0 && pagemap_walk(pagemap, item->start, item->end, 0, count_folios, &census))
            memory_usage_add_folios(usage, item, census.bytes);
    }
    folio_reader_deinit(&reader);
}

void survey_usage(const struct survey *survey, bool merges_objects, struct memory_usage *usage)
{
    memory_usage_init(usage, &survey->snapshots, merges_objects ? survey_list_pages : NULL);
    if (smaller_thp_is_enabled(&survey->snapshots))
        find_folios(usage);
}
