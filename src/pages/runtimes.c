#include "pagesnoop/pages/runtimes.h"

#include "pagesnoop/base/alloc.h"
#include "pagesnoop/host/machine.h"
#include "pagesnoop/host/proc.h"
#include "pagesnoop/pages/pagemap.h"

#include <string.h>

enum {
    MOST_RUNTIME_BYTES = 512,
    MOST_PROBES = 512,
    PAGES_PER_LOOK = 64,
    ENOUGH_POOLS = 8,
    CHUNK_IS_MMAPPED = 2
};

#define ARENA_ALIGNMENT (64 * MIB)

static void add_word(struct buffer *runtimes, const char *word)
{
    if (runtimes->size < MOST_RUNTIME_BYTES && !word_list_has(buffer_text(runtimes), word))
        buffer_printf(runtimes, "%s%s", runtimes->size ? " " : "", word);
}

void runtimes_add_library(struct buffer *runtimes, const char *path)
{
    static const char *const prefixes[] = {"libc.so",     "libc-2.",     "ld-musl", "libjemalloc",
                                           "libtcmalloc", "libmimalloc", "libjvm.", "libj9vm",
                                           "libpython",   "libnode"};
    const char *slash = strrchr(path, '/');
    for (size_t i = 0; slash && i < ARRAY_SIZE(prefixes); i++) {
        if (strncmp(slash + 1, prefixes[i], strlen(prefixes[i])) != 0)
            continue;
        AUTO_FREE char *name = xstrndup(slash + 1, strcspn(slash + 1, " "));
        add_word(runtimes, name);
    }
}

void runtimes_add_language(struct buffer *runtimes, pid_t tid)
{
    // The type and owner of the ELF note with Go's build id, which follows the program headers.
    static const char note[] = {4, 0, 0, 0, 'G', 'o', 0, 0};
    AUTO_CLOSE int fd = proc_open(tid, "exe");
    char head[4096];
    ssize_t size = fd < 0 ? -1 : read(fd, head, sizeof(head));
    if (size > 0 && memmem(head, size, note, sizeof(note)))
        add_word(runtimes, "go");
}

static bool keep_first(const struct page_run *run, void *first)
{
    *(struct page_run *)first = *run;
    return false;
}

// The first resident pages in the range, or an empty run at its end.
static struct page_run next_resident(int pagemap, uint64_t start, uint64_t end)
{
    struct page_run first = {.start = end, .end = end};
    pagemap_walk(pagemap, start, end, PAGES_PER_LOOK, keep_first, &first);
    return first;
}

// A thread arena's heap starts with its arena, the heap before it, its size and its writable size.
static bool is_arena(uint64_t address, const uint64_t words[4], uint64_t page)
{
    return address % ARENA_ALIGNMENT == 0 && words[0] && words[1] % ARENA_ALIGNMENT == 0 &&
           words[2] && words[2] <= words[3] && words[3] <= ARENA_ALIGNMENT && words[3] % page == 0;
}

// A pool of Python's starts with its size class, and the offset at which its last block can start.
static bool is_python_pool(const uint64_t words[6])
{
    uint64_t block = 16 * ((words[4] >> 32) + 1), pool = (words[5] >> 32) + block;
    return block <= 512 && (pool == 4 * KIB || pool == 16 * KIB);
}

enum origin origin_probe(pid_t tid, int pagemap, uint64_t start, uint64_t end)
{
    uint64_t page = machine_base_page_size();
    uint64_t in_chunks = 0;
    unsigned chunks = 0, pools = 0;
    uint64_t address = start;
    struct page_run resident = {0};
    // Not process_vm_readv: that pins pages, and so copies those that a fork left shared.
    AUTO_CLOSE int memory = proc_open(tid, "mem");
    // Neighbouring mappings merge, so malloc's blocks can lie among pages of other origins.
    for (unsigned probe = 0; probe < MOST_PROBES && address < end; probe++) {
        if (address >= resident.end)
            resident = next_resident(pagemap, address, min_u64(end, address + MOST_PROBES * page));
        address = max_u64(address, resident.start);
        if (address == resident.end)
            continue;
        uint64_t words[6];
        if (pread(memory, words, sizeof(words), (off_t)address) != sizeof(words))
            return ORIGIN_UNKNOWN;
        if (is_arena(address, words, page))
            return ORIGIN_MALLOC_ARENA;
        if ((pools += is_python_pool(words)) == ENOUGH_POOLS && !chunks)
            return ORIGIN_PYTHON;
        uint64_t size = words[1] - CHUNK_IS_MMAPPED;
        bool is_chunk = !words[0] && size && size % page == 0 && size <= end - address;
        in_chunks += is_chunk ? size : 0;
        chunks += is_chunk;
        address += is_chunk ? size : page;
    }
    return chunks && in_chunks >= (address - start) / 2 ? ORIGIN_MALLOC
           : pools >= ENOUGH_POOLS                      ? ORIGIN_PYTHON
                                                        : ORIGIN_OTHER;
}
