// Tells perf's two layouts apart: records alone, as for a pipe, or records between sections.
#include "pagesnoop/perf_data/reader.h"

#include "pagesnoop/base/buffer.h"
#include "pagesnoop/base/file.h"
#include "perf_data/directory.h"

#include <errno.h>
#include <sys/stat.h>

// The magic is a number, so a machine of the other byte order writes it backwards.
#define MAGIC UINT64_C(0x32454c4946524550)
#define OLD_MAGIC "PERFFILE"

enum {
    PIPE_HEADER_SIZE = 16
};

struct reader {
    int fd;
    struct buffer start; // what has been read from `fd`
    struct perf_data_header header;
    struct perf_data_directory directory; // without parts for a single file
    struct perf_data_reading reading;
};

bool perf_data_has_magic(const void *prefix, size_t size)
{
    struct cursor in = cursor_over(prefix, size);
    uint64_t magic = cursor_u64(&in);
    return !in.failed && (magic == MAGIC || magic == __builtin_bswap64(MAGIC) ||
                          !memcmp(prefix, OLD_MAGIC, PERF_DATA_MAGIC_SIZE));
}

// Appends up to `most` bytes, and none at the end of the file.
static struct error *read_more(int fd, struct buffer *buffer, size_t most, bool *ended)
{
    ssize_t got = file_read_some(fd, buffer_reserve(buffer, most), most);
    if (got < 0)
        return error_errno(errno, "cannot read it");
    buffer->size += (size_t)got;
    *ended = !got;
    return NULL;
}

static struct error *check_magic(const struct buffer *start)
{
    struct cursor in = cursor_over(start->bytes, start->size);
    uint64_t magic = cursor_u64(&in);
    if (!perf_data_has_magic(start->bytes, start->size))
        return error_new("it is not a perf.data file");
    if (magic == __builtin_bswap64(MAGIC))
        return error_hint(error_new("it was recorded on a machine of the other byte order"),
                          "run pagesnoop on a machine of that byte order");
    if (magic != MAGIC)
        return error_hint(error_new("it is in the first version of perf's format"),
                          "record it again with a current perf");
    return start->size < PIPE_HEADER_SIZE ? error_new("it is cut short within its header") : NULL;
}

static struct error *read_records(struct reader *reader, struct cursor prefix, int fd,
                                  struct perf_data_extent extent)
{
    if (reader->header.is_split && !reader->directory.parts.count)
        return error_hint(error_new("its samples are in files data.0, data.1 and so on"),
                          "name the directory that perf made, with all its files");
    struct perf_data_records *records = perf_data_records_create(&reader->reading, extent.offset);
    struct error *error = perf_data_records_read(records, prefix, fd, extent.size);
    bool whole = perf_data_records_are_whole(records);
    perf_data_records_destroy(records);
    TRY(error);
    TRY(perf_data_directory_read(&reader->directory, &reader->reading, &whole));
    return perf_data_feed_finish(reader->reading.feed, whole && extent.complete);
}

static struct error *read_seekable(struct reader *reader, int fd, uint64_t base)
{
    struct perf_data_extent extent;
    TRY(perf_data_read_sections(fd, base, &reader->header, &extent));
    if (lseek(fd, (off_t)(base + extent.offset), SEEK_SET) < 0)
        return error_errno(errno, "cannot seek in it");
    return read_records(reader, (struct cursor){0}, fd, extent);
}

// The sections that explain the records come after them, so a pipe's bytes must wait somewhere.
static struct error *read_through_copy(struct reader *reader)
{
    AUTO_CLOSE int copy = -1;
    TRY(file_spool(reader->fd, reader->start.bytes, reader->start.size, &copy));
    return read_seekable(reader, copy, 0);
}

static struct error *read_either_layout(struct reader *reader)
{
    for (bool ended = false; reader->start.size < PIPE_HEADER_SIZE && !ended;)
        TRY(read_more(reader->fd, &reader->start, PIPE_HEADER_SIZE, &ended));
    TRY(check_magic(&reader->start));

    struct cursor in = cursor_over(reader->start.bytes, reader->start.size);
    cursor_u64(&in);
    if (cursor_u64(&in) == PIPE_HEADER_SIZE)
        return read_records(reader, in, reader->fd,
                            (struct perf_data_extent){PIPE_HEADER_SIZE, UINT64_MAX, true});

    struct stat status;
    off_t position = lseek(reader->fd, 0, SEEK_CUR);
    if (position < (off_t)reader->start.size || fstat(reader->fd, &status) ||
        !S_ISREG(status.st_mode))
        return read_through_copy(reader);
    return read_seekable(reader, reader->fd, (uint64_t)position - reader->start.size);
}

static struct error *read_directory(struct reader *reader)
{
    AUTO_CLOSE int fd = -1;
    struct error *error = perf_data_open_file(reader->fd, "data", &fd);
    if (error && error->errnum == ENOENT) {
        error_destroy(error);
        return error_hint(error_new("it is a directory, and not one that perf made"),
                          "name a recording or a perf.data file in it");
    }
    TRY(error);
    TRY(perf_data_directory_init(&reader->directory, reader->fd));
    reader->reading.ignores_rounds = reader->directory.parts.count;
    reader->fd = fd;
    return read_either_layout(reader);
}

struct error *perf_data_read(column_set needless, int fd, const char *name, const void *prefix,
                             size_t prefix_size, struct sink *sink)
{
    struct reader reader = {.fd = fd, .reading.header = &reader.header};
    buffer_append(&reader.start, prefix, prefix_size);
    reader.reading.feed = perf_data_feed_create(&reader.header, name, needless, sink);
    struct stat status;
    bool is_directory = !fstat(fd, &status) && S_ISDIR(status.st_mode);
    struct error *error = is_directory ? read_directory(&reader) : read_either_layout(&reader);
    perf_data_directory_deinit(&reader.directory);
    perf_data_feed_destroy(reader.reading.feed);
    perf_data_header_deinit(&reader.header);
    buffer_deinit(&reader.start);
    return error_context(error, "%s", name);
}
