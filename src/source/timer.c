// Samples CPU time with the user registers, and works out which access the thread was waiting for.
#include "pagesnoop/source/planning.h"

#include <errno.h>

#ifdef PAGESNOOP_HAVE_ZYDIS

#include "pagesnoop/base/clock.h"
#include "pagesnoop/source/x86/recovery.h"

#include <asm/perf_regs.h>
#include <inttypes.h>

enum {
    // Not a round number, so that samples do not keep step with periodic work.
    DEFAULT_FREQUENCY = 999
};

// The kernel's timer never runs faster, though its samples would still claim the period asked for.
#define SHORTEST_PERIOD (10 * MICROSECOND)

// By enum x86_register.
static const uint8_t perf_registers[X86_REGISTER_COUNT] = {
    PERF_REG_X86_AX,  PERF_REG_X86_CX,  PERF_REG_X86_DX,    PERF_REG_X86_BX,  PERF_REG_X86_SP,
    PERF_REG_X86_BP,  PERF_REG_X86_SI,  PERF_REG_X86_DI,    PERF_REG_X86_R8,  PERF_REG_X86_R9,
    PERF_REG_X86_R10, PERF_REG_X86_R11, PERF_REG_X86_R12,   PERF_REG_X86_R13, PERF_REG_X86_R14,
    PERF_REG_X86_R15, PERF_REG_X86_IP,  PERF_REG_X86_FLAGS,
};

static struct error *check_options(const struct sampling_options *options)
{
    if (options->kernel)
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

static struct error *timer_plan(const struct sampling_options *options, enum perf_scope scope,
                                struct sampling_plan *plan)
{
    static const struct event description = {
        .name = "cpu-clock", .meaning = MEANING_CPU_TIME, .period_unit = "ns"};

    TRY(check_options(options));
    plan->scope = scope;
    struct planned_event *event = plan_add_event(plan, &description, options);
    event->attr.type = PERF_TYPE_SOFTWARE;
    event->attr.config = PERF_COUNT_SW_CPU_CLOCK;
    event->attr.exclude_idle = 1;
    event->attr.sample_type |= PERF_SAMPLE_IP | PERF_SAMPLE_REGS_USER;
    for (size_t i = 0; i < X86_REGISTER_COUNT; i++)
        event->attr.sample_regs_user |= UINT64_C(1) << perf_registers[i];
    plan_set_rate(event, options, DEFAULT_FREQUENCY);
    return planned_event_error(event, scope, planned_event_try(event, scope));
}

static void *timer_create_state(const char *cpu_id)
{
    (void)cpu_id;
    return recovery_create();
}

static void timer_destroy_state(void *state)
{
    recovery_destroy(state);
}

static bool read_registers(const struct perf_sample *tick, struct x86_registers *registers)
{
    registers->bits = tick->register_abi == PERF_SAMPLE_REGS_ABI_32 ? 32 : 64;
    for (size_t i = 0; i < X86_REGISTER_COUNT; i++)
        if (!perf_sample_register(tick, perf_registers[i], &registers->values[i]))
            return false;
    // They differ for a tick in the kernel or in a virtual machine that the target runs.
    return registers->values[X86_IP] == tick->ip;
}

static bool timer_decode(const struct decode_request *request, struct sample *sample)
{
    struct x86_registers registers;
    if (request->view && read_registers(&request->record->sample, &registers))
        recovery_run(request->state, &registers, request->record->time, request->view, sample);
    else
        sample->cause = CAUSE_UNDECODABLE;
    return true;
}

#else

static struct error *timer_plan(const struct sampling_options *options, enum perf_scope scope,
                                struct sampling_plan *plan)
{
    (void)options, (void)scope, (void)plan;
#ifdef __x86_64__
    struct error *error =
        error_hint(error_new("this build has no timer source: it was made without Zydis"),
                   "install libzydis-dev and build again with -DPAGESNOOP_ZYDIS=ON");
#else
    struct error *error = error_hint(error_new("the timer source needs an x86-64 machine"),
                                     "use --source faults, which samples first touches");
    error->errnum = ENODEV;
#endif
    return error;
}

static bool timer_decode(const struct decode_request *request, struct sample *sample)
{
    (void)request;
    sample->cause = CAUSE_UNDECODABLE;
    return true;
}

#endif

const struct source source_timer = {
    .name = "timer",
    .summary = "CPU time spent on memory accesses, on any x86-64 machine",
    .plan = timer_plan,
    .decode = timer_decode,
#ifdef PAGESNOOP_HAVE_ZYDIS
    .create = timer_create_state,
    .destroy = timer_destroy_state,
#endif
};
