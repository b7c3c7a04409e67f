// The sections around the records of a seekable perf.data file.
#include "pagesnoop/base/buffer.h"
#include "perf_data/header.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>

enum {
    FILE_HEADER_SIZE = 104,
    FEATURE_WORDS = 4,
    SECTION_SIZE = 16,
};

struct section {
    uint64_t offset, size;
};

struct file {
    int fd;
    uint64_t base, size;
};

static struct section take_section(struct cursor *in)
{
    struct section section = {.offset = cursor_u64(in)};
    section.size = cursor_u64(in);
    return section;
}

static bool file_holds(const struct file *file, struct section section)
{
    return section.offset <= file->size && section.size <= file->size - section.offset;
}

// `content` is valid until `storage` next changes.
static struct error *read_section(const struct file *file, struct section section,
                                  struct buffer *storage, struct cursor *content)
{
    if (!file_holds(file, section))
        return error_new("it is cut short or damaged: a header section at offset %" PRIu64
                         " runs past the end",
                         section.offset);
    if (section.size > PERF_DATA_LARGEST_SECTION)
        return error_new("the header section at offset %" PRIu64 " exceeds the limit of %d MiB",
                         section.offset, PERF_DATA_LARGEST_SECTION >> 20);
    uint8_t *bytes = buffer_reserve(storage, section.size + 1);
    ssize_t got = pread(file->fd, bytes, section.size, (off_t)(file->base + section.offset));
    if (got != (ssize_t)section.size)
        return error_errno(got < 0 ? errno : EIO, "cannot read its header");
    *content = cursor_over(bytes, section.size);
    return NULL;
}

static struct error *read_events(const struct file *file, struct section section,
                                 uint64_t entry_size, struct perf_data_header *header)
{
    if (entry_size < PERF_ATTR_SIZE_VER0 + SECTION_SIZE ||
        entry_size > PERF_DATA_LONGEST_ATTR + SECTION_SIZE || section.size % entry_size)
        return error_new("its table of events is damaged");
    AUTO_BUFFER struct buffer table = {0};
    AUTO_BUFFER struct buffer id_storage = {0};
    struct cursor entries = {0};
    TRY(read_section(file, section, &table, &entries));
    while (entries.left) {
        struct cursor attr = cursor_slice(&entries, entry_size - SECTION_SIZE);
        struct cursor ids = {0};
        TRY(read_section(file, take_section(&entries), &id_storage, &ids));
        TRY(perf_data_add_event(header, attr, ids));
    }
    return NULL;
}

// One section for each bit that is set follows the records. A cut there loses no samples.
static struct error *read_features(const struct file *file, struct cursor bitmap, uint64_t offset,
                                   struct perf_data_header *header, bool *complete)
{
    AUTO_BUFFER struct buffer storage = {0};
    uint64_t word = 0;
    for (unsigned feature = 0; feature < 64 * FEATURE_WORDS; feature++, word >>= 1) {
        if (feature % 64 == 0)
            word = cursor_u64(&bitmap);
        if (!(word & 1))
            continue;
        struct section section = {offset, SECTION_SIZE};
        struct cursor content = {0};
        offset += SECTION_SIZE;
        if (file_holds(file, section)) {
            TRY(read_section(file, section, &storage, &content));
            section = take_section(&content);
        }
        if (!file_holds(file, section)) {
            *complete = false;
        } else if (perf_data_wants_feature(feature)) {
            TRY(read_section(file, section, &storage, &content));
            TRY(perf_data_add_feature(header, feature, content));
        }
    }
    return NULL;
}

struct error *perf_data_read_sections(int fd, uint64_t base, struct perf_data_header *header,
                                      struct perf_data_extent *records)
{
    struct stat status;
    if (fstat(fd, &status))
        return error_errno(errno, "cannot read its size");
    struct file file = {fd, base, max_u64((uint64_t)status.st_size, base) - base};
    AUTO_BUFFER struct buffer storage = {0};
    struct cursor in = {0};
    TRY(read_section(&file, (struct section){0, FILE_HEADER_SIZE}, &storage, &in));
    cursor_take(&in, 2 * sizeof(uint64_t)); // the magic and this header's size
    uint64_t entry_size = cursor_u64(&in);
    TRY(read_events(&file, take_section(&in), entry_size, header));
    struct section data = take_section(&in);
    take_section(&in); // unused
    if (data.offset < FILE_HEADER_SIZE)
        return error_new("its header is damaged");

    // perf writes the size last, so 0 means that it was killed.
    if (!data.size || !file_holds(&file, data)) {
        uint64_t offset = min_u64(data.offset, file.size);
        *records = (struct perf_data_extent){offset, file.size - offset, false};
        return NULL;
    }
    *records = (struct perf_data_extent){data.offset, data.size, true};
    return read_features(&file, in, data.offset + data.size, header, &records->complete);
}
