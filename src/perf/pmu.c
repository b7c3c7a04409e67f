#include "pagesnoop/perf/pmu.h"

#include "pagesnoop/base/file.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#define DEVICES "/sys/bus/event_source/devices"

char *sysroot_path(const char *path)
{
    // Ignored when the program runs with file capabilities.
    const char *root = secure_getenv("PAGESNOOP_SYSROOT");
    return xasprintf("%s%s", root ? root : "", path);
}

bool pmu_open(struct pmu *pmu, const char *name)
{
    AUTO_FREE char *devices = sysroot_path(DEVICES);
    AUTO_FREE char *path = xasprintf("%s/%s", devices, name);
    *pmu = (struct pmu){.name = name, .directory = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC)};
    int64_t type = 0;
    if (pmu->directory < 0 || !file_read_number(pmu->directory, "type", &type) || type < 0 ||
        type > UINT32_MAX)
        return false;
    pmu->type = (uint32_t)type;

    AUTO_FREE char *cpus = file_read_trimmed(pmu->directory, "cpus");
    pmu->has_cpus = cpus;
    AUTO_ERROR struct error *error = cpus ? cpu_list_parse(cpus, &pmu->cpus) : NULL;
    return !error;
}

void pmu_close(struct pmu *pmu)
{
    close_fd(&pmu->directory);
}

DEFINE_ORDER(compare_names, char *, strcmp(*a, *b))

void pmu_list(pmu_names *names)
{
    AUTO_FREE char *path = sysroot_path(DEVICES);
    AUTO_CLOSEDIR DIR *devices = opendir(path);
    for (struct dirent *entry; devices && (entry = readdir(devices));)
        if (entry->d_name[0] != '.')
            VECTOR_PUSH(names, xstrdup(entry->d_name));
    VECTOR_SORT(names, compare_names);
}

void core_pmus_open(struct core_pmus *pmus)
{
    static const char *const names[MOST_CORE_PMUS] = {"cpu", "cpu_core", "cpu_atom",
                                                      "cpu_lowpower"};
    pmus->count = 0;
    for (size_t i = 0; i < MOST_CORE_PMUS; i++) {
        struct pmu *pmu = &pmus->items[pmus->count];
        if (!pmu_open(pmu, names[i]) || (pmu->has_cpus && !cpu_list_count(&pmu->cpus))) {
            pmu_close(pmu);
            continue;
        }
        pmus->count++;
        if (!pmu->has_cpus) // it covers every CPU
            break;
    }
}

void core_pmus_close(struct core_pmus *pmus)
{
    while (pmus->count)
        pmu_close(&pmus->items[--pmus->count]);
}

size_t core_pmus_spread(const struct perf_event_attr *attr,
                        struct perf_event_attr copies[MOST_CORE_PMUS])
{
    enum {
        PMU_TYPE_SHIFT = 32
    };
    AUTO_CORE_PMUS struct core_pmus pmus;
    core_pmus_open(&pmus);
    copies[0] = *attr;
    for (size_t i = 0; i < pmus.count && pmus.items[i].has_cpus; i++) {
        copies[i] = *attr;
        copies[i].config |= (uint64_t)pmus.items[i].type << PMU_TYPE_SHIFT;
    }
    return pmus.count ?: 1;
}

bool pmu_has(const struct pmu *pmu, const char *file)
{
    return faccessat(pmu->directory, file, F_OK, 0) == 0;
}

uint64_t pmu_capability(const struct pmu *pmu, const char *name)
{
    AUTO_FREE char *file = xasprintf("caps/%s", name);
    int64_t value = 0;
    return file_read_number(pmu->directory, file, &value) && value > 0 ? (uint64_t)value : 0;
}

static bool take_text(const char **text, const char *expected)
{
    size_t length = strlen(expected);
    if (strncmp(*text, expected, length) != 0)
        return false;
    *text += length;
    return true;
}

// Decimal, or hexadecimal after 0x. A leading zero does not mean octal.
static bool take_number(const char **text, uint64_t *number)
{
    if (!isdigit((unsigned char)**text))
        return false;
    char *end = NULL;
    errno = 0;
    *number = strtoull(*text, &end, strncasecmp(*text, "0x", 2) ? 10 : 16);
    *text = end;
    return !errno;
}

bool pmu_format_parse(const char *text, struct pmu_format *format)
{
    *format = (struct pmu_format){0};
    if (!take_text(&text, "config"))
        return false;
    if (*text == '1' || *text == '2')
        format->word = (unsigned)(*text++ - '0');
    if (!take_text(&text, ":"))
        return false;
    do {
        uint64_t first = 0;
        if (!take_number(&text, &first))
            return false;
        uint64_t last = first;
        if ((take_text(&text, "-") && !take_number(&text, &last)) || last < first || last > 63)
            return false;
        format->mask |= UINT64_MAX >> (63 - (last - first)) << first;
    } while (take_text(&text, ","));
    return !*text;
}

bool pmu_format_apply(const struct pmu_format *format, uint64_t value, struct perf_event_attr *attr)
{
    uint64_t bits = 0;
    for (uint64_t rest = format->mask; rest; rest &= rest - 1, value >>= 1)
        if (value & 1)
            bits |= rest & -rest;
    if (value)
        return false;
    __u64 *words[] = {&attr->config, &attr->config1, &attr->config2};
    *words[format->word] = (*words[format->word] & ~format->mask) | bits;
    return true;
}

bool pmu_term_parse(const char **text, struct pmu_term *term)
{
    size_t length = strspn(*text, "abcdefghijklmnopqrstuvwxyz0123456789_");
    if (!length || length >= sizeof(term->name))
        return false;
    *term = (struct pmu_term){.value = 1};
    memcpy(term->name, *text, length);
    *text += length;
    if (take_text(text, "=") && !take_number(text, &term->value))
        return false;
    return !**text || take_text(text, ",");
}

struct error *pmu_set_term(const struct pmu *pmu, const char *term, uint64_t value,
                           struct perf_event_attr *attr)
{
    AUTO_FREE char *file = xasprintf("format/%s", term);
    AUTO_FREE char *text = file_read_trimmed(pmu->directory, file);
    struct pmu_format format;
    if (!text)
        return error_new("the %s PMU has no %s field", pmu->name, term);
    if (!pmu_format_parse(text, &format))
        return error_new("the kernel's description of %s/%s is malformed", pmu->name, file);
    if (!pmu_format_apply(&format, value, attr))
        return error_new("%" PRIu64 " does not fit the %s field of the %s PMU", value, term,
                         pmu->name);
    return NULL;
}

struct error *pmu_set_alias(const struct pmu *pmu, const char *alias, struct perf_event_attr *attr)
{
    AUTO_FREE char *file = xasprintf("events/%s", alias);
    AUTO_FREE char *text = file_read_trimmed(pmu->directory, file);
    if (!text)
        return error_new("the %s PMU has no %s event", pmu->name, alias);
    const char *rest = text;
    do {
        struct pmu_term term;
        if (!pmu_term_parse(&rest, &term))
            return error_new("the kernel's description of %s/%s is malformed", pmu->name, file);
        TRY(pmu_set_term(pmu, term.name, term.value, attr));
    } while (*rest);
    return NULL;
}
