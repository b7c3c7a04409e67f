#include "pagesnoop/output/prometheus.h"

#include "pagesnoop/output/escape.h"
#include "pagesnoop/query/selection.h"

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
    uint64_t last_sampled; // the end of that interval; 0 until its first has ended
    double weight;         // in the current interval
    VECTOR(struct series) series;
};

struct prometheus {
    struct interval_aggregator aggregator;
    const struct filter *filter;
    struct selector *selector; // this and the map are of the current interval
    struct map index_of_id;
    size_t cgroup_limit;
    // Real paths start with a slash, so "other" cannot be mistaken for one.
    struct cgroup_counters other;
    VECTOR(struct cgroup_counters) cgroups;
    uint64_t unaddressed[CAUSE_COUNT];
    uint64_t time;
};

static void cgroup_counters_deinit(struct cgroup_counters *cgroup)
{
    free(cgroup->path);
    VECTOR_FREE(&cgroup->series);
}

void prometheus_destroy(struct interval_aggregator *aggregator)
{
    if (!aggregator)
        return;
    struct prometheus *metrics = CONTAINER_OF(aggregator, struct prometheus, aggregator);
    selector_destroy(metrics->selector);
    map_deinit(&metrics->index_of_id);
    VECTOR_FOR_EACH(cgroup, &metrics->cgroups)
        cgroup_counters_deinit(cgroup);
    VECTOR_FREE(&metrics->cgroups);
    cgroup_counters_deinit(&metrics->other);
    free(metrics);
}

static struct cgroup_counters *find_cgroup(struct prometheus *metrics,
                                           const struct catalog *catalog, uint64_t id)
{
    union map_value *index = map_slot(&metrics->index_of_id, id, 0);
    if (!index->number) {
        const char *path = id ? catalog_cgroup(catalog, id)->path : "";
        while (index->number < metrics->cgroups.count &&
               strcmp(metrics->cgroups.items[index->number].path, path) != 0)
            index->number++;
        if (index->number++ == metrics->cgroups.count)
            VECTOR_PUSH(&metrics->cgroups, (struct cgroup_counters){.path = xstrdup(path)});
    }
    return &metrics->cgroups.items[index->number - 1];
}

static void count(struct cgroup_counters *cgroup, struct series more)
{
    cgroup->weight += more.weight;
    VECTOR_FOR_EACH(series, &cgroup->series) {
        if (series->event == more.event && series->page_size == more.page_size &&
            series->page_kind == more.page_kind) {
            series->samples += more.samples;
            series->weight += more.weight;
            return;
        }
    }
    VECTOR_PUSH(&cgroup->series, more);
}

static void add_samples(struct interval_aggregator *aggregator, const struct catalog *catalog,
                        const struct batch *batch)
{
    struct prometheus *metrics = CONTAINER_OF(aggregator, struct prometheus, aggregator);
    if (!metrics->selector)
        metrics->selector = selector_create(metrics->filter, catalog);
    size_t selected = 0;
    uint64_t *const *columns = batch->columns;
    for (const uint32_t *i = selector_run(metrics->selector, batch, &selected); selected--; i++)
        count(find_cgroup(metrics, catalog, columns[SAMPLE_CGROUP][*i]),
              (struct series){columns[SAMPLE_EVENT][*i], shift_size(columns[SAMPLE_PAGE_SHIFT][*i]),
                              columns[SAMPLE_PAGE_KIND][*i], 1, batch_weight(batch, *i)});
}

// Those that have series already, and then the busiest.
static int by_claim(const void *left, const void *right)
{
    const struct cgroup_counters *a = left, *b = right;
    if (a->last_sampled || b->last_sampled)
        return a->last_sampled && b->last_sampled ? strcmp(a->path, b->path)
               : a->last_sampled                  ? -1
                                                  : 1;
    return (a->weight < b->weight) - (a->weight > b->weight);
}

static void limit_cgroups(struct prometheus *metrics)
{
    size_t kept = 0;
    VECTOR_SORT(&metrics->cgroups, by_claim);
    VECTOR_FOR_EACH(cgroup, &metrics->cgroups) {
        if (cgroup->weight > 0)
            cgroup->last_sampled = metrics->time;
        cgroup->weight = 0;
        bool is_idle = metrics->time - cgroup->last_sampled >= PROMETHEUS_IDLE_TIME;
        if (!is_idle && kept < metrics->cgroup_limit) {
            metrics->cgroups.items[kept++] = *cgroup;
            continue;
        }
        for (size_t i = 0; !is_idle && i < cgroup->series.count; i++)
            count(&metrics->other, cgroup->series.items[i]);
        cgroup_counters_deinit(cgroup);
    }
    metrics->cgroups.count = kept;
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

static void append_metrics(struct buffer *out, const struct prometheus *metrics,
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

static char *render(struct interval_aggregator *aggregator, const struct interval *interval)
{
    struct prometheus *metrics = CONTAINER_OF(aggregator, struct prometheus, aggregator);
    metrics->time = interval->end;
    for (int cause = 0; cause < CAUSE_COUNT; cause++)
        metrics->unaddressed[cause] += interval->result.summary.unaddressed[cause];
    selector_destroy(TAKE(metrics->selector));
    map_deinit(&metrics->index_of_id);
    limit_cgroups(metrics);
    struct buffer text = {0};
    append_metrics(&text, metrics, &interval->catalog);
    return buffer_text(&text);
}

struct interval_aggregator *prometheus_create(size_t cgroup_limit, const struct filter *filter)
{
    column_set columns = view_columns(
        &(struct view_spec){.keys = {{KEY_CGROUP, KEY_PAGE_KIND}, 2}, .filter = filter});
    struct prometheus *metrics = xmalloc(sizeof(*metrics));
    *metrics = (struct prometheus){.aggregator = {columns, add_samples, render},
                                   .filter = filter,
                                   .cgroup_limit = cgroup_limit,
                                   .other.path = xstrdup("other")};
    return &metrics->aggregator;
}

static void append_gauge(struct buffer *out, const char *name, const char *const labels[4],
                         uint64_t value)
{
    buffer_printf(out, "pagesnoop_%s", name);
    for (size_t i = 0; i < 4 && labels[i]; i += 2)
        append_label(out, i ? ',' : '{', labels[i], labels[i + 1]);
    buffer_printf(out, "} %" PRIu64 "\n", value);
}

#define GAUGE(out, name, value, ...) append_gauge(out, name, (const char *[4]){__VA_ARGS__}, value)

static void append_services(struct buffer *out, const struct machine_usage *usage, size_t limit)
{
    size_t count = min_u64(usage->services.count, limit + 1);
    AUTO_FREE struct service_usage *services = xcalloc(count + 1, sizeof(*services));
    for (size_t i = 0; i < usage->services.count; i++) {
        struct service_usage *sum = &services[min_u64(i, limit)];
        service_usage_add(sum, &usage->services.items[i]);
        sum->cgroup = i < limit ? usage->services.items[i].cgroup : "other";
    }
    begin_family(out, "resident_bytes", "gauge", "Resident memory. A shared page counts once.");
    for (size_t i = 0; i < count; i++)
        for (int kind = PAGE_KIND_BASE; kind <= PAGE_KIND_HUGETLB; kind++)
            GAUGE(out, "resident_bytes", services[i].bytes[kind], "cgroup", services[i].cgroup,
                  "page_kind", page_kind_names[kind]);
    begin_family(out, "zero_bytes", "gauge", "Zero filling in transparent huge pages.");
    for (size_t i = 0; i < count; i++)
        if (service_zeros(&services[i]).known)
            GAUGE(out, "zero_bytes", services[i].zero_bytes, "cgroup", services[i].cgroup);
}

static void append_pools(struct buffer *out, const struct machine_usage *usage)
{
    begin_family(out, "hugetlb_bytes", "gauge", "Each hugetlb pool. Its states add up to it.");
    VECTOR_FOR_EACH(pool, &usage->pools) {
        AUTO_FREE char *size = xasprintf("%" PRIu64, pool->page_size);
        for (int state = 0; state < POOL_STATES; state++)
            if (pool->bytes[state].known)
                GAUGE(out, "hugetlb_bytes", pool->bytes[state].value, "page_size", size, "state",
                      pool_state_names[state]);
    }
    for (int is_free = 0; is_free < 2; is_free++) {
        const char *name = is_free ? "hugetlb_node_free_bytes" : "hugetlb_node_bytes";
        begin_family(out, name, "gauge",
                     is_free ? "What is reserved or idle of that." : "A node's part of a pool.");
        VECTOR_FOR_EACH(pool, &usage->pools) {
            AUTO_FREE char *size = xasprintf("%" PRIu64, pool->page_size);
            VECTOR_FOR_EACH(part, &pool->nodes) {
                AUTO_FREE char *node = xasprintf("%u", part->node);
                GAUGE(out, name, is_free ? part->unused : part->total, "page_size", size, "node",
                      node);
            }
        }
    }
}

char *prometheus_of_machine(const struct machine_usage *usage, size_t limit)
{
    struct buffer out = {0};
    append_services(&out, usage, limit);
    append_pools(&out, usage);
    append_single(&out, "unreadable_processes", "gauge", "Left out for lack of permission.",
                  usage->unreadable);
    return buffer_text(&out);
}
