#include "pagesnoop/query/summary.h"
#include "pagesnoop/query/batch_scan.h"

void summary_builder_deinit(struct summary_builder *builder)
{
    shares_deinit(&builder->shares);
}

bool event_has_huge_share(const struct event *event)
{
    return event && event->meaning != MEANING_FAULT;
}

bool summary_builder_count(struct summary_builder *builder, const struct catalog *catalog,
                           const struct batch *batch)
{
    struct summary *counts = &builder->counts;
    uint64_t event_id = 0, addressed = 0, sampled_time = 0, addressed_time = 0;
    uint64_t unrecovered = summary_unrecovered(counts);
    bool is_time = false;
    column_set columns =
        SAMPLE_BIT(SAMPLE_EVENT) | SAMPLE_BIT(SAMPLE_CAUSE) | SAMPLE_BIT(SAMPLE_PERIOD);
    size_t alike = varying_columns(batch, columns) ? 1 : batch->count;
    for (size_t i = 0; i < batch->count; i += alike) {
        if (batch->columns[SAMPLE_EVENT][i] != event_id) {
            event_id = batch->columns[SAMPLE_EVENT][i];
            const struct event *event = catalog_event(catalog, event_id);
            is_time = event && event->meaning == MEANING_CPU_TIME;
        }
        uint64_t cause = batch->columns[SAMPLE_CAUSE][i],
                 time = is_time ? alike * batch->columns[SAMPLE_PERIOD][i] : 0;
        sampled_time += time;
        if (cause != CAUSE_NONE) {
            counts->unaddressed[cause] += alike;
            continue;
        }
        addressed += alike;
        addressed_time += time;
    }
    for (size_t i = 0; catalog->header->is_of_stalls && i < batch->count; i++) {
        counts->stall_time += batch->columns[SAMPLE_PERIOD][i];
        counts->max_stall = max_u64(counts->max_stall, batch->columns[SAMPLE_PERIOD][i]);
    }
    counts->samples += batch->count;
    counts->addressed += addressed;
    counts->sampled_time += sampled_time;
    counts->addressed_time += addressed_time;
    return summary_unrecovered(counts) > unrecovered;
}

void summary_builder_add_unplaced(struct summary_builder *builder, const struct batch *batch,
                                  const uint32_t *indexes, size_t count)
{
    for (const uint32_t *i = indexes; i < indexes + count; i++) {
        struct evidence *evidence =
            &shares_of_event(&builder->shares, batch->columns[SAMPLE_EVENT][*i])->evidence;
        evidence->samples++;
        evidence->unplaced[batch->columns[SAMPLE_CAUSE][*i]] += batch_weight(batch, *i);
    }
}

static uint64_t choose_huge_event(const struct map *events, const struct catalog *catalog)
{
    uint64_t chosen = 0, most = 0;
    for (uint64_t id = 1; id <= catalog->last_id[FACT_EVENT]; id++) {
        const struct event_share *share = map_pointer(events, id, 0);
        if (share && event_has_huge_share(catalog_event(catalog, id)) &&
            (!chosen || share->samples > most)) {
            most = share->samples;
            chosen = id;
        }
    }
    return chosen;
}

struct summary summary_builder_finish(const struct summary_builder *builder,
                                      const struct catalog *catalog)
{
    struct summary summary = builder->counts;
    summary.duration = catalog->duration;
    summary.is_of_stalls = catalog->header && catalog->header->is_of_stalls;
    summary.lost = catalog->lost;
    summary.throttled = catalog->throttled;
    summary.complete = catalog->complete;
    summary.totals = catalog->totals;
    AUTO(map_free_all) struct map events = shares_by_event(&builder->shares, catalog);
    summary.huge_event = choose_huge_event(&events, catalog);
    summary.only_faults = catalog->last_id[FACT_EVENT] > 0;
    for (uint64_t id = 1; id <= catalog->last_id[FACT_EVENT]; id++)
        summary.only_faults &= !event_has_huge_share(catalog_event(catalog, id));

    MAP_FOR_EACH(entry, &events) {
        const struct event_share *share = entry->value.pointer;
        summary.selected += share->samples;
        summary.unsized += share->unsized;
        if (entry->key != summary.huge_event)
            continue;
        summary.all = share->all;
        summary.large = share->large;
        evidence_add(&summary.evidence, &share->evidence);
    }

    summary_set_duty(&summary, &catalog->duty, catalog->duration);
    summary.unsampled_time = evidence_unsampled_time(catalog, summary.sampled_time);
    summary_set_unsampled(&summary,
                          evidence_unsampled_ratio(catalog, summary.samples, summary.sampled_time));
    return summary;
}

void summary_set_duty(struct summary *summary, const struct duty *duty, uint64_t end)
{
    summary->bursts = duty->bursts;
    summary->share_off = duty_share_off(duty, end);
    summary->evidence.burst_noise = duty_noise(duty, end);
}

void summary_set_unsampled(struct summary *summary, double ratio)
{
    struct evidence *evidence = &summary->evidence;
    evidence->unsampled = 0;
    evidence->unsampled =
        ratio * (evidence->known + evidence->unsized + evidence_unplaced(evidence));
}

struct bounds summary_huge_bounds(const struct summary *summary, const struct huge_share *share)
{
    // What has a mapping but no size is in the share's own unknown, if it belongs there.
    const struct evidence *evidence = &summary->evidence;
    double anywhere = evidence_unplaced(evidence) - evidence->unplaced[CAUSE_MAPPING_ONLY];
    return evidence_bounds(evidence, share->huge, share->base, share->unknown + anywhere);
}

uint64_t summary_unrecovered(const struct summary *summary)
{
    return summary->samples - summary->addressed - summary->unaddressed[CAUSE_NO_ACCESS];
}

static void describe_text(struct table *table, const char *name, const char *text)
{
    table_summarize(table, name, CELL_NAME, cell_text(table_keep(table, text)));
}

void summary_describe(const struct summary *summary, const struct catalog *catalog,
                      struct table *table)
{
    const struct header *header = catalog->header ? catalog->header : &(const struct header){0};
    const struct totals *totals = &summary->totals;
    describe_text(table, "source", header->source);
    if (header->calibration)
        describe_text(table, "calibration", header->calibration);
    table_summarize(table, "duration", CELL_TIME, cell_number(summary->duration));
    table_summarize(table, "samples", CELL_COUNT, cell_number(summary->samples));
    table_summarize(table, "addressed", CELL_COUNT, cell_number(summary->addressed));
    for (int cause = CAUSE_NONE + 1; cause < CAUSE_COUNT; cause++)
        VECTOR_PUSH(&table->summary,
                    (struct summary_field){"unaddressed", cause_names[cause], CELL_COUNT,
                                           cell_number(summary->unaddressed[cause])});
    table_summarize(table, "lost", CELL_COUNT, cell_number(summary->lost));
    table_summarize(table, "throttled", CELL_COUNT, cell_number(summary->throttled));
    table_summarize(table, "complete", CELL_BOOLEAN, cell_number(summary->complete));
    table_summarize(table, "user_time", CELL_TIME, cell_optional(totals->user_time));
    table_summarize(table, "system_time", CELL_TIME, cell_optional(totals->system_time));
    table_summarize(table, "faults", CELL_COUNT, cell_optional(totals->faults));
    table_summarize(table, "huge_percent", CELL_PERCENT, huge_share_percent(&summary->all));
    table_summarize(table, "huge_percent_large", CELL_PERCENT, huge_share_percent(&summary->large));

    const struct event *event = catalog_event(catalog, summary->huge_event);
    describe_text(table, "huge_event", event ? event->name : NULL);
    table_summarize(table, "selected", CELL_COUNT, cell_number(summary->selected));
    table_summarize(table, "unknown_size", CELL_COUNT, cell_number(summary->unsized));
    table_summarize(table, "lost_samples", CELL_COUNT, cell_optional(totals->lost_samples));
    table_summarize(table, "cpu_time", CELL_TIME, cell_optional(totals->cpu_time));
    table_summarize(table, "dtlb_misses", CELL_COUNT, cell_optional(totals->dtlb_misses));
    table_summarize(table, "coverage", CELL_PERCENT, evidence_coverage(&summary->evidence));
    table_summarize(table, "unsampled_time", CELL_TIME, cell_optional(summary->unsampled_time));
    describe_text(table, "target", header->target);
    describe_text(table, "architecture", header->architecture);
    table_summarize(table, "base_page_size", CELL_SIZE, cell_nonzero(header->base_page_size));
    table_summarize(table, "pmd_size", CELL_SIZE, cell_nonzero(header->pmd_size));
    table_summarize(table, "duty", CELL_PERCENT, cell_percent(1 - summary->share_off, 1));
    if (summary->is_of_stalls) {
        table_summarize(table, "stall_time", CELL_TIME, cell_number(summary->stall_time));
        table_summarize(table, "max_stall", CELL_TIME, cell_nonzero(summary->max_stall));
    }
    VECTOR_FOR_EACH(warning, &catalog->warnings) {
        const char *text = table_keep(table, (*warning)->text);
        VECTOR_PUSH(&table->warnings, text);
    }
}

uint64_t totals_cpu_time(const struct totals *totals)
{
    if (totals->cpu_time.known)
        return totals->cpu_time.value;
    return totals->user_time.value + totals->system_time.value;
}

// Below this coverage, the share on huge pages is not given.
#define LEAST_COVERAGE 50

bool summary_share_is_open(const struct summary *summary)
{
    struct cell coverage = evidence_coverage(&summary->evidence);
    return coverage.known && coverage.real < LEAST_COVERAGE;
}

bool totals_show_sleep(const struct totals *totals)
{
    return !totals->was_cut_off && (totals->cpu_time.known || totals->user_time.known) &&
           totals_cpu_time(totals) < totals->time / 20;
}
