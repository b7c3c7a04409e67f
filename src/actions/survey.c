#include "pagesnoop/actions/survey.h"

#include "pagesnoop/base/clock.h"
#include "pagesnoop/host/machine.h"
#include "pagesnoop/host/settings.h"
#include "pagesnoop/pages/folios.h"
#include "pagesnoop/pages/memory_scan.h"
#include "pagesnoop/pages/pagemap.h"
#include "pagesnoop/pages/residency.h"

#include <errno.h>

enum {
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
}

static void keep_fact(enum fact_kind kind, void *fact, void *snapshots)
{
    snapshot_index_add(snapshots, kind, fact);
}

static double resident_bytes(pid_t pid)
{
    struct footprint footprint;
    return footprint_read(pid, &footprint) ? (double)footprint.resident : 0;
}

struct error *survey_add(struct survey *survey, const pid_vector *pids, size_t named,
                         const struct listener *listener)
{
    struct snapshot_index *snapshots = &survey->snapshots;
    double all = 1;
    VECTOR_FOR_EACH(pid, pids)
        all += resident_bytes(*pid);
    uint64_t least_reads = min_u64(LEAST_ZERO_READS, 1 + PRECISE_ZERO_READS / (pids->count + 1));
    struct memory_scanner *scanner = memory_scanner_create();
    struct error *failure = NULL;
    bool fatal = false;
    for (size_t i = 0; i < pids->count && !fatal; i++) {
        pid_t pid = pids->items[i];
        if (snapshot_index_process(snapshots, pid) || (i >= named && pid == getpid()))
            continue;
        if ((survey->is_cut_short = survey->deadline && clock_now() > survey->deadline))
            break;
        AUTO_MEMORY_SCAN struct memory_scan scan = {0};
        uint64_t reads = saturate_u64(resident_bytes(pid) / all * PRECISE_ZERO_READS);
        struct memory_scan_request request = {
            .pid = pid,
            .process = pid,
            .is_survey = true,
            .is_brief = survey->minor && map_find(survey->minor, pid, 0),
            .zero_reads = max_u64(least_reads, min_u64(reads, PRECISE_ZERO_READS)),
            .proportional = &survey->proportional};
        AUTO_ERROR struct error *error = memory_scan_take(scanner, &request, &scan);
        if (!error) {
            memory_scan_visit(&scan, keep_fact, snapshots);
        } else if (i < named || error->errnum != ESRCH) {
            fatal = i < named;
            survey->unreadable++;
            failure = error_first(failure, TAKE(error));
        }
    }
    memory_scanner_destroy(scanner);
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
