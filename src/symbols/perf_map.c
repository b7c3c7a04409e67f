#include "pagesnoop/symbols/perf_map.h"

#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/base/map.h"
#include "pagesnoop/symbols/demangle.h"
#include "symbols/jitdump.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

enum {
    READ_SIZE = 64 << 10,
    TAIL_SIZE = 256,
    MOST_ENTRIES = 256 << 10,
};

void perf_map_deinit(struct perf_map *map)
{
    VECTOR_FREE(&map->entries);
    *map = (struct perf_map){0};
}

static bool take_hex(const char **text, uint64_t *number)
{
    if (!isxdigit((unsigned char)**text))
        return false;
    char *end;
    errno = 0;
    *number = strtoull(*text, &end, 16);
    *text = end + strspn(end, " \t");
    return !errno && *text != end;
}

// Takes a line without its newline. The name points into it.
static bool perf_map_parse_line(const char *line, struct extent *code, const char **name)
{
    *name = line;
    return take_hex(name, &code->start) && take_hex(name, &code->size) && **name && code->size &&
           code->size <= UINT64_MAX - code->start;
}

static uint64_t hash_tail(int fd, uint64_t end)
{
    char bytes[TAIL_SIZE];
    size_t size = min_u64(end, sizeof(bytes));
    ssize_t got = pread(fd, bytes, size, (off_t)(end - size));
    return hash_bytes(bytes, got < 0 ? 0 : (size_t)got);
}

// Returns how many bytes were whole lines.
static size_t add_lines(struct perf_map *map, char *text, size_t size)
{
    size_t done = 0;
    for (char *end; (end = memchr(text + done, '\n', size - done)); done = end - text + 1) {
        *end = '\0';
        struct perf_map_entry entry = {.position = map->position + done};
        const char *name;
        if (perf_map_parse_line(text + done, &entry.code, &name))
            VECTOR_PUSH(&map->entries, entry);
    }
    return done;
}

// Returns how many went.
static size_t drop_oldest(struct perf_map *map)
{
    if (map->entries.count < MOST_ENTRIES - READ_SIZE / 4)
        return 0;
    size_t dropped = map->entries.count / 4;
    map->entries.count -= dropped;
    memmove(map->entries.items, map->entries.items + dropped,
            map->entries.count * sizeof(*map->entries.items));
    return dropped;
}

static void read_lines(struct perf_map *map, int fd)
{
    AUTO_FREE char *text = xmalloc(READ_SIZE);
    ssize_t got = pread(fd, text, READ_SIZE, (off_t)map->position);
    size_t done = got > 0 ? add_lines(map, text, (size_t)got) : 0;
    map->at_end = !done && got < READ_SIZE; // or at a line that is still being written
    if (!map->at_end)
        map->position += done ? done : READ_SIZE;
}

size_t perf_map_update(struct perf_map *map, int fd, uint64_t budget)
{
    bool is_jitdump = jitdump_is(fd);
    if (is_jitdump != map->is_jitdump ||
        (!is_jitdump && map->position && hash_tail(fd, map->position) != map->tail_hash))
        perf_map_deinit(map);
    map->is_jitdump = is_jitdump;
    map->at_end = false;
    size_t first_new = map->entries.count;
    for (uint64_t spent = 0; spent < budget && !map->at_end; spent += READ_SIZE) {
        first_new -= min_u64(first_new, drop_oldest(map));
        if (is_jitdump)
            jitdump_read(map, fd, READ_SIZE);
        else
            read_lines(map, fd);
    }
    map->tail_hash = hash_tail(fd, map->position);
    return first_new;
}

bool perf_map_contradicts(const struct perf_map_entry *entry, int fd, uint64_t address,
                          uint32_t opening)
{
    uint32_t listed = opening;
    if (jitdump_is(fd))
        jitdump_code(entry, fd, address - entry->code.start, &listed, sizeof(listed));
    return listed != opening;
}

char *perf_map_name(const struct perf_map_entry *entry, int fd)
{
    if (jitdump_is(fd))
        return jitdump_name(entry, fd);
    char line[LONGEST_NAME + 1];
    ssize_t got = pread(fd, line, LONGEST_NAME, (off_t)entry->position);
    line[got < 0 ? 0 : got] = '\0';
    line[strcspn(line, "\r\n")] = '\0';
    struct extent code;
    const char *name;
    if (!perf_map_parse_line(line, &code, &name) || code.start != entry->code.start ||
        code.size != entry->code.size)
        return NULL;
    return strchr(name, '@') ? xstrdup(name) : demangle(name);
}
