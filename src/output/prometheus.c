#include "pagesnoop/output/prometheus.h"

#include "pagesnoop/output/escape.h"

#include <inttypes.h>
#include <string.h>

struct series {
    uint64_t event, page_size;
    enum page_kind page_kind;
    uint64_t samples;
    double weight;
};

struct cgroup_counters {
    char *path;
    uint64_t last_sampled;
    VECTOR(struct series) series;
};

struct prometheus {
    size_t cgroup_limit;
    // Real paths start with a slash, so "other" cannot be mistaken for one.
    struct cgroup_counters other;
    VECTOR(struct cgroup_counters) cgroups;
    uint64_t unaddressed[CAUSE_COUNT];
    uint64_t time;
};

struct prometheus *prometheus_create(size_t cgroup_limit)
{
    struct prometheus *metrics = xcalloc(1, sizeof(*metrics));
    metrics->cgroup_limit = cgroup_limit;
    metrics->other.path = xstrdup("other");
    return metrics;
}

static void cgroup_counters_deinit(struct cgroup_counters *cgroup)
{
    free(cgroup->path);
    VECTOR_FREE(&cgroup->series);
}

void prometheus_destroy(struct prometheus *metrics)
{
    if (!metrics)
        return;
    VECTOR_FOR_EACH(cgroup, &metrics->cgroups)
        cgroup_counters_deinit(cgroup);
    VECTOR_FREE(&metrics->cgroups);
    cgroup_counters_deinit(&metrics->other);
    free(metrics);
}

static struct cgroup_counters *find_cgroup(struct prometheus *metrics, const char *path)
{
    VECTOR_FOR_EACH(cgroup, &metrics->cgroups)
        if (!strcmp(cgroup->path, path))
            return cgroup;
    if (metrics->cgroups.count >= metrics->cgroup_limit)
        return &metrics->other;
    VECTOR_PUSH(&metrics->cgroups, (struct cgroup_counters){.path = xstrdup(path)});
    return &metrics->cgroups.items[metrics->cgroups.count - 1];
}

static void count_share(struct cgroup_counters *cgroup, uint64_t event,
                        const struct size_share *share)
{
    VECTOR_FOR_EACH(series, &cgroup->series) {
        if (series->event == event && series->page_size == share->page_size &&
            series->page_kind == share->page_kind) {
            series->samples += share->samples;
            series->weight += share->weight;
            return;
        }
    }
    VECTOR_PUSH(&cgroup->series, (struct series){event, share->page_size, share->page_kind,
                                                 share->samples, share->weight});
}

static void drop_idle_cgroups(struct prometheus *metrics)
{
    size_t kept = 0;
    VECTOR_FOR_EACH(cgroup, &metrics->cgroups) {
        if (metrics->time - cgroup->last_sampled < PROMETHEUS_IDLE_TIME)
            metrics->cgroups.items[kept++] = *cgroup;
        else
            cgroup_counters_deinit(cgroup);
    }
    metrics->cgroups.count = kept;
}

void prometheus_add(struct prometheus *metrics, const struct interval *interval)
{
    const struct view_result *result = &interval->result;
    metrics->time = interval->end;
    for (size_t row = 0; row < result->table.row_count; row++) {
        const struct cell *path = table_row(&result->table, row);
        struct cgroup_counters *cgroup = find_cgroup(metrics, path->known ? path->text : "");
        cgroup->last_sampled = metrics->time;
        for (size_t i = 0; i < result->rows[row].size_count; i++)
            count_share(cgroup, result->rows[row].event, &result->rows[row].sizes[i]);
    }
    for (int cause = 0; cause < CAUSE_COUNT; cause++)
        metrics->unaddressed[cause] += result->summary.unaddressed[cause];
    drop_idle_cgroups(metrics);
}

// `before` is the brace or the comma. What is unknown is empty, which Prometheus reads as absent.
static void append_label(struct buffer *out, char before, const char *name, const char *value)
{
    AUTO_FREE char *harmless = escape(value ? value : "", ESCAPE_NAME);
    buffer_printf(out, "%c%s=\"", before, name);
    for (const char *next = harmless; *next; next++)
        buffer_printf(out, "%s%c", *next == '"' || *next == '\\' ? "\\" : "", *next);
    buffer_printf(out, "\"");
}

static void begin_family(struct buffer *out, const char *name, const char *type, const char *help)
{
    buffer_printf(out, "# HELP pagesnoop_%s %s\n# TYPE pagesnoop_%s %s\n", name, help, name, type);
}

static void append_single(struct buffer *out, const char *name, const char *type, const char *help,
                          uint64_t value)
{
    begin_family(out, name, type, help);
    buffer_printf(out, "pagesnoop_%s %" PRIu64 "\n", name, value);
}

static void append_cgroup(struct buffer *out, const char *name, bool weights,
                          const struct cgroup_counters *cgroup, const struct catalog *catalog)
{
    for (size_t i = 0; i < cgroup->series.count; i++) {
        const struct series *series = &cgroup->series.items[i];
        const struct event *event = catalog_event(catalog, series->event);
        AUTO_FREE char *size = series->page_size ? xasprintf("%" PRIu64, series->page_size) : NULL;
        buffer_printf(out, "pagesnoop_%s", name);
        append_label(out, '{', "cgroup", cgroup->path);
        append_label(out, ',', "page_size", size);
        append_label(out, ',', "page_kind", page_kind_names[series->page_kind]);
        append_label(out, ',', "event", event ? event->name : NULL);
        buffer_printf(out, "} %.0f\n", weights ? series->weight : (double)series->samples);
    }
}

static void append_by_cgroup(struct buffer *out, const struct prometheus *metrics,
                             const struct catalog *catalog, bool weights)
{
    const char *name = weights ? "sample_weight_total" : "samples_total";
    begin_family(out, name, "counter",
                 weights ? "The sum of those samples' periods. Take shares of this, per event."
                         : "Samples with an address or a mapping. The page size is in bytes.");
    for (size_t i = 0; i < metrics->cgroups.count; i++)
        append_cgroup(out, name, weights, &metrics->cgroups.items[i], catalog);
    append_cgroup(out, name, weights, &metrics->other, catalog);
}

void prometheus_append(struct buffer *out, const struct prometheus *metrics,
                       const struct catalog *catalog)
{
    const struct header *header = catalog->header;
    begin_family(out, "info", "gauge", "Always 1. The labels give the source and the version.");
    buffer_printf(out, "pagesnoop_info");
    append_label(out, '{', "source", header->source);
    append_label(out, ',', "version", PAGESNOOP_VERSION);
    buffer_printf(out, "} 1\n");

    append_by_cgroup(out, metrics, catalog, false);
    append_by_cgroup(out, metrics, catalog, true);

    begin_family(out, "unaddressed_samples_total", "counter", "Samples without an address.");
    for (int cause = CAUSE_NONE + 1; cause < CAUSE_COUNT; cause++)
        buffer_printf(out, "pagesnoop_unaddressed_samples_total{cause=\"%s\"} %" PRIu64 "\n",
                      cause_names[cause], metrics->unaddressed[cause]);
    append_single(out, "lost_records_total", "counter", "Records lost to full buffers.",
                  catalog->lost);
    append_single(out, "throttles_total", "counter", "Times that the kernel throttled sampling.",
                  catalog->throttled);
    append_single(out, "base_page_size_bytes", "gauge", "Any larger page is a huge page.",
                  header->base_page_size);
    append_single(out, "last_interval_timestamp_seconds", "gauge",
                  "When the latest interval ended, in seconds since the epoch.",
                  (header->start_time + metrics->time) / SECOND);
}
