#include "pagesnoop/model/snapshot.h"

#include <inttypes.h>
#include <string.h>

FACT_SCHEMA(setting, FACT_OF_SNAPSHOT, FACT_NUMBER(setting, time), FACT_STRING(setting, name),
            FACT_STRING(setting, value));

FACT_SCHEMA(process_snapshot, FACT_OF_SNAPSHOT, FACT_NUMBER(process_snapshot, time),
            FACT_REFERENCE(process_snapshot, process, FACT_PROCESS),
            FACT_NUMBER(process_snapshot, resident), FACT_NUMBER(process_snapshot, page_tables),
            FACT_ENUM(process_snapshot, thp_switch, THP_SWITCH_COUNT),
            FACT_STRING(process_snapshot, executable), FACT_STRING(process_snapshot, runtimes),
            FACT_STRING(process_snapshot, cgroup), FACT_OPTIONAL(process_snapshot, memory_limit),
            FACT_OPTIONAL(process_snapshot, memory_used),
            FACT_OPTIONAL(process_snapshot, hugetlb_limit),
            FACT_STRING(process_snapshot, configured), FACT_NUMBER(process_snapshot, others_share));

FACT_SCHEMA(mapping_snapshot, FACT_OF_SNAPSHOT, FACT_NUMBER(mapping_snapshot, time),
            FACT_REFERENCE(mapping_snapshot, process, FACT_PROCESS),
            FACT_NUMBER(mapping_snapshot, start), FACT_NUMBER(mapping_snapshot, end),
            FACT_NUMBER(mapping_snapshot, offset), FACT_NUMBER(mapping_snapshot, device),
            FACT_NUMBER(mapping_snapshot, inode), FACT_STRING(mapping_snapshot, name),
            FACT_ENUM(mapping_snapshot, backing, BACKING_COUNT),
            FACT_BOOLEAN(mapping_snapshot, shared), FACT_STRING(mapping_snapshot, flags),
            FACT_NUMBER(mapping_snapshot, page_size), FACT_NUMBER(mapping_snapshot, resident),
            FACT_NUMBER(mapping_snapshot, huge), FACT_NUMBER(mapping_snapshot, anonymous),
            FACT_NUMBER(mapping_snapshot, multiply_mapped), FACT_NUMBER(mapping_snapshot, swapped),
            FACT_OPTIONAL(mapping_snapshot, eligible), FACT_STRING(mapping_snapshot, mount_point),
            FACT_STRING(mapping_snapshot, mount_policy),
            FACT_ENUM(mapping_snapshot, layout, LAYOUT_COUNT),
            FACT_ENUM(mapping_snapshot, role, ROLE_COUNT), FACT_BOOLEAN(mapping_snapshot, guarded),
            FACT_ENUM(mapping_snapshot, text_support, TEXT_SUPPORT_COUNT),
            FACT_BOOLEAN(mapping_snapshot, text_is_dirty),
            FACT_BOOLEAN(mapping_snapshot, is_write_protected),
            FACT_ENUM(mapping_snapshot, broken, BROKEN_COUNT),
            FACT_NUMBER(mapping_snapshot, merged), FACT_OPTIONAL(mapping_snapshot, object_bytes),
            FACT_OPTIONAL(mapping_snapshot, zero_bytes),
            FACT_BOOLEAN(mapping_snapshot, is_cleared));

FACT_SCHEMA(residency, FACT_OF_SNAPSHOT, FACT_NUMBER(residency, time),
            FACT_REFERENCE(residency, process, FACT_PROCESS), FACT_NUMBER(residency, start),
            FACT_STRING(residency, blocks));

void block_run_format(const struct block_run *run, struct buffer *text)
{
    const char *separator = text->size ? " " : "";
    if (run->state == BLOCK_SMALL)
        buffer_printf(text, "%s%" PRIu64, separator, run->pages);
    else
        buffer_printf(text, "%s%c", separator, run->state == BLOCK_HUGE ? 'h' : 'f');
    if (run->count > 1)
        buffer_printf(text, "*%" PRIu64, run->count);
}

static bool take_number(const char **text, uint64_t *number)
{
    enum {
        MOST_DIGITS = 12
    };
    size_t digits = strspn(*text, "0123456789");
    if (!digits || digits > MOST_DIGITS)
        return false;
    *number = strtoull(*text, NULL, 10);
    *text += digits;
    return true;
}

bool block_run_parse(const char **text, struct block_run *run)
{
    const char *next = *text + strspn(*text, " ");
    *run = (struct block_run){.state = BLOCK_SMALL, .count = 1};
    if (*next == 'h' || *next == 'f')
        run->state = *next++ == 'h' ? BLOCK_HUGE : BLOCK_FULL;
    else if (!take_number(&next, &run->pages))
        return false;
    if (*next == '*') {
        next++;
        if (!take_number(&next, &run->count) || !run->count)
            return false;
    }
    *text = next;
    return !*next || *next == ' ';
}

bool word_list_has(const char *list, const char *word)
{
    size_t wanted = strlen(word);
    while (list && *list) {
        size_t length = strcspn(list, " ");
        if (length == wanted && !memcmp(list, word, length))
            return true;
        list += length + (list[length] == ' ');
    }
    return false;
}
