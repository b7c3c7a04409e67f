#include "source/planning.h"

#include "pagesnoop/base/alloc.h"
#include "pagesnoop/perf/access.h"

#include <assert.h>
#include <errno.h>
#include <sched.h>

struct planned_event *plan_add_event(struct sampling_plan *plan, const struct event *description,
                                     const struct sampling_options *options)
{
    assert(plan->event_count < MOST_PLANNED_EVENTS);
    struct planned_event *event = &plan->events[plan->event_count++];
    *event = (struct planned_event){.description = *description};
    perf_attr_init(&event->attr, plan->scope);
    event->description.kernel = options->kernel;
    if (description->meaning == MEANING_ACCESS)
        event->attr.read_format |= PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
    event->attr.exclude_kernel = !options->kernel;
    return event;
}

struct planned_event *plan_add_fault_event(struct sampling_plan *plan, const char *name,
                                           uint64_t config)
{
    assert(plan->event_count + plan->fault_event_count < MOST_PLANNED_EVENTS);
    struct planned_event *event = &plan->events[plan->event_count + plan->fault_event_count++];
    *event = (struct planned_event){.description = {.name = name, .meaning = MEANING_FAULT}};
    perf_attr_init(&event->attr, plan->scope);
    event->attr.type = PERF_TYPE_SOFTWARE;
    event->attr.config = config;
    plan_sample_addresses(event);
    return event;
}

// The kernel lowers its limit by itself when interrupts are slow.
static uint64_t within_rate_limit(uint64_t frequency)
{
    struct perf_access access;
    perf_access_read(&access);
    return access.max_sample_rate ? min_u64(frequency, access.max_sample_rate) : frequency;
}

void plan_set_rate(struct planned_event *event, const struct sampling_options *options,
                   uint64_t default_frequency)
{
    if (options->period || (!options->frequency && !default_frequency)) {
        // No PERF_SAMPLE_PERIOD: with it, software events ignore the period and sample every time.
        event->attr.sample_period = event->description.period = max_u64(options->period, 1);
        return;
    }
    event->description.frequency =
        options->frequency ? options->frequency : within_rate_limit(default_frequency);
    event->attr.freq = 1;
    event->attr.sample_freq = event->description.frequency;
    event->attr.sample_type |= PERF_SAMPLE_PERIOD;
}

void plan_sample_addresses(struct planned_event *event)
{
    event->attr.sample_type |= PERF_SAMPLE_IP | PERF_SAMPLE_ADDR;
    if (perf_has(PERF_FEATURE_PAGE_SIZE))
        event->attr.sample_type |= PERF_SAMPLE_DATA_PAGE_SIZE;
}

static void add_clause(char **sentence, const char *text)
{
    AUTO_FREE char *earlier = *sentence;
    *sentence = earlier ? xasprintf("%s; %s", earlier, text) : xstrdup(text);
}

void plan_add_caveat(struct sampling_plan *plan, const char *text)
{
    add_clause(&plan->caveat, text);
}

void plan_add_flaw(struct sampling_plan *plan, const char *text)
{
    add_clause(&plan->caveat, text);
    add_clause(&plan->flaw, text);
}

struct error *plan_refuse_access_filters(const struct sampling_options *options, const char *source)
{
    const char *option = options->tlb_misses                                     ? "--tlb-misses"
                         : options->min_latency                                  ? "--min-latency"
                         : options->ops == OPS_LOAD || options->ops == OPS_STORE ? "--op"
                                                                                 : NULL;
    if (!option)
        return NULL;
    return error_hint(error_usage("the %s source cannot honour %s", source, option),
                      "leave %s out, or pick a source that `pagesnoop doctor` lists", option);
}

int planned_event_open(const struct planned_event *event, const struct perf_target *where,
                       struct event_fds *fds)
{
    *fds = (struct event_fds){.leader = -1, .event = -1};
    if (event->has_leader) {
        fds->leader = perf_open(&event->leader, where, -1);
        if (fds->leader < 0)
            return errno;
    }
    fds->event = perf_open(&event->attr, where, fds->leader);
    int errnum = fds->event < 0 ? errno : 0;
    if (errnum)
        event_fds_close(fds);
    return errnum;
}

void event_fds_close(struct event_fds *fds)
{
    close_fd(&fds->event);
    close_fd(&fds->leader);
}

static int try_target(const struct planned_event *event, enum perf_scope scope)
{
    int cpu = cpu_list_next(&event->cpus, 0);
    if (cpu < 0)
        cpu = sched_getcpu(); // one that is certainly online
    struct event_fds fds;
    int errnum = planned_event_open(event, &(struct perf_target){.scope = scope, .cpu = cpu}, &fds);
    event_fds_close(&fds);
    return errnum;
}

int planned_event_try(const struct planned_event *event, enum perf_scope scope)
{
    if (scope != SCOPE_CGROUP)
        return try_target(event, scope);
    // A cgroup event takes the privilege of a CPU event and a PMU that can follow tasks. Asking
    // for those needs no cgroup.
    int errnum = try_target(event, SCOPE_CPU);
    return errnum ? errnum : try_target(event, SCOPE_TASK);
}

struct error *planned_event_error(const struct planned_event *event, enum perf_scope scope,
                                  int errnum)
{
    if (!errnum)
        return NULL;
    AUTO_FREE char *what = xasprintf("the %s event", event->description.name);
    struct perf_target where = {.scope = scope == SCOPE_TASK ? SCOPE_TASK : SCOPE_CPU};
    return perf_open_error(errnum, &event->attr, &where, what);
}
