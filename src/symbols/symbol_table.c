#include "pagesnoop/symbols/symbol_table.h"

#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/symbols/demangle.h"

#include <elf.h>
#include <string.h>

enum {
    MOST_SYMBOLS = 4 << 20,
    SYMBOLS_PER_READ = 2048,
    // How many aliases and nested symbols a search steps over.
    NEIGHBOURS = 16,
    LONGEST_MANGLED_NAME = 4096,
    RADIX_BITS = 11,
};

struct entry {
    uint64_t start;
    uint32_t size; // UINT32_MAX: larger, so ask the file
    uint32_t index;
};

struct symbol_table {
    struct elf_file *file;
    struct elf_symbol_parts parts;
    VECTOR(struct entry) entries;
};

static size_t stored_size(const struct elf_file *file)
{
    return file->pointer_size == 4 ? sizeof(Elf32_Sym) : sizeof(Elf64_Sym);
}

static Elf64_Sym widen(const struct elf_file *file, const uint8_t *bytes)
{
    Elf64_Sym wide;
    if (file->pointer_size == 8) {
        memcpy(&wide, bytes, sizeof(wide));
        return wide;
    }
    Elf32_Sym narrow;
    memcpy(&narrow, bytes, sizeof(narrow));
    // On 32-bit Arm the lowest bit of a function's address selects the instruction set.
    if (file->machine == EM_ARM && ELF32_ST_TYPE(narrow.st_info) == STT_FUNC)
        narrow.st_value &= ~1U;
    return (Elf64_Sym){narrow.st_name,  narrow.st_info,  narrow.st_other,
                       narrow.st_shndx, narrow.st_value, narrow.st_size};
}

static Elf64_Sym read_symbol(const struct symbol_table *table, const struct entry *entry)
{
    uint8_t bytes[sizeof(Elf64_Sym)] = {0};
    size_t size = stored_size(table->file);
    elf_file_read(table->file, table->parts.entries.offset + entry->index * size, bytes, size);
    return widen(table->file, bytes);
}

static bool is_of_kind(const Elf64_Sym *symbol, enum symbol_kind kind)
{
    if (symbol->st_shndx == SHN_UNDEF || symbol->st_shndx == SHN_ABS || !symbol->st_name)
        return false;
    unsigned type = ELF64_ST_TYPE(symbol->st_info);
    if (type == STT_NOTYPE) // from assembly that gave only a size
        return symbol->st_size;
    if (kind == SYMBOL_VARIABLE)
        return type == STT_OBJECT && symbol->st_size;
    return type == STT_FUNC || type == STT_GNU_IFUNC;
}

static void load(struct symbol_table *table, enum symbol_kind kind)
{
    size_t size = stored_size(table->file);
    size_t total = min_u64(table->parts.entries.size / size, MOST_SYMBOLS);
    AUTO_FREE uint8_t *bytes = xmalloc(SYMBOLS_PER_READ * size);
    for (size_t first = 0; first < total; first += SYMBOLS_PER_READ) {
        size_t got = elf_file_read(table->file, table->parts.entries.offset + first * size, bytes,
                                   min_u64(SYMBOLS_PER_READ, total - first) * size);
        for (size_t i = 0; i < got / size; i++) {
            Elf64_Sym symbol = widen(table->file, bytes + i * size);
            if (is_of_kind(&symbol, kind))
                VECTOR_PUSH(&table->entries,
                            (struct entry){symbol.st_value, min_u64(symbol.st_size, UINT32_MAX),
                                           first + i});
        }
    }
}

// A radix sort, because sampling waits for it and a large program has a million symbols.
static void sort(struct symbol_table *table)
{
    size_t count = table->entries.count;
    if (count < 2)
        return;
    uint64_t varying = 0;
    VECTOR_FOR_EACH(entry, &table->entries)
        varying |= entry->start ^ table->entries.items[0].start;
    AUTO_FREE struct entry *spare = xreallocarray(NULL, count, sizeof(*spare));
    const uint64_t mask = (1U << RADIX_BITS) - 1;
    for (unsigned shift = 0; shift < 64 && varying >> shift; shift += RADIX_BITS) {
        uint32_t next[(1U << RADIX_BITS) + 1] = {0};
        VECTOR_FOR_EACH(entry, &table->entries)
            next[(entry->start >> shift & mask) + 1]++;
        for (size_t digit = 1; digit <= mask; digit++)
            next[digit] += next[digit - 1];
        VECTOR_FOR_EACH(entry, &table->entries)
            spare[next[entry->start >> shift & mask]++] = *entry;
        struct entry *sorted = spare;
        spare = table->entries.items;
        table->entries.items = sorted;
        table->entries.capacity = count;
    }
}

struct symbol_table *symbol_table_create(struct elf_file *file, enum symbol_kind kind)
{
    struct symbol_table *table = xcalloc(1, sizeof(*table));
    table->file = file;
    table->parts = file->symtab.entries.size ? file->symtab : file->dynsym;
    load(table, kind);
    if (!elf_file_intact(file))
        VECTOR_FREE(&table->entries);
    sort(table);
    return table;
}

void symbol_table_destroy(struct symbol_table *table)
{
    if (table)
        VECTOR_FREE(&table->entries);
    free(table);
}

// The number of entries that start at or before the address.
static size_t count_up_to(const struct symbol_table *table, uint64_t address)
{
    size_t low = 0, high = table->entries.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (table->entries.items[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static uint64_t size_of(const struct symbol_table *table, const struct entry *entry)
{
    return entry->size == UINT32_MAX ? read_symbol(table, entry).st_size : entry->size;
}

bool symbol_table_find(const struct symbol_table *table, uint64_t address, struct extent *symbol)
{
    size_t count = count_up_to(table, address);
    bool found = false;
    for (size_t back = 1; back <= min_u64(count, NEIGHBOURS); back++) {
        const struct entry *entry = &table->entries.items[count - back];
        if (found && entry->start != symbol->start)
            break;
        uint64_t size = size_of(table, entry);
        if (address - entry->start < size && (!found || size < symbol->size)) {
            *symbol = (struct extent){entry->start, size};
            found = true;
        }
    }
    return found;
}

static char *read_name(const struct symbol_table *table, const Elf64_Sym *symbol)
{
    struct elf_part strings = table->parts.strings;
    if (symbol->st_name >= strings.size)
        return NULL;
    char name[LONGEST_MANGLED_NAME];
    size_t got = elf_file_read(table->file, strings.offset + symbol->st_name, name,
                               min_u64(sizeof(name), strings.size - symbol->st_name));
    return got && name[0] ? xstrndup(name, got) : NULL;
}

// Among aliases the lowest is the one that people know: malloc, not __libc_malloc.
static uint64_t obscurity(const Elf64_Sym *symbol, const char *name)
{
    uint64_t is_local = ELF64_ST_BIND(symbol->st_info) == STB_LOCAL;
    uint64_t is_old_version = strchr(name, '@') && !strstr(name, "@@");
    return (uint64_t)strspn(name, "_") << 32 | is_local << 31 | is_old_version << 30 |
           strcspn(name, "@");
}

char *symbol_table_name(const struct symbol_table *table, struct extent symbol)
{
    AUTO_FREE char *best = NULL;
    uint64_t best_obscurity = UINT64_MAX;
    size_t count = count_up_to(table, symbol.start);
    for (size_t back = 1; back <= min_u64(count, NEIGHBOURS); back++) {
        const struct entry *entry = &table->entries.items[count - back];
        if (entry->start != symbol.start)
            break;
        Elf64_Sym stored = read_symbol(table, entry);
        if (stored.st_size && stored.st_size != symbol.size)
            continue;
        AUTO_FREE char *name = read_name(table, &stored);
        if (name && obscurity(&stored, name) <= best_obscurity) {
            best_obscurity = obscurity(&stored, name);
            free(best);
            best = TAKE(name);
        }
    }
    return best && elf_file_intact(table->file) ? demangle(best) : NULL;
}
