#include "pagesnoop/output/machine_text.h"

#include "pagesnoop/advice/waste.h"
#include "pagesnoop/output/prometheus.h"

#include <inttypes.h>
#include <unistd.h>

enum {
    DEFAULT_ROWS = 10,
    MOST_HOLDERS = 3,
    LONGEST_NAME = 32,
    LEAST_TO_ADVISE = 64 << 20
};

// Its last part, which --cgroup takes too. A container's id is cut short, as its runtime shows it.
static const char *short_name(struct table *table, const char *cgroup)
{
    const char *leaf = strrchr(cgroup, '/') && cgroup[1] ? strrchr(cgroup, '/') + 1 : cgroup;
    for (const char *id = leaf; *id; id++)
        if (strspn(id, "0123456789abcdef") >= LONGEST_NAME)
            return table_printf(table, "%.*s", (int)(id - leaf) + 12, leaf);
    return leaf;
}

static struct short_text amount(uint64_t bytes)
{
    return bytes ? format_size(bytes) : (struct short_text){"none"};
}

static void print_title(struct printer *printer, const struct machine_usage *usage)
{
    const struct service_usage *total = &usage->total;
    uint64_t resident = service_resident(total);
    print_item(
        printer, TONE_BOLD, "", "%s process%s: %s resident, %.1f%% of it on huge pages%s%s",
        format_count(total->processes).text, total->processes == 1 ? "" : "es",
        format_size(resident).text,
        cell_percent((double)(resident - total->bytes[PAGE_KIND_BASE]), (double)resident).real,
        usage->thp_policy ? "; THP is on " : "", usage->thp_policy ?: "");
    if (usage->unreadable)
        print_item(printer, TONE_WARN, "", "%s more may not be read, and %s left out%s",
                   format_count(usage->unreadable).text, usage->unreadable == 1 ? "is" : "are",
                   geteuid() ? "; root sees all." : ".");
    if (usage->is_partial)
        print_item(printer, TONE_WARN, "",
                   "Those outside this PID namespace, or that /proc hides, are left out.");
}

static void print_holders(struct printer *printer, const struct pool_usage *pool, bool are_files)
{
    AUTO_TABLE struct table names = {0};
    AUTO_BUFFER struct buffer text = {0};
    size_t count = 0;
    VECTOR_FOR_EACH(holder, &pool->holders)
        if (holder->is_file == are_files && count++ < MOST_HOLDERS)
            buffer_printf(&text, "%s%s %s", text.size ? ", " : "",
                          are_files ? holder->name : short_name(&names, holder->name),
                          format_size(holder->bytes).text);
    if (count > MOST_HOLDERS)
        buffer_printf(&text, " and %zu more", count - MOST_HOLDERS);
    if (count)
        print_item(printer, are_files ? TONE_WARN : TONE_PLAIN, "  ", "%s %s: %s",
                   format_size(pool->bytes[are_files ? POOL_FILES : POOL_MAPPED].value).text,
                   are_files ? "in files of which no page is mapped" : "mapped",
                   buffer_text(&text));
}

static void print_pool(struct printer *printer, const struct pool_usage *pool)
{
    print_item(printer, TONE_BOLD, "", "Pool of %s pages: %s, of which %s is idle and %s reserved",
               format_size(pool->page_size).text, format_size(pool->total).text,
               amount(pool->bytes[POOL_IDLE].value).text,
               amount(pool->bytes[POOL_RESERVED].value).text);
    print_holders(printer, pool, false);
    print_holders(printer, pool, true);
    if (pool->bytes[POOL_OTHER].value)
        print_item(printer, TONE_PLAIN, "  ", "%s %s",
                   format_size(pool->bytes[POOL_OTHER].value).text,
                   pool->bytes[POOL_FILES].known
                       ? "held but not mapped, as by a SysV segment (ipcs -m) or an open file"
                       : "held by others");
    AUTO_BUFFER struct buffer nodes = {0};
    VECTOR_FOR_EACH(part, &pool->nodes)
        if (part->total)
            buffer_printf(&nodes, "%snode %u: %s, %s in use", nodes.size ? "; " : "", part->node,
                          format_size(part->total).text,
                          amount(part->total - min_u64(part->total, part->unused)).text);
    if (pool->nodes.count > 1)
        print_item(printer, TONE_PLAIN, "  ", "%s", buffer_text(&nodes));
}

// The service that wastes the most, or else the one with the most on base pages.
static void print_next(struct printer *printer, const struct machine_usage *usage)
{
    const struct service_usage *wasteful = NULL, *small = NULL;
    VECTOR_FOR_EACH(service, &usage->services) {
        uint64_t base = service->bytes[PAGE_KIND_BASE];
        if (waste_matters(service->wasted, service_resident(service)) &&
            (!wasteful || service->wasted > wasteful->wasted))
            wasteful = service;
        if (service->reasons && base > (small ? small->bytes[PAGE_KIND_BASE] : LEAST_TO_ADVISE))
            small = service;
    }
    const struct service_usage *chosen = wasteful ?: small;
    if (!chosen)
        return;
    AUTO_FREE char *lead =
        xasprintf(wasteful ? "for the zeros of %s:" : "for %s, under load:", chosen->comm);
    print_blank_line(printer);
    print_labelled_command(printer, "Next", lead, "pagesnoop advise -p %" PRIu64, chosen->pid);
}

void print_machine_usage(struct printer *printer, const struct machine_usage *usage, size_t limit)
{
    if (printer->format == FORMAT_PROMETHEUS) {
        AUTO_FREE char *text = prometheus_of_machine(usage, limit ?: PROMETHEUS_CGROUPS);
        (void)fputs(text, printer->file);
        return;
    }
    AUTO_TABLE struct table table = {0};
    machine_usage_tabulate(usage, &table);
    table_limit(&table, limit || printer->format != FORMAT_TEXT ? limit : DEFAULT_ROWS);
    for (size_t i = 0; i < table.row_count; i++)
        if (printer->format == FORMAT_TEXT)
            table_row(&table, i)->text = short_name(&table, table_row(&table, i)->text);
    print_title(printer, usage);
    if (table.row_count || printer->format != FORMAT_TEXT) {
        print_blank_line(printer);
        print_table(printer, &table);
    }
    bool is_first = true;
    VECTOR_FOR_EACH(pool, &usage->pools) {
        if (!pool->total)
            continue;
        if (is_first)
            print_blank_line(printer);
        is_first = false;
        print_pool(printer, pool);
    }
    print_next(printer, usage);
}
