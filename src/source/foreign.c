#include "pagesnoop/source/foreign.h"

#include "source/hardware.h"

#include <string.h>

// Fields of an ibs_op event's config, and the last of its config1.
enum {
    IBS_L3_MISSES_ONLY = 1 << 16,
    IBS_COUNTS_OPS = 1 << 19,
    IBS_LATENCY_FLOOR = 0xfff,
};

static bool perf_decode(struct decode_request *request, struct sample *sample)
{
    const struct perf_sample *record = &request->record->sample;
    sample_set_address(sample, record->address, record->data_page_size);
    hardware_describe_access(record, sample);
    // Nothing is known of an event's instruction that came without an address.
    if (sample->cause)
        sample->cause = CAUSE_UNREPORTED;
    // Events that do not trace an access through the caches leave anything in the weight.
    if (!sample->op || (!sample_level(sample) && !sample->tlb))
        sample->latency = 0;
    return true;
}

const struct source source_perf = {
    .name = "perf",
    .summary = "another event that perf recorded",
    .decode = perf_decode,
};

static const struct source *identify_software(uint64_t config, struct event *description)
{
    switch (config) {
    case PERF_COUNT_SW_DUMMY:
        return NULL;
    case PERF_COUNT_SW_PAGE_FAULTS:
    case PERF_COUNT_SW_PAGE_FAULTS_MIN:
    case PERF_COUNT_SW_PAGE_FAULTS_MAJ:
        description->name = description->period_unit = "faults";
        description->meaning = MEANING_FAULT;
        return &source_faults;
    case PERF_COUNT_SW_CPU_CLOCK:
    case PERF_COUNT_SW_TASK_CLOCK:
        description->period_unit = "ns";
        return &source_perf;
    default:
        return &source_perf;
    }
}

static const struct source *identify_intel(const struct perf_event_attr *attr,
                                           struct event *description)
{
    enum {
        AUXILIARY_LEADER = 0x8203
    };
    static const struct {
        uint16_t code; // umask and event
        enum op op;
        bool has_floor, tlb_misses;
    } events[] = {
        {0x01cd, OP_LOAD, true, false},    {0x05d0, OP_LOAD, true, false},
        {0x100b, OP_LOAD, true, false},    {0x81d0, OP_LOAD, false, false},
        {0x02cd, OP_STORE, false, false},  {0x06d0, OP_STORE, false, false},
        {0x82d0, OP_STORE, false, false},  {0x11d0, OP_LOAD, false, true},
        {0x12d0, OP_STORE, false, true},   {0x13d0, OP_UNKNOWN, false, true},
        {0x17d0, OP_UNKNOWN, false, true},
    };
    static const char *const names[OP_COUNT] = {[OP_LOAD] = "loads", [OP_STORE] = "stores"};

    uint16_t code = (uint16_t)attr->config;
    if (code == AUXILIARY_LEADER)
        return NULL;
    for (size_t i = 0; attr->precise_ip && i < ARRAY_SIZE(events); i++) {
        if (events[i].code != code)
            continue;
        description->name = names[events[i].op];
        description->meaning = MEANING_ACCESS;
        description->op = events[i].op;
        description->tlb_misses_only = events[i].tlb_misses;
        description->min_latency = events[i].has_floor ? attr->config1 & UINT16_MAX : 0;
        return &source_pebs;
    }
    return &source_perf;
}

static const struct source *identify_ibs(const struct perf_event_attr *attr,
                                         struct event *description)
{
    description->name = "ibs-op";
    description->meaning = MEANING_ACCESS;
    description->period_unit = attr->config & IBS_COUNTS_OPS ? "ops" : "cycles";
    description->min_latency = attr->config1 & IBS_LATENCY_FLOOR;
    description->op = description->min_latency ? OP_LOAD : OP_UNKNOWN;
    return &source_ibs;
}

// The kernel hands precise cycles and retired ops on AMD CPUs to IBS.
static bool is_rerouted_to_ibs(const struct perf_event_attr *attr)
{
    return attr->precise_ip &&
           ((attr->type == PERF_TYPE_HARDWARE && attr->config == PERF_COUNT_HW_CPU_CYCLES) ||
            (attr->type == PERF_TYPE_RAW && (attr->config == 0x76 || attr->config == 0xc1)));
}

const struct source *foreign_event_identify(const struct perf_event_attr *attr, const char *pmu,
                                            const struct cpu_model *cpu, struct event *description)
{
    *description = (struct event){.period_unit = "events",
                                  .frequency = attr->freq ? attr->sample_freq : 0,
                                  .period = attr->freq ? 0 : attr->sample_period,
                                  .kernel = !attr->exclude_kernel};
    if (attr->type == PERF_TYPE_SOFTWARE)
        return identify_software(attr->config, description);
    if (!strcmp(pmu, "ibs_op"))
        return identify_ibs(attr, description);
    if (cpu->vendor == VENDOR_AMD && is_rerouted_to_ibs(attr)) {
        description->meaning = MEANING_ACCESS;
        return &source_ibs;
    }
    // Below level 2, the CPU may name a later instruction. So does a breakpoint.
    description->inexact_ip = attr->precise_ip < 2 && (attr->sample_type & PERF_SAMPLE_ADDR);
    if (cpu->vendor == VENDOR_INTEL && (attr->type == PERF_TYPE_RAW || !strncmp(pmu, "cpu_", 4)))
        return identify_intel(attr, description);
    return &source_perf;
}

bool foreign_event_has_addresses(const struct perf_event_attr *attr, const struct source *source)
{
    uint64_t fields = PERF_SAMPLE_ADDR | (source == &source_ibs ? PERF_SAMPLE_RAW : 0);
    return source && attr->sample_type & fields;
}

bool foreign_event_is_prefiltered(const struct perf_event_attr *attr, const struct source *source)
{
    return source == &source_ibs &&
           (attr->config & IBS_L3_MISSES_ONLY || attr->config1 & IBS_LATENCY_FLOOR);
}
