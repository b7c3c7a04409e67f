#include "pagesnoop/base/cpu_list.h"

#include "pagesnoop/base/buffer.h"
#include "pagesnoop/base/file.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

static bool take_cpu(const char **text, unsigned *cpu)
{
    *text += strspn(*text, " ");
    if (!isdigit((unsigned char)**text))
        return false;
    char *end = NULL;
    unsigned long number = strtoul(*text, &end, 10);
    *text = end + strspn(end, " ");
    *cpu = (unsigned)number;
    return number < CPU_LIST_LIMIT;
}

static bool take_range(const char **text, struct cpu_list *list)
{
    unsigned first = 0;
    if (!take_cpu(text, &first))
        return false;
    unsigned last = first;
    if (**text == '-') {
        (*text)++;
        if (!take_cpu(text, &last) || last < first)
            return false;
    }
    for (unsigned cpu = first; cpu <= last; cpu++)
        cpu_list_add(list, cpu);
    return true;
}

struct error *cpu_list_parse(const char *text, struct cpu_list *list)
{
    *list = (struct cpu_list){0};
    for (const char *rest = text; *(rest += strspn(rest, ", \t\r\n"));)
        if (!take_range(&rest, list))
            return error_hint(error_usage("'%s' is not a list of CPUs", text),
                              "write it like 2 or 0-3,8");
    return NULL;
}

struct error *cpu_list_read(const char *path, struct cpu_list *list)
{
    AUTO_FREE char *text = file_read_trimmed(AT_FDCWD, path);
    if (!text)
        return error_errno(errno, "cannot read %s", path);
    AUTO_ERROR struct error *error = cpu_list_parse(text, list);
    return error ? error_new("%s: %s", path, error->message) : NULL;
}

char *cpu_list_format(const struct cpu_list *list)
{
    struct buffer text = {0};
    for (int first = cpu_list_next(list, 0); first >= 0;) {
        int last = first;
        while (cpu_list_has(list, (unsigned)last + 1))
            last++;
        buffer_printf(&text, "%s%d", text.size ? "," : "", first);
        if (last > first)
            buffer_printf(&text, "-%d", last);
        first = cpu_list_next(list, last + 1);
    }
    return buffer_text(&text);
}

void cpu_list_add(struct cpu_list *list, unsigned cpu)
{
    if (cpu < CPU_LIST_LIMIT)
        list->bits[cpu / 64] |= UINT64_C(1) << (cpu % 64);
}

bool cpu_list_has(const struct cpu_list *list, unsigned cpu)
{
    return cpu < CPU_LIST_LIMIT && (list->bits[cpu / 64] >> (cpu % 64) & 1);
}

unsigned cpu_list_count(const struct cpu_list *list)
{
    unsigned count = 0;
    for (size_t i = 0; i < ARRAY_SIZE(list->bits); i++)
        count += (unsigned)__builtin_popcountll(list->bits[i]);
    return count;
}

int cpu_list_next(const struct cpu_list *list, int from)
{
    for (int cpu = from; cpu < CPU_LIST_LIMIT; cpu = (cpu | 63) + 1) {
        uint64_t rest = list->bits[cpu / 64] >> (cpu % 64);
        if (rest)
            return cpu + __builtin_ctzll(rest);
    }
    return -1;
}
