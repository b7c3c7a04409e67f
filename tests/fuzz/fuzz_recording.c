// The recording reader, and the views and printers that trust it. The last byte picks the view.
#include "pagesnoop/output/report_text.h"
#include "pagesnoop/query/collector.h"
#include "pagesnoop/store/reader.h"
#include "pagesnoop/tally/unaddressed_sites.h"
#include "store/format.h"

// Mutations would otherwise stop at the checksums.
static struct buffer with_right_checksums(const uint8_t *data, size_t size)
{
    struct buffer file = {0};
    struct cursor in = cursor_over(data, size);
    size_t preamble = min_u64(size, PREAMBLE_SIZE);
    buffer_append(&file, cursor_take(&in, preamble), preamble);
    while (in.left >= CHUNK_HEADER_SIZE) {
        uint32_t tag = cursor_le32(&in), length = cursor_le32(&in);
        cursor_u64(&in);
        AUTO_BUFFER struct buffer payload = {0};
        length = (uint32_t)min_u64(length, in.left);
        buffer_append(&payload, cursor_take(&in, length), length);
        chunk_append(&file, tag, &payload);
    }
    return file;
}

static void print_view(struct view *view, struct catalog *catalog,
                       struct unaddressed_sites *unaddressed, unsigned choice)
{
    AUTO(view_result_deinit) struct view_result result;
    view_finish(view, &result);
    unaddressed_sites_warn(unaddressed, &result.summary, catalog);
    AUTO_FREE char *text = NULL;
    size_t size = 0;
    struct printer printer = {.file = open_memstream(&text, &size),
                              .format = FORMAT_JSON,
                              .style = {.width = 20 + choice, .utf8 = choice & 1}};
    summary_describe(&result.summary, catalog, &result.table);
    print_table(&printer, &result.table);
    printer.format = FORMAT_TEXT;
    print_report(&printer, catalog, NULL, &result, 1, &(struct remarks){0}, 0);
    (void)fclose(printer.file);
}

static void read_file(struct cursor file, unsigned choice)
{
    struct view_spec spec = {.limit = 5, .split_sizes = true};
    key_list_add(&spec.keys, choice % key_info_count);
    key_list_add(&spec.keys, choice / key_info_count);
    AUTO(collector_deinit) struct collector collector;
    collector_init(&collector, NULL);
    struct view *view = collector_add_view(&collector, &spec);
    AUTO(unaddressed_sites_deinit) struct unaddressed_sites unaddressed;
    unaddressed_sites_init(&unaddressed, &collector);
    collector.sink.snapshots = true;
    AUTO_ERROR struct error *error = recording_read(file, -1, &collector.sink);
    if (collector.catalog.header)
        print_view(view, &collector.catalog, &unaddressed, choice);
    else if (!error)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size)
        return 0;
    AUTO_BUFFER struct buffer file = with_right_checksums(data, size - 1);
    read_file(cursor_over(file.bytes, file.size), data[size - 1]);
    if (size < 64)
        read_file(cursor_over(data, size), 0);
    return 0;
}
