#include "pages/smaps.h"

#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/host/fields.h"
#include "pagesnoop/host/maps.h"
#include "pagesnoop/model/snapshot.h"

#include <string.h>

static void add_field(const char *line, const char *name, uint64_t *total)
{
    if (*line == *name)
        *total += field_on_line(line, name).value;
}

static void parse_field(const char *line, struct smaps_entry *entry)
{
    if (*line == 'T' && !entry->eligible.known)
        entry->eligible = field_on_line(line, "THPeligible");
    size_t length = strlen(line);
    if (length > 5 && !strcmp(line + length - 5, " 0 kB"))
        return; // most lines
    add_field(line, "KernelPageSize", &entry->page_size);
    add_field(line, "Rss", &entry->resident);
    add_field(line, "Anonymous", &entry->anonymous);
    add_field(line, "KSM", &entry->merged);
    add_field(line, "Pss", &entry->proportional);
    add_field(line, "LazyFree", &entry->lazy);
    add_field(line, "Swap", &entry->swapped);
    add_field(line, "Shared_Clean", &entry->multiply_mapped);
    add_field(line, "Shared_Dirty", &entry->multiply_mapped);
    add_field(line, "Shared_Dirty", &entry->dirty);
    add_field(line, "Private_Dirty", &entry->dirty);
    add_field(line, "AnonHugePages", &entry->huge);
    add_field(line, "ShmemPmdMapped", &entry->huge);
    add_field(line, "FilePmdMapped", &entry->huge);

    uint64_t hugetlb = 0; // Rss leaves it out
    add_field(line, "Shared_Hugetlb", &hugetlb);
    entry->multiply_mapped += hugetlb;
    add_field(line, "Private_Hugetlb", &hugetlb);
    entry->resident += hugetlb;
    entry->huge += hugetlb;
}

static void complete(struct smaps_entry *entry, char *flags)
{
    size_t length = strlen(flags);
    while (length && flags[length - 1] == ' ')
        flags[--length] = '\0';
    entry->flags = flags + strspn(flags, " ");
    // The kernel reads these at different moments, while the mapping may change.
    entry->resident = min_u64(entry->resident, entry->vma.end - entry->vma.start);
    entry->huge = min_u64(entry->huge, entry->resident);
    if (word_list_has(entry->flags, "ht")) {
        entry->vma.hugetlb = true;
        entry->vma.page_size = entry->page_size;
    }
}

bool smaps_parse(FILE *file, void (*visit)(struct smaps_entry *entry, void *context), void *context)
{
    static const char last_field[] = "VmFlags:";
    AUTO_FREE char *line = NULL;
    AUTO_FREE char *heading = NULL; // the entry's name points into it
    size_t capacity = 0;
    struct smaps_entry entry = {0};
    bool open = false;
    for (ssize_t length; (length = getline(&line, &capacity, file)) > 0;) {
        if (line[length - 1] == '\n')
            line[length - 1] = '\0';
        if (*line < 'A' || *line > 'Z') {
            free(heading);
            heading = TAKE(line);
            capacity = 0;
            entry = (struct smaps_entry){0};
            open = maps_parse_line(heading, &entry.vma);
        } else if (!starts_with(line, last_field)) {
            parse_field(line, &entry);
        } else if (open) {
            complete(&entry, line + strlen(last_field));
            visit(&entry, context);
            if (entry.last)
                break;
            open = false;
        }
    }
    return !ferror(file);
}
