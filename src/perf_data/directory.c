#include "perf_data/directory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

// Small, since a step of every part may be waiting to be put in order.
enum {
    STEP_SIZE = 16 << 10
};

struct error *perf_data_open_file(int directory, const char *name, int *fd)
{
    struct stat status;
    *fd = openat(directory, name, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (*fd < 0 || fstat(*fd, &status))
        return error_errno(errno, "cannot open its file %s", name);
    return S_ISREG(status.st_mode) ? NULL : error_new("its %s is not a regular file", name);
}

static int is_part(const struct dirent *entry)
{
    const char *number = entry->d_name + strlen("data.");
    return starts_with(entry->d_name, "data.") && *number && !number[strspn(number, "0123456789")];
}

struct error *perf_data_directory_init(struct perf_data_directory *directory, int fd)
{
    *directory = (struct perf_data_directory){.fd = fd};
    struct dirent **entries = NULL;
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", fd);
    int count = scandir(path, &entries, is_part, versionsort);
    if (count < 0)
        return error_errno(errno, "cannot list it");
    for (int i = 0; i < count; i++) {
        VECTOR_PUSH(&directory->parts,
                    (struct perf_data_part){.name = xstrdup(entries[i]->d_name)});
        free(entries[i]);
    }
    free((void *)entries);
    if (count > PERF_DATA_MOST_FILES)
        return error_hint(error_new("it has more than %d files of records", PERF_DATA_MOST_FILES),
                          "record with fewer threads, as with --threads=numa");
    return NULL;
}

void perf_data_directory_deinit(struct perf_data_directory *directory)
{
    VECTOR_FOR_EACH(part, &directory->parts) {
        free(part->name);
        VECTOR_FREE(&part->earliest);
        perf_data_records_destroy(part->records);
    }
    VECTOR_FREE(&directory->parts);
}

static struct error *read_step(struct perf_data_part *part, int fd, uint64_t offset)
{
    return error_context(perf_data_records_read(part->records, (struct cursor){0}, fd,
                                                min_u64(STEP_SIZE, part->size - offset)),
                         "%s", part->name);
}

static struct error *find_times(int directory, struct perf_data_part *part,
                                struct perf_data_reading *survey)
{
    AUTO_CLOSE int fd = -1;
    TRY(perf_data_open_file(directory, part->name, &fd));
    struct stat status;
    part->size = fstat(fd, &status) ? 0 : (uint64_t)status.st_size;
    part->records = perf_data_records_create(survey, 0);
    for (uint64_t offset = 0; offset < part->size; offset += STEP_SIZE) {
        survey->earliest = UINT64_MAX;
        TRY(read_step(part, fd, offset));
        VECTOR_PUSH(&part->earliest, survey->earliest);
    }
    perf_data_records_destroy(TAKE(part->records));
    uint64_t *earliest = part->earliest.items;
    for (size_t i = part->earliest.count; i > 1; i--)
        earliest[i - 2] = min_u64(earliest[i - 2], earliest[i - 1]);
    return NULL;
}

static uint64_t next_time(const struct perf_data_part *part)
{
    return part->earliest.items[part->steps_done];
}

// The part with the oldest unread record, or NULL at the end.
static struct perf_data_part *next_part(const struct perf_data_directory *directory)
{
    struct perf_data_part *next = NULL;
    VECTOR_FOR_EACH(part, &directory->parts)
        if (part->steps_done < part->earliest.count && (!next || next_time(part) < next_time(next)))
            next = part;
    return next;
}

// Opened anew each time, since there may be more parts than descriptors.
static struct error *feed_step(int directory, struct perf_data_part *part)
{
    AUTO_CLOSE int fd = -1;
    TRY(perf_data_open_file(directory, part->name, &fd));
    uint64_t offset = part->steps_done++ * STEP_SIZE;
    if (lseek(fd, (off_t)offset, SEEK_SET) < 0)
        return error_errno(errno, "cannot seek in %s", part->name);
    return read_step(part, fd, offset);
}

struct error *perf_data_directory_read(struct perf_data_directory *directory,
                                       struct perf_data_reading *reading, bool *whole)
{
    struct perf_data_reading survey = {.header = reading->header, .ignores_rounds = true};
    VECTOR_FOR_EACH(part, &directory->parts) {
        TRY(find_times(directory->fd, part, &survey));
        part->records = perf_data_records_create(reading, 0);
    }
    perf_data_feed_expect_files(reading->feed, directory->parts.count);
    for (struct perf_data_part *part; (part = next_part(directory));) {
        TRY(perf_data_feed_reach(reading->feed, next_time(part)));
        TRY(feed_step(directory->fd, part));
    }
    VECTOR_FOR_EACH(part, &directory->parts)
        *whole &= perf_data_records_are_whole(part->records);
    return NULL;
}
