#include "code/unwritten.h"

#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/host/proc.h"
#include "pagesnoop/host/target_files.h"
#include "pagesnoop/symbols/symbol_table.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#define LARGEST_BUFFER (4 * MIB)

enum {
    MOST_STREAMS = 256
};

// The start of a FILE, which is part of glibc's ABI.
struct stream {
    uint64_t flags_and_reading[4];
    uint64_t write_start, write_position;
    uint64_t others[7];
    uint64_t next;
    int32_t fd;
};

static uint64_t find_variable(struct elf_file *file, const char *name)
{
    struct symbol_table *table = symbol_table_create(file, SYMBOL_VARIABLE);
    struct extent symbol;
    uint64_t found = 0;
    for (size_t i = 0; !found && symbol_table_at(table, i, &symbol); i++) {
        AUTO_ALIASES alias_list aliases = symbol_table_aliases(table, symbol);
        VECTOR_FOR_EACH(alias, &aliases)
            found = strcmp(alias->name, name) ? found : symbol.start;
    }
    symbol_table_destroy(table);
    return found;
}

uint64_t unwritten_find_streams(pid_t tid, const struct mapping_range *range)
{
    if (fnmatch("*/libc[.-][s2]*", range->mapping->name, 0))
        return 0;
    AUTO_ELF_FILE struct elf_file *file = elf_file_create(target_mapped_file_open(tid, range));
    if (!file || file->pointer_size != sizeof(uint64_t))
        return 0;
    // A mapping may begin and end a little outside its segment.
    uint64_t middle = range->start + (range->end - range->start) / 2, code = 0;
    uint64_t list = elf_file_code_address(file, middle + range->mapping->bias, &code)
                        ? find_variable(file, "_IO_list_all")
                        : 0;
    return list ? list + middle - code : 0;
}

static bool read_at(int fd, uint64_t position, void *bytes, size_t size)
{
    return pread(fd, bytes, size, (off_t)position) == (ssize_t)size;
}

static bool leads_to(pid_t pid, int fd, const struct stat *file)
{
    char path[64];
    struct stat status;
    snprintf(path, sizeof(path), "/proc/%d/fd/%d", (int)pid, fd);
    return !stat(path, &status) && status.st_dev == file->st_dev && status.st_ino == file->st_ino;
}

static bool find_stream(pid_t pid, int memory, uint64_t streams, const struct stat *file,
                        struct stream *stream)
{
    if (!read_at(memory, streams, &stream->next, sizeof(stream->next)))
        return false;
    for (size_t i = 0; i < MOST_STREAMS && read_at(memory, stream->next, stream, sizeof(*stream));
         i++)
        if (stream->write_position > stream->write_start && leads_to(pid, stream->fd, file))
            return true;
    return false;
}

bool unwritten_read(pid_t pid, uint64_t streams, int file, uint64_t position, struct buffer *bytes)
{
    AUTO_CLOSE int memory = proc_open(pid, "mem");
    struct stat before, after;
    struct stream stream;
    if (memory < 0 || fstat(file, &before) || !find_stream(pid, memory, streams, &before, &stream))
        return false;
    uint64_t size = (uint64_t)before.st_size, waiting = stream.write_position - stream.write_start;
    uint64_t written = size - min_u64(position, size), skipped = position - min_u64(position, size);
    if (written > LARGEST_BUFFER || waiting > LARGEST_BUFFER || skipped >= waiting)
        return false;
    AUTO_FREE uint8_t *both = xmalloc(written + waiting);
    // If the file has grown meanwhile, the two parts do not meet.
    if (!read_at(file, position, both, written) ||
        !read_at(memory, stream.write_start, both + written, waiting) || fstat(file, &after) ||
        after.st_size != before.st_size)
        return false;
    buffer_append(bytes, both + skipped, written + waiting - skipped);
    return true;
}
