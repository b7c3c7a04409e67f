// AMD instruction-based sampling: the CPU tags one op in many, of any kind, and reports on it.
#include "pagesnoop/perf/pmu.h"
#include "source/hardware.h"
#include "source/ibs_registers.h"

#include <errno.h>

enum {
    PERIOD_STEP = 16, // the hardware ignores the low four bits
    SHORTEST_PERIOD = 144,
    CHECK_PERIOD = 16384,
};

static struct error *check_options(const struct sampling_options *options)
{
    if (options->period && options->period < SHORTEST_PERIOD)
        return error_hint(
            error_usage("the ibs source cannot honour a --period under %d", SHORTEST_PERIOD),
            "try --period 100000");
    if (options->min_latency && (options->ops == OPS_STORE || options->ops == OPS_BOTH))
        return error_hint(error_usage("the ibs source cannot honour --min-latency for stores"),
                          "only loads have a latency: pass --op load");
    return NULL;
}

static struct event describe(const struct sampling_options *options, bool counts_ops)
{
    bool loads_only = options->ops == OPS_LOAD || options->min_latency;
    return (struct event){
        .name = "ibs-op",
        .meaning = MEANING_ACCESS,
        .period_unit = counts_ops ? "ops" : "cycles",
        .min_latency = options->min_latency,
        .op = loads_only                  ? OP_LOAD
              : options->ops == OPS_STORE ? OP_STORE
                                          : OP_UNKNOWN,
        .tlb_misses_only = options->tlb_misses,
    };
}

// The hardware samples every mode. Kernels with swfilt drop the unwanted ones for us, which also
// lets ordinary users in; the others refuse any exclude bit, and leave that to ibs_decode.
static struct error *set_mode_filter(const struct pmu *pmu, struct perf_event_attr *attr)
{
    attr->exclude_hv = 0;
    if (!pmu_has(pmu, "format/swfilt"))
        attr->exclude_kernel = 0;
    return attr->exclude_kernel ? pmu_set_term(pmu, "swfilt", 1, attr) : NULL;
}

// Older kernels can tie IBS to neither a task nor a cgroup.
static struct error *settle_scope(struct sampling_plan *plan, struct planned_event *event)
{
    int errnum = planned_event_try(event, plan->scope);
    if (errnum != EINVAL || plan->scope == SCOPE_CPU)
        return planned_event_error(event, plan->scope, errnum);
    if (plan->scope == SCOPE_CGROUP && !perf_has(PERF_FEATURE_CGROUP))
        return error_hint(error_new("this kernel cannot tell which cgroup an IBS sample is from"),
                          "name the processes with --pid, or use --source timer");
    return hardware_use_whole_cpus(plan, "this kernel runs IBS only on whole CPUs");
}

static struct error *ibs_plan(const struct sampling_options *options, enum perf_scope scope,
                              struct sampling_plan *plan)
{
    AUTO_PMU struct pmu pmu;
    if (!pmu_open(&pmu, "ibs_op"))
        return hardware_absent("IBS", VENDOR_AMD);
    TRY(check_options(options));

    // Counting ops gives every access the same chance; counting cycles favours those after a stall.
    bool counts_ops = pmu_has(&pmu, "format/cnt_ctl");
    struct event description = describe(options, counts_ops);
    struct sampling_options rounded = *options;
    rounded.period = align_down(options->period, PERIOD_STEP);
    if (rounded.period != options->period)
        plan_add_caveat(plan, "IBS rounds the period down to a multiple of 16");

    plan->scope = scope;
    struct planned_event *event = plan_add_event(plan, &description, options);
    event->attr.type = pmu.type;
    event->attr.sample_type |= PERF_SAMPLE_RAW | PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_WEIGHT;
    plan_sample_addresses(event);
    plan_set_rate(event, &rounded, HARDWARE_FREQUENCY);
    if (counts_ops)
        TRY(pmu_set_term(&pmu, "cnt_ctl", 1, &event->attr));
    TRY(set_mode_filter(&pmu, &event->attr));
    TRY(settle_scope(plan, event));
    return hardware_check(plan, CHECK_PERIOD, true);
}

// The registers say more than the driver's summary, and say it alike on every kernel.
static void take_registers(const struct decode_request *request, const struct ibs_op *op,
                           struct sample *sample)
{
    const struct hardware_state *state = request->state;
    uint64_t page_size = request->record->sample.data_page_size;
    // Live capture can look the page up, which beats the size of a TLB entry.
    if (!page_size && !state->live)
        page_size = op->tlb_page_size;
    sample_set_address(sample, op->address, page_size);
    sample->ip = op->ip;
    sample->op = op->op;
    sample_set_level(sample, op->level);
    sample->tlb = op->tlb;
    sample->snoop = op->snoop;
    sample->latency = op->latency;
    sample->tlb_latency = op->tlb_latency;
}

// For perf.data without raw samples. The driver sets an address for loads and stores only.
static void take_summary(const struct perf_record *record, struct sample *sample)
{
    const struct perf_sample *summary = &record->sample;
    hardware_describe_access(summary, sample);
    bool is_access = sample->op || !(summary->sample_type & PERF_SAMPLE_DATA_SRC);
    sample_set_address(sample, is_access ? summary->address : 0, summary->data_page_size);
    if (!(record->misc & PERF_RECORD_MISC_EXACT_IP))
        sample->ip = 0; // it is where the interrupt landed, not the op's
}

// IBS has no filter for the kind of op. Zen 5's latency filter is of no use either: it also drops
// whatever hits L3, and restarts the count unseen, so that periods no longer weigh the samples.
static bool passes_filters(const struct event *event, const struct sample *sample, bool loads)
{
    return (!event->op || sample->op == event->op || (event->op == OP_LOAD && loads)) &&
           sample->latency >= event->min_latency &&
           (!event->tlb_misses_only || sample->tlb == TLB_MISS);
}

static bool ibs_decode(struct decode_request *request, struct sample *sample)
{
    const struct hardware_state *state = request->state;
    const struct perf_sample *record = &request->record->sample;
    struct ibs_op op;
    if (ibs_op_decode(record->raw, record->raw_size, &state->cpu, &op))
        take_registers(request, &op, sample);
    else
        take_summary(request->record, sample);
    hardware_note_lost_address(sample);
    return !hardware_hides_mode(request, sample) &&
           (!state->live || passes_filters(request->event, sample, op.loads));
}

const struct source source_ibs = {
    .name = "ibs",
    .summary = "loads and stores tagged by an AMD CPU",
    .meaning = MEANING_ACCESS,
    .plan = ibs_plan,
    .create = hardware_state_create,
    .destroy = free,
    .decode = ibs_decode,
};
