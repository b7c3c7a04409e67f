// Recognises runtimes by the names and the constants of a process's files.
#include "pagesnoop/runtime/recognition.h"

#include "pagesnoop/base/alloc.h"
#include "pagesnoop/base/map.h"
#include "pagesnoop/host/target_files.h"
#include "runtime/descriptors.h"

#include <ctype.h>
#include <gelf.h>
#include <pthread.h>

enum {
    WINDOW = 128 * 1024,
    OVERLAP = 64, // longer than any text, with its prefix
    MOST_SEARCHES = 32,
    MOST_SECTIONS = 256,
    MOST_FILES = 16384
};

#define MOST_SECTION_BYTES (256 * MIB)

struct search {
    const char *text, *word; // as in struct trait
};

struct searches {
    struct search items[MOST_SEARCHES];
    size_t count;
};

static void add_search(struct searches *searches, const char *text, const char *word)
{
    if (text && searches->count < MOST_SEARCHES)
        searches->items[searches->count++] = (struct search){text, word};
}

static bool search_window(const char *window, size_t size, const struct search *search,
                          struct buffer *words)
{
    char text[OVERLAP];
    size_t length = strlen(search->text);
    memcpy(text, search->text, length);
    if (text[length - 1] == '$')
        text[length - 1] = '\0';
    const char *found = memmem(window, size, text, length), *start = found;
    if (!found)
        return false;
    while (start > window && (size_t)(found - start) + length < OVERLAP &&
           (isupper((unsigned char)start[-1]) || start[-1] == '_'))
        start--;
    if (!search->word && start == window) // the window before has seen all of it
        return false;
    words_add(words, search->word ?: start);
    return true;
}

// In windows, which stay in the cache from one search to the next. The file is never mapped.
static void search_section(int fd, const GElf_Shdr *section, struct searches searches,
                           struct buffer *words)
{
    AUTO_FREE char *window = xmalloc(WINDOW);
    uint64_t size = min_u64(section->sh_size, MOST_SECTION_BYTES);
    for (uint64_t done = 0; done < size && searches.count; done += WINDOW - OVERLAP) {
        ssize_t got =
            pread(fd, window, min_u64(WINDOW, size - done), (off_t)(section->sh_offset + done));
        if (got <= 0)
            return;
        for (size_t i = searches.count; i--;)
            if (search_window(window, (size_t)got, &searches.items[i], words))
                searches.items[i] = searches.items[--searches.count];
    }
}

// Finds the constants and the imported names, and adds the runtimes that have a section.
static void read_sections(int fd, GElf_Shdr *constants, GElf_Shdr *imports, struct buffer *words)
{
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    size_t names = 0;
    GElf_Shdr header, table;
    if (elf && !elf_getshdrstrndx(elf, &names) && gelf_getshdr(elf_getscn(elf, names), &table)) {
        for (size_t i = 1; i < MOST_SECTIONS && gelf_getshdr(elf_getscn(elf, i), &header); i++) {
            char name[32] = "";
            if (pread(fd, name, sizeof(name) - 1, (off_t)(table.sh_offset + header.sh_name)) < 0)
                break;
            if (!strcmp(name, ".rodata"))
                *constants = header;
            if (!strcmp(name, ".dynstr"))
                *imports = header;
            for (size_t j = 0; j < RUNTIME_COUNT; j++)
                if (runtimes[j]->section && !strcmp(name, runtimes[j]->section))
                    words_add(words, runtimes[j]->name);
        }
    }
    elf_end(elf);
}

// Every allocator gives memory back with madvise. That rules out most files at little cost.
static bool may_hold_allocator(int fd, const GElf_Shdr *imports)
{
    AUTO_BUFFER struct buffer found = {0};
    search_section(fd, imports, (struct searches){{{"madvise$", "madvise"}}, 1}, &found);
    return found.size || imports->sh_size <= 1;
}

static void examine(int fd, const char *name, struct buffer *words)
{
    GElf_Shdr constants = {0}, imports = {0};
    read_sections(fd, &constants, &imports, words);
    struct searches marks = {0}, traits = {0};
    for (size_t i = 0; i < RUNTIME_COUNT; i++)
        for (size_t j = 0; j < ARRAY_SIZE(runtimes[i]->marks); j++)
            add_search(&marks, runtimes[i]->marks[j], runtimes[i]->name);
    if (may_hold_allocator(fd, &imports))
        search_section(fd, &constants, marks, words);
    for (size_t i = 0; i < RUNTIME_COUNT; i++) {
        const struct runtime *runtime = runtimes[i];
        if (starts_with_any(name, runtime->programs) || starts_with_any(name, runtime->libraries) ||
            word_list_has(buffer_text(words), runtime->name))
            for (size_t j = 0; j < ARRAY_SIZE(runtime->traits); j++)
                add_search(&traits, runtime->traits[j].text, runtime->traits[j].word);
    }
    search_section(fd, &constants, traits, words);
}

// The words of a file, or NULL if it cannot be opened now. Free them.
static char *words_of_file(pid_t tid, const struct mapping_range *range, const char *name)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct map known;
    const struct tracked_mapping *file = range->mapping;
    uint64_t key = file->device ^ hash_bytes(file->name, strlen(file->name));
    pthread_mutex_lock(&lock);
    const char *words = map_pointer(&known, key, file->inode);
    AUTO_CLOSE int fd = words ? -1 : target_mapped_file_open(tid, range);
    if (fd >= 0) {
        struct buffer found = {0};
        examine(fd, name, &found);
        if (known.count >= MOST_FILES)
            map_free_all(&known);
        words = map_slot(&known, key, file->inode)->pointer = buffer_text(&found);
    }
    char *copy = words ? xstrdup(words) : NULL;
    pthread_mutex_unlock(&lock);
    return copy;
}

void runtimes_add_file(struct buffer *words, pid_t tid, const struct mapping_range *range)
{
    const char *slash = strrchr(range->mapping->name, '/');
    if (!slash || range->mapping->shared)
        return;
    AUTO_FREE char *name = xstrndup(slash + 1, strcspn(slash + 1, " "));
    for (size_t i = 0; i < RUNTIME_COUNT; i++)
        if (starts_with_any(name, runtimes[i]->libraries))
            words_add(words, name);
    AUTO_FREE char *found = words_of_file(tid, range, name);
    for (char *rest = found; rest && *rest;)
        words_add(words, strsep(&rest, " "));
}
