#include "pagesnoop/output/memory_usage_text.h"

#include "output/fix_text.h"
#include "pagesnoop/advice/waste.h"
#include "pagesnoop/base/units.h"

#include <string.h>

enum {
    DEFAULT_LIMIT = 15
};

static void print_sizes(struct printer *printer, const struct memory_usage *usage)
{
    static const struct column columns[] = {
        {.name = "page", .type = CELL_SIZE},
        {.name = "kind", .type = CELL_TEXT},
        {.name = "resident", .type = CELL_SIZE},
        {.name = "share", .type = CELL_PERCENT, .flags = COLUMN_BAR},
    };
    AUTO_TABLE struct table table = {0};
    table_add_columns(&table, columns, ARRAY_SIZE(columns));
    for (size_t i = 0; i < usage->sizes.count; i++) {
        const struct size_total *total = &usage->sizes.items[i];
        struct cell *row = table_add_row(&table);
        row[0] = cell_number(total->page_size);
        row[0].tone = total->kind == PAGE_KIND_BASE ? TONE_PLAIN : TONE_GOOD;
        row[1] = cell_text(page_kind_names[total->kind]);
        row[2] = cell_number(total->resident);
        row[3] = cell_percent((double)total->resident, (double)usage->resident);
    }
    print_blank_line(printer);
    print_table(printer, &table);
}

typedef VECTOR(const struct mapping_usage *) mapping_usage_list;

// Without a limit, a program's code appears once, however many processes run it.
static mapping_usage_list choose_shown(const struct memory_usage *usage, size_t limit)
{
    mapping_usage_list shown = {0};
    struct map files = {0};
    VECTOR_FOR_EACH(item, &usage->mappings) {
        const struct mapping_snapshot *mapping = item->subject.mapping;
        if (shown.count == (limit ? limit : DEFAULT_LIMIT))
            break;
        if (!limit && !item->huge && item->small < usage->snapshots->pmd_size)
            continue;
        if (limit || !mapping_has_flag(mapping, "ex") || mapping->backing != BACKING_FILE ||
            !map_slot(&files, mapping->device, mapping->inode)->number++)
            VECTOR_PUSH(&shown, item);
    }
    map_deinit(&files);
    return shown;
}

static void print_mappings(struct printer *printer, const struct memory_usage *usage,
                           const mapping_usage_list *shown)
{
    unsigned alone = usage->processes == 1 ? COLUMN_HIDDEN : 0;
    const struct column columns[] = {
        {.name = "pid", .type = CELL_ID, .flags = alone},
        {.name = "mapping", .type = CELL_NAME},
        {.name = "start", .type = CELL_ADDRESS, .flags = COLUMN_MINOR},
        {.name = "size", .type = CELL_SIZE, .flags = COLUMN_MINOR},
        {.name = "procs", .type = CELL_COUNT, .flags = alone | COLUMN_MINOR},
        {.name = "resident", .type = CELL_SIZE},
        {.name = "huge", .type = CELL_PERCENT},
        {.name = "zeros", .type = CELL_SIZE, .flags = COLUMN_HIDE_EMPTY},
        {.name = "on", .type = CELL_TEXT, .flags = COLUMN_HIDE_EMPTY | COLUMN_MINOR},
        {.name = "mthp",
         .title = "MTHP",
         .type = CELL_TEXT,
         .flags = COLUMN_HIDE_EMPTY | COLUMN_MINOR},
        {.name = "why_not", .title = "WHY NOT", .type = CELL_TEXT, .flags = COLUMN_HIDE_EMPTY},
    };
    AUTO_TABLE struct table table = {0};
    table_add_columns(&table, columns, ARRAY_SIZE(columns));
    for (size_t i = 0; i < shown->count; i++) {
        const struct mapping_usage *item = shown->items[i];
        uint64_t resident = item->small + item->huge;
        AUTO_FREE char *label = subject_label(&item->subject);
        AUTO_FREE char *reasons = reasons_join(item->small ? item->reasons : 0);
        struct cell cells[ARRAY_SIZE(columns)] = {
            cell_number(item->subject.pid),
            cell_text(table_keep(&table, label)),
            cell_number(item->start),
            cell_number(item->end - item->start),
            cell_number(item->processes),
            cell_number(resident),
            cell_percent((double)item->huge, (double)resident),
            usage->zero_bytes ? cell_optional(item->zero_bytes) : CELL_EMPTY,
            item->huge ? cell_text(table_printf(&table, "%s %s", format_size(item->huge_size).text,
                                                page_kind_names[item->huge_kind]))
                       : CELL_EMPTY,
            item->folio_bytes
                ? cell_text(table_printf(&table, "%s in %s", format_size(item->folio_bytes).text,
                                         format_size(item->folio_size).text))
                : CELL_EMPTY,
            cell_text(table_keep(&table, reasons)),
        };
        memcpy(table_add_row(&table), cells, sizeof(cells));
    }
    print_blank_line(printer);
    print_table(printer, &table);
}

static void print_rest(struct printer *printer, const struct memory_usage *usage,
                       const mapping_usage_list *shown)
{
    uint64_t resident = usage->resident;
    VECTOR_FOR_EACH(item, shown)
        resident -= (*item)->small + (*item)->huge;
    size_t others = usage->mappings.count - shown->count;
    if (resident)
        print_item(printer, TONE_DIM, "", "%s other %s %s; --limit N shows more.",
                   format_count(others).text, others == 1 ? "mapping holds" : "mappings hold",
                   format_size(resident).text);
}

// Each distinct explanation once. Returns whether there was any.
static bool print_reasons(struct printer *printer, const mapping_usage_list *shown)
{
    struct map said = {0};
    for (size_t i = 0; i < shown->count; i++) {
        const struct mapping_usage *item = shown->items[i];
        for (unsigned reason = 0; item->small && reason < REASON_COUNT; reason++) {
            if (!(item->reasons & 1U << reason))
                continue;
            AUTO_FREE char *why = reason_explain(&item->subject, reason);
            AUTO_FREE char *lead = xasprintf("%-16s ", reason_names[reason]);
            if (!said.count)
                print_blank_line(printer);
            if (!map_slot(&said, reason, hash_bytes(why, strlen(why)))->number++)
                print_item(printer, TONE_PLAIN, lead, "%s", why);
        }
    }
    bool any = said.count;
    map_deinit(&said);
    return any;
}

static void print_folios(struct printer *printer, const struct memory_usage *usage)
{
    AUTO_BUFFER struct buffer text = {0};
    for (unsigned order = 1; order < FOLIO_ORDERS; order++)
        if (usage->folio_bytes[order])
            buffer_printf(&text, "%s %s in folios of %s", text.size ? "," : "",
                          format_size(usage->folio_bytes[order]).text,
                          format_size(usage->snapshots->base_page_size << order).text);
    print_item(printer, TONE_PLAIN, "",
               "Multi-size THP is on. Its folios are mapped by base pages, and count as such:%s.",
               text.size             ? buffer_text(&text)
               : usage->knows_folios ? " there are none"
                                     : " root can see them");
}

// Returns whether they are worth acting on.
static bool print_zeros(struct printer *printer, const struct memory_usage *usage)
{
    uint64_t written = 0;
    VECTOR_FOR_EACH(item, &usage->mappings)
        if (item->zero_bytes.value && subject_wrote_its_zeros(&item->subject))
            written += item->zero_bytes.value;
    written = min_u64(written, usage->zero_bytes);
    bool matters = waste_matters(usage->zero_bytes - written, usage->resident - usage->overcount);
    if (usage->zero_bytes >= usage->snapshots->pmd_size)
        print_item(
            printer, matters ? TONE_WARN : TONE_PLAIN, "",
            "%s%s of the huge pages holds only zeros%s.",
            memory_usage_zeros(usage).known ? "" : "At least ", format_size(usage->zero_bytes).text,
            written > usage->zero_bytes / 2 ? ", which the program mostly wrote itself" : "");
    else if (!memory_usage_zeros(usage).known)
        print_item(printer, TONE_PLAIN, "",
                   "How much of the huge pages is zero filling is unknown; root can see it.");
    return matters;
}

void print_memory_usage(struct printer *printer, const struct memory_usage *usage,
                        const struct memory_usage_text *text)
{
    if (!usage->resident) {
        print_item(printer, TONE_BOLD, "", "%s: no resident memory", text->title);
        return;
    }
    print_item(printer, TONE_BOLD, "", "%s: %s resident, %.1f%% of it on huge pages", text->title,
               format_size(usage->resident).text,
               100 * (double)usage->huge / (double)usage->resident);
    bool is_wasteful = print_zeros(printer, usage);
    print_item(printer, TONE_PLAIN, "", "Page tables take another %s.",
               format_size(usage->page_tables).text);
    if (usage->overcount)
        print_item(printer, TONE_PLAIN, "",
                   "The total is an upper bound: %s of it, such as libraries and pages inherited "
                   "by fork, is counted in every process that maps it.",
                   format_size(usage->overcount).text);
    if (smaller_thp_is_enabled(usage->snapshots))
        print_folios(printer, usage);
    print_sizes(printer, usage);

    mapping_usage_list shown = choose_shown(usage, text->limit);
    if (!shown.count) {
        print_blank_line(printer);
        print_item(printer, TONE_PLAIN, "", "No mapping has enough resident to fill a %s page.",
                   format_size(usage->snapshots->pmd_size).text);
        return;
    }
    print_mappings(printer, usage, &shown);
    print_rest(printer, usage, &shown);
    bool explained = print_reasons(printer, &shown);
    VECTOR_FREE(&shown);
    if (is_wasteful || (explained && usage->huge < usage->resident / 10 * 9)) {
        print_blank_line(printer);
        print_item(
            printer, TONE_PLAIN, "",
            is_wasteful
                ? "To learn where the zeros come from, and how to get that memory back:"
                : "To learn which of this memory is worth huge pages, and how to get them, run "
                  "this under load:");
        AUTO_FREE char *command = xasprintf("pagesnoop advise %s", text->target);
        print_literal(printer, command);
    }
}
