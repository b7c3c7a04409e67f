#include "pagesnoop/perf/cpu_model.h"

#include "pagesnoop/perf/pmu.h"

#include <string.h>

static enum cpu_vendor vendor_of(const char *text)
{
    if (starts_with(text, "GenuineIntel"))
        return VENDOR_INTEL;
    return strncmp(text, "AuthenticAMD", strlen("AuthenticAMD")) ? VENDOR_UNKNOWN : VENDOR_AMD;
}

// The first value of a "name : value" line, or "". Free it.
static char *cpuinfo_value(const char *text, const char *name)
{
    size_t length = strlen(name);
    for (const char *line = text; *line; line += *line == '\n') {
        if (!strncmp(line, name, length)) {
            const char *value = line + length + strspn(line + length, " \t");
            if (*value == ':') {
                value += 1 + strspn(value + 1, " \t");
                return xstrndup(value, strcspn(value, "\n"));
            }
        }
        line = strchrnul(line, '\n');
    }
    return xstrdup("");
}

struct cpu_model cpu_model_from_cpuinfo(const char *text)
{
    AUTO_FREE char *vendor = cpuinfo_value(text, "vendor_id");
    AUTO_FREE char *family = cpuinfo_value(text, "cpu family");
    AUTO_FREE char *model = cpuinfo_value(text, "model");
    AUTO_FREE char *name = cpuinfo_value(text, "model name");
    AUTO_FREE char *flags = cpuinfo_value(text, "flags");
    struct cpu_model cpu = {.vendor = vendor_of(vendor),
                            .family = (unsigned)strtoul(family, NULL, 10),
                            .model = (unsigned)strtoul(model, NULL, 10),
                            .virtual_machine = strstr(flags, "hypervisor")};
    memcpy(cpu.name, name, strnlen(name, sizeof(cpu.name) - 1));
    return cpu;
}

struct cpu_model cpu_model_read(void)
{
    // The start is enough, and the kernel is slow to list hundreds of CPUs.
    char text[4096] = {0};
    AUTO_FREE char *path = sysroot_path("/proc/cpuinfo");
    AUTO_FCLOSE FILE *file = fopen(path, "re");
    if (file)
        text[fread(text, 1, sizeof(text) - 1, file)] = '\0';
    return cpu_model_from_cpuinfo(text);
}

struct cpu_model cpu_model_from_id(const char *id)
{
    struct cpu_model cpu = {.vendor = vendor_of(id)};
    char *rest = strchr(id, ',');
    if (rest)
        cpu.family = (unsigned)strtoul(rest + 1, &rest, 10);
    if (rest && *rest == ',')
        cpu.model = (unsigned)strtoul(rest + 1, NULL, 10);
    return cpu;
}
