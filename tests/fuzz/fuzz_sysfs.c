// Any text as a PMU's format, an event alias, /proc/cpuinfo and perf's CPU id.
#include "pagesnoop/perf/cpu_model.h"
#include "pagesnoop/perf/pmu.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = xstrndup((const char *)data, size);
    struct pmu_format format;
    struct perf_event_attr attr = {0};
    if (pmu_format_parse(text, &format) && pmu_format_apply(&format, size, &attr) &&
        (attr.config | attr.config1 | attr.config2) & ~format.mask)
        abort();
    struct pmu_term term;
    for (const char *rest = text; pmu_term_parse(&rest, &term);)
        if (!*term.name)
            abort();
    cpu_model_from_cpuinfo(text);
    cpu_model_from_id(text);
    return 0;
}
