// Option values: sizes, times, CPU lists, keys, sort orders and filters, which are then applied.
#include "pagesnoop/base/cpu_list.h"
#include "pagesnoop/base/units.h"
#include "pagesnoop/output/escape.h"
#include "pagesnoop/query/collector.h"
#include "support/kept_stream.h"

#include <string.h>

static bool accepted(struct error *error)
{
    if (error && !error->usage)
        abort();
    error_destroy(error);
    return !error;
}

static void try_numbers(const char *text)
{
    uint64_t value = 0;
    double percent = 0;
    if (accepted(parse_size(text, &value)))
        format_size(value);
    if (accepted(parse_duration(text, &value)))
        format_duration(value);
    if (accepted(parse_count(text, &value)))
        format_count(value);
    accepted(parse_frequency(text, &value));
    if (accepted(parse_percent(text, &percent)) && !(percent >= 0 && percent <= 100))
        abort();
    struct cpu_list list, again;
    if (accepted(cpu_list_parse(text, &list))) {
        AUTO_FREE char *formatted = cpu_list_format(&list);
        if (!accepted(cpu_list_parse(formatted, &again)) ||
            memcmp(&list, &again, sizeof(list)) != 0)
            abort();
    }
}

static void try_view(const char *text)
{
    static struct kept_stream stream;
    if (!stream.samples.count) {
        kept_stream_init(&stream);
        kept_stream_invent(&stream, 1, 30);
    }
    AUTO(filter_deinit) struct filter filter = {0};
    struct view_spec spec = {.filter = &filter, .sort = text};
    accepted(filter_add_where(&filter, text));
    accepted(filter_add_range(&filter, text));
    accepted(filter_add_time(&filter, text));
    accepted(key_list_parse(text, &spec.keys));
    if (!accepted(view_check(&spec)))
        spec.sort = NULL;

    AUTO(collector_deinit) struct collector collector;
    collector_init(&collector, NULL);
    struct view *view = collector_add_view(&collector, &spec);
    error_destroy(kept_stream_play(&stream, 30, &collector.sink));
    AUTO(view_result_deinit) struct view_result result;
    view_finish(view, &result);
}

// Escaped text needs no more escaping, and fits the width that it is given.
static void try_escaping(const char *text)
{
    AUTO_FREE char *once = escape(text, ESCAPE_NAME);
    AUTO_FREE char *twice = escape(once, 0);
    AUTO_BUFFER struct buffer fitted = {0};
    if (strcmp(once, twice) != 0 || text_append_fitted(&fitted, once, 9, true) > 9)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = xstrndup(size ? (const char *)data : "", size);
    try_numbers(text);
    try_view(text);
    try_escaping(text);
    return 0;
}
