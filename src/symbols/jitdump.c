#include "symbols/jitdump.h"

#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/base/cursor.h"
#include "pagesnoop/base/file.h"
#include "pagesnoop/symbols/demangle.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAGIC = 0x4a695444,
    FILE_HEADER_SIZE = 40,
    CODE_LOAD = 0,
    CODE_MOVE = 1,
    RECORD_HEADER_SIZE = 16,
    LOAD_SIZE = 56, // up to the name, which the code follows
    MOVE_SIZE = 64,
    RECORD_COST = 256,        // a read takes as long as this many bytes of a perf map
    FARTHEST_MOVED = 4 << 10, // entries back
};

struct record {
    uint32_t kind, size;
    struct extent code;
    uint64_t moved_from;
};

// The offset of the first record, or 0.
static uint64_t first_record(int fd)
{
    uint32_t header[FILE_HEADER_SIZE / sizeof(uint32_t)];
    bool is_dump = pread(fd, header, sizeof(header), 0) == sizeof(header) && header[0] == MAGIC &&
                   header[2] >= sizeof(header);
    return is_dump ? header[2] : 0;
}

bool jitdump_is(int fd)
{
    return first_record(fd);
}

int perf_map_open_records(const void *records, size_t size)
{
    const uint32_t header[FILE_HEADER_SIZE / sizeof(uint32_t)] = {MAGIC, 1, FILE_HEADER_SIZE};
    int fd = memfd_create("jitdump", MFD_CLOEXEC);
    if (fd >= 0 &&
        !(file_write_all(fd, header, sizeof(header)) && file_write_all(fd, records, size)))
        close_fd(&fd);
    return fd;
}

// Its code is empty unless it is a sound load or move.
static struct record read_record(int fd, uint64_t position)
{
    uint8_t bytes[MOVE_SIZE];
    ssize_t got = pread(fd, bytes, sizeof(bytes), (off_t)position);
    struct cursor in = cursor_over(bytes, got < 0 ? 0 : (size_t)got);
    struct record record = {.kind = cursor_u32(&in)};
    record.size = cursor_u32(&in);
    cursor_take(&in, 3 * sizeof(uint64_t)); // the time, the task and an address that repeats
    if (record.kind == CODE_MOVE)
        record.moved_from = cursor_u64(&in);
    record.code.start = cursor_u64(&in);
    record.code.size = cursor_u64(&in);
    bool has_code = record.kind == CODE_LOAD ? record.size > LOAD_SIZE
                                             : record.kind == CODE_MOVE && record.size >= MOVE_SIZE;
    if (!has_code || record.code.size > UINT64_MAX - record.code.start)
        record.code.size = 0;
    return record;
}

// Code that moved keeps the record of its load. If that is not found, it at least ends the claims
// of older code.
static uint64_t position_of_load(const struct perf_map *map, const struct record *move)
{
    for (size_t back = 1; back <= min_u64(map->entries.count, FARTHEST_MOVED); back++) {
        const struct perf_map_entry *entry = &map->entries.items[map->entries.count - back];
        if (entry->code.start == move->moved_from)
            return entry->position;
    }
    return map->position;
}

static bool has_whole_name(int fd, uint64_t position)
{
    char name[LONGEST_NAME];
    ssize_t got = pread(fd, name, sizeof(name), (off_t)(position + LOAD_SIZE));
    return got > 0 && memchr(name, '\0', (size_t)got);
}

void jitdump_read(struct perf_map *map, int fd, uint64_t budget)
{
    struct stat status;
    uint64_t size = fstat(fd, &status) ? 0 : (uint64_t)status.st_size;
    map->position = map->position ?: first_record(fd);
    for (uint64_t spent = 0; spent < budget; spent += RECORD_COST) {
        struct record record = read_record(fd, map->position);
        // The end of the last record may not be written yet. After a damaged one, nothing more can
        // be found.
        map->at_end = record.size < RECORD_HEADER_SIZE ||
                      (map->position + record.size > size &&
                       (record.kind != CODE_LOAD || !has_whole_name(fd, map->position)));
        if (map->at_end)
            return;
        struct perf_map_entry entry = {
            record.code, record.kind == CODE_MOVE ? position_of_load(map, &record) : map->position};
        if (record.code.size)
            VECTOR_PUSH(&map->entries, entry);
        map->position += record.size;
    }
}

// Returns the size of the entry's record, or 0 if that has changed.
static size_t read_name(const struct perf_map_entry *entry, int fd, char name[LONGEST_NAME + 1])
{
    struct record record = read_record(fd, entry->position);
    if (record.kind != CODE_LOAD || record.code.size != entry->code.size)
        return 0;
    ssize_t got = pread(fd, name, min_u64(record.size - LOAD_SIZE, LONGEST_NAME),
                        (off_t)(entry->position + LOAD_SIZE));
    name[got < 0 ? 0 : got] = '\0';
    return record.size;
}

char *jitdump_name(const struct perf_map_entry *entry, int fd)
{
    char name[LONGEST_NAME + 1];
    return read_name(entry, fd, name) && *name ? xstrdup(name) : NULL;
}

size_t jitdump_code(const struct perf_map_entry *entry, int fd, uint64_t offset, void *bytes,
                    size_t size)
{
    char name[LONGEST_NAME + 1];
    uint64_t record_size = read_name(entry, fd, name);
    uint64_t start = record_size ? LOAD_SIZE + strlen(name) + 1 : 0;
    if (!start || strlen(name) == LONGEST_NAME || start > record_size ||
        entry->code.size > record_size - start || offset >= entry->code.size)
        return 0;
    ssize_t got = pread(fd, bytes, min_u64(size, entry->code.size - offset),
                        (off_t)(entry->position + start + offset));
    return got < 0 ? 0 : (size_t)got;
}
