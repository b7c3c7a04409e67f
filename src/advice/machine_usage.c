#include "pagesnoop/advice/machine_usage.h"

#include <inttypes.h>

const char *const pool_state_names[POOL_STATES] = {"mapped", "unmapped_files", "other", "reserved",
                                                   "idle"};

void machine_usage_deinit(struct machine_usage *usage)
{
    VECTOR_FOR_EACH(service, &usage->services) {
        free(service->cgroup);
        free(service->comm);
    }
    VECTOR_FOR_EACH(pool, &usage->pools) {
        VECTOR_FOR_EACH(holder, &pool->holders)
            free(holder->name);
        VECTOR_FREE(&pool->holders);
        VECTOR_FREE(&pool->nodes);
    }
    VECTOR_FREE(&usage->services);
    VECTOR_FREE(&usage->pools);
    free(TAKE(usage->thp_policy));
}

void service_usage_add(struct service_usage *sum, const struct service_usage *more)
{
    sum->processes += more->processes;
    sum->zero_bytes += more->zero_bytes;
    sum->unsearched += more->unsearched;
    for (int kind = 0; kind < PAGE_KIND_COUNT; kind++)
        sum->bytes[kind] += more->bytes[kind];
}

uint64_t service_resident(const struct service_usage *service)
{
    return service->bytes[PAGE_KIND_BASE] + service->bytes[PAGE_KIND_THP] +
           service->bytes[PAGE_KIND_HUGETLB];
}

struct optional service_zeros(const struct service_usage *service)
{
    return service->unsearched <= service->zero_bytes / 20 ? optional_of(service->zero_bytes)
                                                           : (struct optional){0};
}

static void summarize_size(struct table *table, const char *group, const char *name,
                           struct optional bytes)
{
    VECTOR_PUSH(&table->summary,
                (struct summary_field){group, name, CELL_SIZE, cell_optional(bytes)});
}

static void summarize_pool(struct table *table, const struct pool_usage *pool)
{
    const char *group = table_printf(table, "pools.%" PRIu64, pool->page_size);
    summarize_size(table, group, "total", optional_of(pool->total));
    for (int state = 0; state < POOL_STATES; state++)
        summarize_size(table, group, pool_state_names[state], pool->bytes[state]);
    VECTOR_FOR_EACH(part, &pool->nodes) {
        const char *node = table_printf(table, "%s.nodes.%u", group, part->node);
        summarize_size(table, node, "total", optional_of(part->total));
        summarize_size(table, node, "free", optional_of(part->unused));
    }
}

void machine_usage_tabulate(const struct machine_usage *usage, struct table *table)
{
    static const struct column columns[] = {
        {.name = "cgroup", .type = CELL_NAME},
        {.name = "processes", .title = "PROCS", .type = CELL_COUNT, .flags = COLUMN_MINOR},
        {.name = "pid", .type = CELL_ID, .flags = COLUMN_MINOR},
        {.name = "comm", .type = CELL_NAME, .flags = COLUMN_MINOR},
        {.name = "base_bytes", .title = "BASE", .type = CELL_SIZE},
        {.name = "thp_bytes", .title = "THP", .type = CELL_SIZE},
        {.name = "hugetlb_bytes", .title = "HUGETLB", .type = CELL_SIZE},
        {.name = "zero_bytes", .title = "ZEROS", .type = CELL_SIZE, .flags = COLUMN_KEY},
        {.name = "reason", .title = "WHY NOT HUGE", .type = CELL_TEXT, .flags = COLUMN_HIDE_EMPTY},
    };
    table_add_columns(table, columns, ARRAY_SIZE(columns));
    VECTOR_FOR_EACH(service, &usage->services) {
        AUTO_FREE char *reasons = reasons_join(service->reasons);
        struct cell cells[ARRAY_SIZE(columns)] = {
            cell_text(service->cgroup),
            cell_number(service->processes),
            cell_number(service->pid),
            cell_text(service->comm),
            cell_number(service->bytes[PAGE_KIND_BASE]),
            cell_number(service->bytes[PAGE_KIND_THP]),
            cell_number(service->bytes[PAGE_KIND_HUGETLB]),
            cell_optional(service_zeros(service)),
            cell_text(table_keep(table, reasons)),
        };
        memcpy(table_add_row(table), cells, sizeof(cells));
    }
    const struct service_usage *total = &usage->total;
    table_summarize(table, "processes", CELL_COUNT, cell_number(total->processes));
    table_summarize(table, "unreadable", CELL_COUNT, cell_number(usage->unreadable));
    table_summarize(table, "complete", CELL_BOOLEAN,
                    cell_number(!usage->unreadable && !usage->is_partial));
    summarize_size(table, NULL, "base_bytes", optional_of(total->bytes[PAGE_KIND_BASE]));
    summarize_size(table, NULL, "thp_bytes", optional_of(total->bytes[PAGE_KIND_THP]));
    summarize_size(table, NULL, "hugetlb_bytes", optional_of(total->bytes[PAGE_KIND_HUGETLB]));
    summarize_size(table, NULL, "zero_bytes", service_zeros(total));
    VECTOR_FOR_EACH(pool, &usage->pools)
        summarize_pool(table, pool);
}
