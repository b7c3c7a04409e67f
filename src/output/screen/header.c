#include "output/screen/parts.h"
#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/units.h"
#include "pagesnoop/output/escape.h"
#include "pagesnoop/output/printer.h"
#include "pagesnoop/output/report_header.h"
#include "pagesnoop/tally/unaddressed_sites.h"

#include <curses.h>
#include <inttypes.h>
#include <string.h>

enum {
    TITLE_LINE,
    SAMPLING_LINE,
    SIZES_LINE,
    NOTE_LINE,
    PATH_LINE,
};

enum {
    SHORTEST_TITLE = 8
};

// The rows of one event, added up by page size.
struct size_totals {
    uint64_t event;
    struct size_share sizes[64]; // by page shift; the unknown comes last
    double weight, huge_weight, sized_weight;
};

static struct size_totals add_up_sizes(const struct view_result *result)
{
    struct size_totals totals = {.event = result->summary.huge_event};
    for (size_t i = 0; i < result->table.row_count; i++) {
        const struct view_row *row = &result->rows[i];
        totals.event = totals.event ? totals.event : row->event;
        if (row->event != totals.event)
            continue;
        totals.weight += row->weight;
        totals.huge_weight += row->huge_weight;
        totals.sized_weight += row->sized_weight;
        for (const struct size_share *size = row->sizes; size < row->sizes + row->size_count;
             size++) {
            struct size_share *total = &totals.sizes[(log2_u64(size->page_size) + 63) % 64];
            total->page_size = size->page_size;
            total->weight += size->weight;
        }
    }
    return totals;
}

static struct short_text percent_text(struct cell percent)
{
    return percent.known ? format_percent(percent.real) : (struct short_text){"-"};
}

static void draw_title(const struct screen *screen)
{
    const struct interval *interval = screen->browser.interval;
    uint64_t seconds = interval->end / SECOND;
    AUTO_FREE char *clock = xasprintf("%" PRIu64 ":%02" PRIu64 ":%02" PRIu64, seconds / 3600,
                                      seconds / 60 % 60, seconds % 60);
    AUTO_FREE char *cost = xasprintf("own CPU %s  %s", percent_text(screen->own_cpu).text, clock);
    AUTO_FREE char *target =
        escape(interval->catalog.header->target, terminal_has_utf8() ? 0 : ESCAPE_ASCII);
    int right = COLS - (int)strlen(cost);
    int x = terminal_print(TITLE_LINE, 0, LOOK_KEY, "pagesnoop top  ");
    terminal_put(TITLE_LINE, x, right - x - 2, LOOK_BOLD, target);
    if (right >= x)
        terminal_print(TITLE_LINE, right, LOOK_PLAIN, "%s", cost);
}

// Losses come before the counts that a narrow terminal has no room for.
static void draw_sampling(const struct interval *interval)
{
    const struct catalog *catalog = &interval->catalog;
    const struct summary *summary = &interval->result.summary;
    const struct event *event = catalog_event(catalog, 1);
    int x = terminal_print(SAMPLING_LINE, 0, LOOK_BOLD, "%s", catalog->header->source);
    if (summary->share_off > 0)
        x = terminal_print(SAMPLING_LINE, x, LOOK_PLAIN, " %s", report_duty(summary).text);
    else if (event && event->frequency)
        x = terminal_print(SAMPLING_LINE, x, LOOK_PLAIN, " at %s Hz",
                           format_count(event->frequency).text);
    else if (event && event->period > 1)
        x = terminal_print(SAMPLING_LINE, x, LOOK_PLAIN, " every %s %s",
                           format_count(event->period).text, event->period_unit);
    uint64_t rate = saturate_u64(
        (double)summary->samples * SECOND / (double)max_u64(summary->duration, 1) + 0.5);
    x = terminal_print(SAMPLING_LINE, x, LOOK_PLAIN, "  %s %s/s  ", format_count(rate).text,
                       summary->is_of_stalls ? "faults" : "samples");
    x = terminal_print(SAMPLING_LINE, x, catalog->lost ? LOOK_ALERT : LOOK_PLAIN, "%s lost",
                       format_count(catalog->lost).text);
    if (catalog->throttled)
        x = terminal_print(SAMPLING_LINE, x, LOOK_ALERT, "  %s throttled",
                           format_count(catalog->throttled).text);
    struct cell addressed = cell_percent((double)summary->addressed, (double)summary->samples);
    AUTO_FREE char *rest = xasprintf("  %s with an address", percent_text(addressed).text);
    if (addressed.known && !summary->is_of_stalls && x + (int)strlen(rest) <= COLS)
        terminal_print(SAMPLING_LINE, x, LOOK_PLAIN, "%s", rest);
}

// Doubles as the legend of the bars.
static void draw_sizes(const struct browser *browser)
{
    const struct catalog *catalog = &browser->interval->catalog;
    struct size_totals totals = add_up_sizes(&browser->result);
    int x = 0;
    if (totals.event && key_list_has(&browser->result.keys, KEY_EVENT))
        x = terminal_print(SIZES_LINE, x, LOOK_PLAIN,
                           "%s: ", catalog_event(catalog, totals.event)->name);
    const struct summary *summary = &browser->result.summary;
    struct cell coverage = evidence_coverage(&summary->evidence);
    if (totals.sized_weight > 0 && !summary_share_is_open(summary)) {
        struct cell huge = cell_percent(totals.huge_weight, totals.sized_weight);
        x = terminal_print(SIZES_LINE, x, LOOK_BOLD, "%s huge  ", percent_text(huge).text);
    }
    if (!report_coverage_is_good(summary))
        x = terminal_print(SIZES_LINE, x, LOOK_BOLD, "coverage only %s  ",
                           percent_text(coverage).text);
    for (size_t i = 0; i < ARRAY_SIZE(totals.sizes); i++) {
        const struct size_share *size = &totals.sizes[i];
        if (size->weight <= 0)
            continue;
        AUTO_FREE char *text =
            xasprintf(" %s %s", size->page_size ? format_size(size->page_size).text : "unknown",
                      percent_text(cell_percent(size->weight, totals.weight)).text);
        if (x + 1 + (int)strlen(text) > COLS)
            return;
        x = draw_size_mark(SIZES_LINE, x, catalog->header, size->page_size);
        x = terminal_print(SIZES_LINE, x, LOOK_PLAIN, "%s", text) + 2;
    }
}

static void draw_note(const struct interval *interval)
{
    const struct catalog *catalog = &interval->catalog;
    AUTO_FREE char *meaning = report_meaning(catalog);
    AUTO_FREE char *sentence = unaddressed_sites_describe(&interval->result.summary);
    if (interval->thinning > 1)
        terminal_print(NOTE_LINE, 0, LOOK_ALERT, "the rows count a random 1 in %s samples",
                       format_count(interval->thinning).text);
    else if (catalog->warnings.count)
        terminal_print(NOTE_LINE, 0, LOOK_ALERT, "%s",
                       catalog->warnings.items[catalog->warnings.count - 1]->text);
    else if (sentence)
        terminal_print(NOTE_LINE, 0, LOOK_ALERT, "%s", sentence);
    else
        terminal_print(NOTE_LINE, 0, LOOK_DIM, "%s", meaning);
}

// The longest titles are shortened first, so that every step stays readable.
static char *fit_path(const struct browser *browser, int room)
{
    const char *arrow = browser->utf8 ? " › " : " > ";
    struct buffer path = {0};
    for (int longest = room;; longest--) {
        path.size = 0;
        for (size_t depth = 0; depth < browser->levels.count; depth++) {
            buffer_printf(&path, "%s", depth ? arrow : "");
            text_append_fitted(&path, browser->levels.items[depth].title,
                               longest < SHORTEST_TITLE ? SHORTEST_TITLE : longest, browser->utf8);
        }
        if (longest <= SHORTEST_TITLE || (int)text_width(buffer_text(&path)) <= room)
            return buffer_text(&path);
    }
}

static void draw_path(const struct screen *screen)
{
    const struct browser *browser = &screen->browser;
    AUTO_FREE char *grouping =
        xasprintf(" by %s", key_infos[browser_level(browser)->keys.items[0]].name);
    const char *state = screen->paused ? " PAUSED" : "";
    int room = COLS - (int)strlen(grouping) - (int)strlen(state);
    AUTO_FREE char *path = fit_path(browser, room);
    int x = terminal_put(PATH_LINE, 0, room, LOOK_BOLD, path);
    terminal_print(PATH_LINE, x, LOOK_DIM, "%s", grouping);
    terminal_print(PATH_LINE, COLS - (int)strlen(state), LOOK_ALERT, "%s", state);
}

void draw_header(const struct screen *screen)
{
    draw_title(screen);
    draw_sampling(screen->browser.interval);
    draw_sizes(&screen->browser);
    draw_note(screen->browser.interval);
    draw_path(screen);
}
