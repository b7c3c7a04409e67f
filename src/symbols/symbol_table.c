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
    MOST_ALIASES = 128,
    LONGEST_MANGLED_NAME = 4096,
    RADIX = 256,
    FEWEST_FOR_RADIX = 48,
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

static void insertion_sort(struct entry *entries, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        struct entry moving = entries[i];
        size_t at = i;
        for (; at && entries[at - 1].start > moving.start; at--)
            entries[at] = entries[at - 1];
        entries[at] = moving;
    }
}

// A radix sort in place, highest digit first: a large program has a million symbols, sampling waits
// for them, and qsort would take both longer and twice the memory.
static void sort(struct entry *entries, size_t count)
{
    if (count < FEWEST_FOR_RADIX) {
        insertion_sort(entries, count);
        return;
    }
    uint64_t varying = 0;
    for (size_t i = 1; i < count; i++)
        varying |= entries[i].start ^ entries[0].start;
    if (!varying)
        return;
    unsigned shift = log2_u64(varying / (RADIX / 2));
    uint32_t next[RADIX], end[RADIX] = {0};
    for (size_t i = 0; i < count; i++)
        end[(entries[i].start >> shift) % RADIX]++;
    for (size_t digit = 0; digit < RADIX; digit++) {
        next[digit] = digit ? end[digit - 1] : 0;
        end[digit] += next[digit];
    }
    for (size_t digit = 0, first = 0; digit < RADIX; first = end[digit++]) {
        while (next[digit] < end[digit]) {
            struct entry *here = &entries[next[digit]], moving = *here;
            struct entry *home = &entries[next[(moving.start >> shift) % RADIX]++];
            *here = *home;
            *home = moving;
        }
        sort(entries + first, end[digit] - first);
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
    sort(table->entries.items, table->entries.count);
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
    return VECTOR_SEARCH(&table->entries, entry, entry->start <= address);
}

static uint64_t size_of(const struct symbol_table *table, const struct entry *entry)
{
    return entry->size == UINT32_MAX ? read_symbol(table, entry).st_size : entry->size;
}

bool symbol_table_at(const struct symbol_table *table, size_t index, struct extent *symbol)
{
    const struct entry *entry = index < table->entries.count ? &table->entries.items[index] : NULL;
    if (entry)
        *symbol = (struct extent){entry->start, size_of(table, entry)};
    return entry;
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

size_t symbol_table_seek(const struct symbol_table *table, const char *name, uint64_t *address)
{
    size_t count = 0;
    VECTOR_FOR_EACH(entry, &table->entries) {
        Elf64_Sym stored = read_symbol(table, entry);
        AUTO_FREE char *mangled = read_name(table, &stored);
        // A part that the compiler split off, such as NAME.cold, is no way into the function.
        AUTO_FREE char *plain = mangled && !strstr(mangled, ".cold") ? demangle(mangled) : NULL;
        if (plain && (!strcmp(mangled, name) || !strcmp(plain, name))) {
            count += !count || entry->start != *address;
            *address = entry->start;
        }
    }
    return count;
}

alias_list symbol_table_aliases(const struct symbol_table *table, struct extent symbol)
{
    alias_list aliases = {0};
    size_t count = count_up_to(table, symbol.start);
    for (size_t back = 1; back <= min_u64(count, MOST_ALIASES); back++) {
        const struct entry *entry = &table->entries.items[count - back];
        if (entry->start != symbol.start)
            break;
        Elf64_Sym stored = read_symbol(table, entry);
        unsigned binding = ELF64_ST_BIND(stored.st_info);
        char *name =
            !stored.st_size || stored.st_size == symbol.size ? read_name(table, &stored) : NULL;
        if (name)
            VECTOR_PUSH(&aliases, (struct alias){name, binding == STB_LOCAL, binding == STB_WEAK,
                                                 stored.st_size});
    }
    if (!elf_file_intact(table->file))
        aliases_deinit(&aliases);
    aliases_sort(&aliases);
    return aliases;
}
