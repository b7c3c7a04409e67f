// Samples CPU time with the user registers, and works out which access the thread was waiting for.
#include "pagesnoop/base/clock.h"
#include "pagesnoop/source/architecture.h"
#include "source/planning.h"
#include "source/recovery/recovery.h"

#include "pagesnoop/base/alloc.h"
#include <errno.h>
#include <inttypes.h>
#include <linux/hw_breakpoint.h>

// The kernel's timer never runs faster, though its samples would still claim the period asked for.
#define SHORTEST_PERIOD (10 * MICROSECOND)

static struct error *no_decoder_error(void)
{
#ifdef __x86_64__
    return error_hint(error_new("this build has no timer source: it was made without Zydis"),
                      "install libzydis-dev and build again with -DPAGESNOOP_ZYDIS=ON");
#else
    struct error *error = error_new("the timer source needs an x86-64 or arm64 machine");
    error->errnum = ENODEV;
    return error_hint(error, "use --source faults, which samples first touches");
#endif
}

static struct error *check_options(const struct sampling_options *options)
{
    if (options->kernel && !options->stalls)
        return error_hint(error_usage("the timer source cannot honour --kernel"),
                          "it decodes user code only: leave --kernel out, or pick a source that "
                          "`pagesnoop doctor` lists");
    TRY(plan_refuse_access_filters(options, "timer"));
    if (options->period && options->period < SHORTEST_PERIOD)
        return error_hint(
            error_usage("the timer source cannot honour --period %" PRIu64, options->period),
            "its period is in nanoseconds, and the kernel's shortest is %" PRIu64, SHORTEST_PERIOD);
    if (options->frequency > SECOND / SHORTEST_PERIOD)
        return error_hint(
            error_usage("the timer source cannot honour --freq %" PRIu64, options->frequency),
            "the kernel's timer runs at %" PRIu64 " Hz at most", SECOND / SHORTEST_PERIOD);
    return NULL;
}

static struct error *calibrate(const struct sampling_options *options, struct sampling_plan *plan)
{
    const struct calibration *calibration;
    TRY(native_calibration(&calibration));
    plan->calibration = calibration ? calibration->text : NULL;
    if (!calibration || calibration->is_clear)
        return NULL;
    if (!options->source)
        return error_hint(error_new("the timer needs --source timer, since %s", calibration->text),
                          "`pagesnoop doctor --selftest` measures how well it does here");
    AUTO_FREE char *flaw = xasprintf("%s, so shares of time may be wrong", calibration->text);
    plan_add_flaw(plan, flaw);
    return NULL;
}

static struct error *timer_plan(const struct sampling_options *options, enum perf_scope scope,
                                struct sampling_plan *plan)
{
    static const struct event description = {
        .name = "cpu-clock", .meaning = MEANING_CPU_TIME, .period_unit = "ns"};

    TRY(native_architecture ? check_options(options) : no_decoder_error());
    plan->scope = scope;
    struct planned_event *event = plan_add_event(plan, &description, options);
    event->description.kernel = false; // --kernel is for the stalls
    event->attr.exclude_kernel = 1;
    event->attr.type = PERF_TYPE_SOFTWARE;
    event->attr.config = PERF_COUNT_SW_CPU_CLOCK;
    event->attr.exclude_idle = 1;
    event->attr.sample_type |= PERF_SAMPLE_IP | PERF_SAMPLE_REGS_USER;
    plan_set_rate(event, options, TIMER_FREQUENCY);
    event->attr.sample_regs_user = native_architecture->register_mask;
    plan->may_burst = !options->frequency && !options->period;
    // Switches tell what the timer costs, and a whole CPU's does not feel them.
    event->attr.context_switch = plan->may_burst && scope != SCOPE_CPU;
    if (!options->no_probes) {
        struct perf_event_attr *probe = &plan->probe;
        perf_attr_init(probe, SCOPE_CPU); // which no task inherits
        probe->type = PERF_TYPE_BREAKPOINT;
        probe->bp_type = HW_BREAKPOINT_X;
        probe->bp_len = native_architecture->breakpoint_length;
        probe->sample_period = 1;
        probe->sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TIME | PERF_SAMPLE_REGS_USER;
        probe->sample_regs_user = event->attr.sample_regs_user;
    }
    TRY(planned_event_error(event, scope, planned_event_try(event, scope)));
    return calibrate(options, plan);
}

static void *timer_create_state(const char *cpu_id)
{
    (void)cpu_id;
    const struct calibration *calibration;
    error_destroy(native_calibration(&calibration)); // the plan has reported it
    return recovery_create(native_architecture->isa,
                           calibration ? calibration->landing : LANDING_AFTER);
}

static void timer_destroy_state(void *state)
{
    recovery_destroy(state);
}

static bool timer_decode(struct decode_request *request, struct sample *sample)
{
    const struct perf_sample *tick = &request->record->sample;
    sample->cause = CAUSE_UNDECODABLE;
    perf_sample_register(tick, native_architecture->stack_pointer, &request->stack_pointer);
    struct registers registers;
    // The IPs differ for a tick in the kernel or in a virtual machine that the target runs.
    if (native_architecture->read_registers(tick, &registers) &&
        registers.values[REGISTER_IP] == tick->ip)
        recovery_run(request->state, &registers, request->record->time, request, sample);
    return true;
}

const struct source source_timer = {
    .name = "timer",
    .summary = "CPU time spent on memory accesses, on any x86-64 or arm64 machine",
    .meaning = MEANING_CPU_TIME,
    .plan = timer_plan,
    .create = timer_create_state,
    .destroy = timer_destroy_state,
    .decode = timer_decode,
};
