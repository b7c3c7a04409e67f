#include "cli/command.h"
#include "cli/top/top.h"
#include "cli/ui.h"
#include "pagesnoop/base/file.h"
#include "pagesnoop/base/units.h"
#include "pagesnoop/output/prometheus.h"
#include "pagesnoop/output/report_header.h"
#include "pagesnoop/tally/unaddressed_sites.h"

#include <errno.h>
#include <string.h>

struct batch_run {
    const struct top_options *options;
    const char *path;
    struct output output;                // for tables
    struct interval_aggregator *metrics; // or else
    size_t warnings_shown;
    bool warned_of_unaddressed;
};

static void print_text(struct printer *printer, const struct interval *interval)
{
    const struct summary *summary = &interval->result.summary;
    AUTO_FREE char *title = report_title(&interval->catalog, summary);
    AUTO_FREE char *meaning = report_meaning(&interval->catalog);
    AUTO_FREE char *counts = report_counts(summary);
    AUTO_FREE char *causes = report_causes(summary);
    AUTO_FREE char *emptiness = report_why_empty(&interval->catalog, summary);
    AUTO_FREE char *headline = report_headline(&interval->catalog, summary);
    print_paragraph(printer, TONE_BOLD, "%s: %s", title, meaning);
    print_paragraph(printer, TONE_PLAIN, "%s", counts);
    if (causes)
        print_paragraph(printer, TONE_DIM, "%s", causes);
    if (interval->result.table.row_count)
        print_table(printer, &interval->result.table);
    if (emptiness || headline)
        print_paragraph(printer, TONE_PLAIN, "%s", emptiness ? emptiness : headline);
}

void top_print_interval(struct printer *printer, struct interval *interval)
{
    struct table *table = &interval->result.table;
    table_insert_column(table, 0, key_infos[KEY_TIME].column, cell_number(interval->start));
    if (printer->format == FORMAT_TEXT) {
        print_text(printer, interval);
        return;
    }
    table_summarize(table, "time", CELL_TIME, cell_number(interval->start));
    summary_describe(&interval->result.summary, &interval->catalog, table);
    print_table(printer, table);
}

// A reader never sees half a file: each version gets the name only once it is whole.
static struct error *replace_metrics(struct batch_run *run, const struct interval *interval)
{
    AUTO(output_file_deinit) struct output_file file;
    TRY(output_file_init(&file, run->path, 0666));
    if (!file_write_all(file.fd, interval->rendering, strlen(interval->rendering)))
        return error_errno(errno, "cannot write %s", file.path);
    return output_file_commit(&file, false);
}

static void warn_of_news(struct batch_run *run, const struct interval *interval)
{
    const struct summary *summary = &interval->result.summary;
    for (; run->warnings_shown < interval->catalog.warnings.count; run->warnings_shown++)
        ui_warn("%s", interval->catalog.warnings.items[run->warnings_shown]->text);
    AUTO_FREE char *sentence =
        run->warned_of_unaddressed ? NULL : unaddressed_sites_describe(summary);
    if (sentence) {
        ui_warn("in the interval from %s: %s; record and report name the code",
                format_duration(interval->start).text, sentence);
        run->warned_of_unaddressed = true;
    }
    // The other formats carry these themselves.
    if (run->options->output.format == FORMAT_CSV && (summary->lost || summary->throttled))
        ui_warn("in the interval from %s: %s records lost, throttled %s times",
                format_duration(interval->start).text, format_count(summary->lost).text,
                format_count(summary->throttled).text);
}

static struct error *write_interval(struct batch_run *run, struct interval *interval)
{
    warn_of_news(run, interval);
    if (run->metrics)
        return replace_metrics(run, interval);
    if (interval->start)
        print_blank_line(&run->output.printer);
    top_print_interval(&run->output.printer, interval);
    return output_flush(&run->output);
}

static struct error *write_intervals(struct batch_run *run, struct feed *feed)
{
    while (!feed_is_done(feed)) {
        struct interval *interval = feed_next(feed);
        if (interval) {
            struct error *error = write_interval(run, interval);
            interval_destroy(interval);
            TRY(error);
        } else if (!feed_is_done(feed)) {
            struct pollfd fds[FEED_FDS];
            feed_watch(feed, fds);
            poll(fds, FEED_FDS, -1);
        }
    }
    return NULL;
}

static struct view_spec batch_spec(const struct top_options *options)
{
    struct view_spec spec = options->view;
    if (options->output.format == FORMAT_PROMETHEUS)
        return (struct view_spec){.filter = spec.filter, .skip_pages = true};
    if (options->output.format == FORMAT_TEXT && !spec.limit)
        spec.limit = TOP_TEXT_ROWS;
    return spec;
}

// Before the capture, so that a path that cannot be written starts no command.
static struct error *open_output(struct batch_run *run)
{
    const struct top_options *options = run->options;
    if (options->output.format != FORMAT_PROMETHEUS) {
        TRY(output_open(&run->output, &options->output));
        run->output.printer.one_line = true;
        return NULL;
    }
    struct output_file trial;
    TRY(output_file_init(&trial, run->path, 0666));
    output_file_deinit(&trial);
    size_t limit = options->view.limit;
    run->metrics = prometheus_create(limit ? limit : PROMETHEUS_CGROUPS, options->view.filter);
    return NULL;
}

int top_run_batch(struct top_options *options)
{
    struct batch_run run = {.options = options,
                            .path = options->output.path ? options->output.path : "-"};
    options->session.capture.target.command_output_to_stderr = !strcmp(run.path, "-");
    struct error *error = open_output(&run);
    if (error)
        return ui_status(error);

    struct feed feed;
    struct interval_options cutting = {
        .length = options->delay, .spec = batch_spec(options), .aggregator = run.metrics};
    int status = top_open_feed(&feed, options, &cutting);
    if (status == STATUS_OK)
        status = ui_status(feed_close(&feed, write_intervals(&run, &feed)));

    // Every interval has been flushed. What is discarded is a file that never got one.
    output_discard(&run.output);
    prometheus_destroy(run.metrics);
    return status;
}
