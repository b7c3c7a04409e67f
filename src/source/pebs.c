// Intel's precise events: the CPU records the address of one load or store in many.
#include "pagesnoop/perf/pmu.h"
#include "source/hardware.h"

#include <errno.h>

enum {
    LOWEST_FLOOR = 3,
    DEFAULT_FLOOR = 30,
    HIGHEST_FLOOR = 0xffff,
    // Level 3 needs a counter that the load event cannot use on recent cores.
    EXACT_IP = 2,
    // Retired accesses that missed the last TLB level. sysfs has no names for these.
    TLB_MISS_EVENT = 0xd0,
    TLB_MISS_LOADS = 0x11,
    TLB_MISS_STORES = 0x12,
    CHECK_PERIOD = 211,
};

static bool is_model(const struct cpu_model *cpu, const unsigned *models, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (cpu->vendor == VENDOR_INTEL && cpu->family == 6 && cpu->model == models[i])
            return true;
    return false;
}

// Goldmont to Tremont give addresses for TLB misses, and for nothing else.
static bool has_only_tlb_events(const struct cpu_model *cpu)
{
    static const unsigned models[] = {0x5c, 0x5f, 0x7a, 0x86, 0x96, 0x9c};
    return is_model(cpu, models, ARRAY_SIZE(models));
}

// Nehalem to Ivy Bridge give none for them.
static bool lacks_tlb_events(const struct cpu_model *cpu)
{
    static const unsigned models[] = {0x1a, 0x1e, 0x1f, 0x2e, 0x25, 0x2c,
                                      0x2f, 0x2a, 0x2d, 0x3a, 0x3e};
    return is_model(cpu, models, ARRAY_SIZE(models));
}

static struct error *check_options(const struct sampling_options *options,
                                   const struct cpu_model *cpu)
{
    if (options->min_latency && (options->tlb_misses || options->ops == OPS_STORE))
        return error_hint(error_usage("the pebs source cannot honour --min-latency with %s",
                                      options->tlb_misses ? "--tlb-misses" : "--op store"),
                          "leave one of them out");
    if (options->min_latency > HIGHEST_FLOOR)
        return error_usage("the pebs source cannot honour a --min-latency over %d", HIGHEST_FLOOR);
    if (options->tlb_misses && lacks_tlb_events(cpu))
        return error_hint(error_usage("the pebs source cannot honour --tlb-misses before Haswell"),
                          "record without it, and report with --where tlb=miss");
    return NULL;
}

// Some cores report wrong data sources for loads unless this event runs beside them, and their
// kernels refuse a group without it. Its count is of no use.
static struct error *add_leader(const struct pmu *pmu, struct planned_event *event)
{
    struct perf_event_attr *leader = &event->leader;
    *leader = event->attr; // a group's members must agree on whom they follow, and by which clock
    leader->config = leader->config1 = 0;
    leader->sample_period = leader->freq = 0;
    leader->read_format = 0;
    leader->sample_type &=
        PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU;
    event->attr.disabled = 0; // it starts with the leader
    event->has_leader = true;
    return pmu_set_alias(pmu, "mem-loads-aux", leader);
}

static struct error *select_event(const struct pmu *pmu, struct planned_event *event)
{
    const struct event *wanted = &event->description;
    struct perf_event_attr *attr = &event->attr;
    if (wanted->tlb_misses_only) {
        TRY(pmu_set_term(pmu, "event", TLB_MISS_EVENT, attr));
        return pmu_set_term(pmu, "umask", wanted->op == OP_LOAD ? TLB_MISS_LOADS : TLB_MISS_STORES,
                            attr);
    }
    if (wanted->op == OP_STORE && !pmu_has(pmu, "events/mem-stores"))
        return error_hint(error_usage("the pebs source cannot honour --op for stores on this CPU"),
                          "pass --op load");
    if (wanted->op == OP_STORE)
        return pmu_set_alias(pmu, "mem-stores", attr);
    TRY(pmu_set_alias(pmu, "mem-loads", attr));
    TRY(pmu_set_term(pmu, "ldlat", wanted->min_latency, attr));
    return pmu_has(pmu, "events/mem-loads-aux") ? add_leader(pmu, event) : NULL;
}

static struct error *settle_precision(const struct pmu *pmu, struct planned_event *event,
                                      enum perf_scope scope)
{
    event->attr.precise_ip = min_u64(pmu_capability(pmu, "max_precise"), EXACT_IP);
    int errnum = planned_event_try(event, scope);
    // Level 0 would open, but without addresses.
    while ((errnum == EINVAL || errnum == EOPNOTSUPP) && event->attr.precise_ip > 1) {
        event->attr.precise_ip--;
        errnum = planned_event_try(event, scope);
    }
    event->description.inexact_ip = event->attr.precise_ip < EXACT_IP;
    if (errnum == ENXIO)
        return error_hint(
            error_new("the hypervisor withholds the latency register that PEBS needs"),
            "use --source timer");
    return planned_event_error(event, scope, errnum);
}

static struct error *plan_op(const struct pmu *pmu, const struct sampling_options *options,
                             enum op op, struct sampling_plan *plan)
{
    struct event description = {.name = op == OP_LOAD ? "loads" : "stores",
                                .meaning = MEANING_ACCESS,
                                .period_unit = "events",
                                .op = op,
                                .tlb_misses_only = options->tlb_misses};
    if (op == OP_LOAD && !options->tlb_misses)
        description.min_latency =
            options->min_latency ? max_u64(options->min_latency, LOWEST_FLOOR) : DEFAULT_FLOOR;

    struct planned_event *event = plan_add_event(plan, &description, options);
    event->cpus = pmu->cpus;
    event->attr.type = pmu->type;
    event->attr.exclude_guest = 1; // a guest's addresses mean nothing in our processes
    event->attr.sample_type |= PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_WEIGHT;
    plan_sample_addresses(event);
    plan_set_rate(event, options, HARDWARE_FREQUENCY);
    TRY(select_event(pmu, event));
    return settle_precision(pmu, event, plan->scope);
}

// Adds all of the PMU's events, or none.
static struct error *plan_pmu(const struct pmu *pmu, const struct sampling_options *options,
                              const struct cpu_model *cpu, struct sampling_plan *plan)
{
    bool has_events =
        pmu_has(pmu, "events/mem-loads") || (options->tlb_misses && has_only_tlb_events(cpu));
    if (!has_events || !pmu_capability(pmu, "max_precise"))
        return hardware_absent("PEBS memory events", VENDOR_INTEL);
    size_t earlier_events = plan->event_count;
    struct error *error = check_options(options, cpu);
    if (!error && options->ops != OPS_STORE)
        error = plan_op(pmu, options, OP_LOAD, plan);
    if (!error && (options->ops == OPS_STORE || options->ops == OPS_BOTH))
        error = plan_op(pmu, options, OP_STORE, plan);
    if (error)
        plan->event_count = earlier_events;
    return error;
}

static void note_unsampled_cpus(struct sampling_plan *plan, const struct pmu *pmu,
                                const struct error *error)
{
    AUTO_FREE char *cpus = cpu_list_format(&pmu->cpus);
    AUTO_FREE char *text = xasprintf("CPUs %s are not sampled: %s", cpus, error->message);
    plan_add_flaw(plan, text);
}

static bool has_exact_ips(const struct sampling_plan *plan)
{
    for (size_t i = 0; i < plan->event_count; i++)
        if (plan->events[i].description.inexact_ip)
            return false;
    return true;
}

static struct error *pebs_plan(const struct sampling_options *options, enum perf_scope scope,
                               struct sampling_plan *plan)
{
    struct cpu_model cpu = cpu_model_read();
    AUTO_ERROR struct error *first_error = NULL;
    plan->scope = scope;
    AUTO_CORE_PMUS struct core_pmus pmus;
    core_pmus_open(&pmus);
    // POWER also lists a mem-loads event, with other rules.
    for (size_t i = 0; cpu.vendor == VENDOR_INTEL && i < pmus.count; i++) {
        struct error *error = plan_pmu(&pmus.items[i], options, &cpu, plan);
        if (error)
            note_unsampled_cpus(plan, &pmus.items[i], error);
        first_error = error_first(first_error, error);
    }
    if (!plan->event_count)
        return first_error ? TAKE(first_error) : hardware_absent("PEBS", VENDOR_INTEL);
    if (!has_exact_ips(plan))
        plan_add_flaw(plan, "this CPU reports the instruction after each access");
    return hardware_check(plan, CHECK_PERIOD, false);
}

static bool pebs_decode(struct decode_request *request, struct sample *sample)
{
    const struct perf_sample *record = &request->record->sample;
    sample_set_address(sample, record->address, record->data_page_size);
    hardware_describe_access(record, sample);
    // Some cores leave the op out of the data source.
    if (request->event->op)
        sample->op = request->event->op;
    // Only loads with a floor, and stores that also tell the TLB's outcome, are timed.
    if (request->event->tlb_misses_only || (!request->event->min_latency && !sample->tlb))
        sample->latency = 0;
    if (request->event->tlb_misses_only)
        sample->tlb = TLB_MISS;
    hardware_note_lost_address(sample);
    return !hardware_hides_mode(request, sample);
}

const struct source source_pebs = {
    .name = "pebs",
    .summary = "slow loads, or stores, recorded by an Intel CPU",
    .meaning = MEANING_ACCESS,
    .plan = pebs_plan,
    .create = hardware_state_create,
    .destroy = free,
    .decode = pebs_decode,
};
