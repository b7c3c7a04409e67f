#include "pagesnoop/actions/advisor.h"

#include "pagesnoop/actions/promoter.h"
#include "pagesnoop/base/clock.h"
#include "pagesnoop/pages/memory_scan.h"

#define CATCH_UP_TIME (3 * SECOND)

enum {
    SURVEY_SAMPLES = 2 * LEAST_SAMPLES_TO_ADVISE,
    SURVEY_STRETCH = 8 // the most by which a survey is lengthened to get them
};

static void gather_fact(struct tally *tally, enum fact_kind kind, const void *fact)
{
    struct advisor *advisor = CONTAINER_OF(tally, struct advisor, gatherer);
    snapshot_index_add(&advisor->snapshots, kind, fact);
    if (kind == FACT_TOTALS)
        time_window_add_totals(&advisor->window, fact);
}

static struct error *gather_samples(struct tally *tally, const struct batch *batch)
{
    struct advisor *advisor = CONTAINER_OF(tally, struct advisor, gatherer);
    time_window_add_samples(&advisor->window, &advisor->heat, &advisor->collector.catalog, batch);
    return heat_check_limits(&advisor->heat);
}

static void sweep_gathered(struct tally *tally, struct sweep *sweep)
{
    struct advisor *advisor = CONTAINER_OF(tally, struct advisor, gatherer);
    heat_sweep(&advisor->heat, sweep);
    MAP_FOR_EACH(entry, &advisor->snapshots.processes)
        sweep_keep(sweep, FACT_PROCESS, entry->key);
}

void advisor_init(struct advisor *advisor)
{
    advisor_init_within(advisor, NULL);
}

void advisor_init_within(struct advisor *advisor, const struct filter *filter)
{
    *advisor = (struct advisor){
        .gatherer = {.columns = BLOCK_HEAT_COLUMNS,
                     .snapshots = true,
                     .fact = gather_fact,
                     .samples = gather_samples,
                     .sweep = sweep_gathered},
    };
    time_window_init(&advisor->window, filter);
    if (!time_window_is_whole(&advisor->window))
        advisor->gatherer.columns |= SAMPLE_BIT(SAMPLE_TIME);
    struct view_spec spec = {.filter = filter, .skip_pages = true};
    key_list_add(&spec.keys, KEY_PAGE_SIZE);
    collector_init(&advisor->collector, filter);
    advisor->collector.unshown_columns = SAMPLE_BIT(SAMPLE_SITE);
    advisor->view = collector_add_view(&advisor->collector, &spec);
    collector_add_tally(&advisor->collector, &advisor->gatherer);
    remarks_init(&advisor->remarks, &advisor->collector);
}

void advisor_deinit(struct advisor *advisor)
{
    advice_deinit(&advisor->advice);
    survey_deinit(&advisor->survey);
    pricer_deinit(&advisor->pricer);
    view_result_deinit(&advisor->overview);
    heat_deinit(&advisor->heat);
    remarks_deinit(&advisor->remarks);
    snapshot_index_deinit(&advisor->snapshots);
    collector_deinit(&advisor->collector);
}

// The capture reads as few processes as its budget allows. With sampling over, the rest cost the
// measurement nothing.
static void catch_up(struct advisor *advisor)
{
    const struct catalog *catalog = &advisor->collector.catalog;
    struct map due = {0}; // the processes with samples on base pages and no snapshot
    VECTOR_FOR_EACH(event, &advisor->heat.events) {
        VECTOR_FOR_EACH(block, &event->blocks) {
            const struct mapping *mapping = catalog_mapping(catalog, block->mapping);
            if (mapping && !block->huge &&
                !snapshot_index_process(&advisor->snapshots, mapping->process))
                map_slot(&due, mapping->process, 0);
        }
    }
    struct memory_scanner *scanner = due.count ? memory_scanner_create() : NULL;
    uint64_t deadline = clock_now() + CATCH_UP_TIME;
    MAP_FOR_EACH(entry, &due) {
        const struct process *process = catalog_process(catalog, entry->key);
        if (!process || clock_now() > deadline || !process_still_runs(catalog, process->id))
            continue;
        AUTO_MEMORY_SCAN struct memory_scan scan = {0};
        struct memory_scan_request request = {(pid_t)process->pid, process->id,
                                              .time = catalog->duration};
        AUTO_ERROR struct error *error = memory_scan_take(scanner, &request, &scan);
        if (!error)
            memory_scan_visit(&scan, snapshot_index_visit, &advisor->snapshots);
    }
    memory_scanner_destroy(scanner);
    map_deinit(&due);
}

struct error *advisor_sample(struct advisor *advisor, const struct session_options *options)
{
    struct session_options titled = *options;
    titled.is_titled = true;
    struct session session;
    struct error *error = session_open(&session, &titled);
    advisor->command_errno = session.command_errno;
    TRY(error);
    error = session_run(&session, &advisor->collector.sink);
    advisor->interrupted = session.interrupted;
    advisor->result = session.result;
    session_close(&session);
    TRY(error);
    options->listener->sampled(&advisor->collector.catalog);
    catch_up(advisor);
    pricer_init(&advisor->pricer, &advisor->collector.catalog);
    advisor->snapshots.live_prices = &advisor->pricer.live;
    return NULL;
}

// A target that gets little of a busy machine needs longer, unless that would not help either.
static bool has_surveyed(void *least_time, struct capture_progress progress)
{
    uint64_t least = *(uint64_t *)least_time;
    return progress.elapsed >= least &&
           (progress.samples >= SURVEY_SAMPLES ||
            progress.samples * SURVEY_STRETCH < LEAST_SAMPLES_TO_ADVISE);
}

struct error *advisor_survey(struct advisor *advisor, const struct session_options *options)
{
    struct session_options longer = *options;
    uint64_t least_time = options->capture.duration;
    longer.capture.duration = SURVEY_STRETCH * min_u64(least_time, UINT64_MAX / SURVEY_STRETCH);
    longer.should_stop = has_surveyed;
    longer.context = &least_time;
    return advisor_sample(advisor, &longer);
}

void advisor_conclude(struct advisor *advisor, const struct advice_options *options)
{
    view_finish(advisor->view, &advisor->overview);
    advice_init(&advisor->advice, &advisor->heat,
                time_window_catalog(&advisor->window, &advisor->collector.catalog),
                &advisor->snapshots, options);
    advisor->advice.is_of_window = !time_window_is_whole(&advisor->window);
    pricer_close(&advisor->pricer);
}

void advisor_find_waste(struct advisor *advisor, const struct target *target)
{
    AUTO_CHANGER struct changer changer;
    AUTO_ERROR struct error *error = changer_init_for(&changer, target, true);
    if (error || target->no_recursive || advisor->snapshots.is_of_code)
        return;
    pid_vector pids = {0};
    changer_list_family(&changer, &pids);
    survey_init(&advisor->survey);
    advisor->survey.deadline = clock_now() + CATCH_UP_TIME;
    error = survey_add(&advisor->survey, &pids, 0, NULL);
    VECTOR_FREE(&pids);
    struct waste fresh = waste_find(&advisor->survey.snapshots, NULL, NULL);
    struct waste *waste = &advisor->advice.waste;
    if (fresh.resident && (!advisor->survey.is_cut_short || fresh.resident > waste->resident))
        *waste = fresh;
}
