// Finds out whether planned events give data addresses, by sampling a loop of our own.
#include "pagesnoop/base/clock.h"
#include "pagesnoop/perf/ring.h"
#include "source/hardware.h"

#include <sched.h>
#include <sys/mman.h>

enum {
    RING_PAGES = 4,
    LOOP_PAGES = 8192, // more than any TLB holds, for events that count only misses
    FIRST_PAGES = 64,  // starting small spares most machines the page faults
    // The loop is bounded by its work and not by time, which a busy or emulated host stretches.
    MOST_PASSES = 24,
    // IBS tags any op, and few of the loop's are accesses: this many cannot all miss by chance.
    ENOUGH_SAMPLES = 256,
    ENOUGH_ADDRESSES = 8,
    SURELY_SLOW_LOAD = 30, // cycles
};
// Events that compete for the hardware take turns of a tick each.
#define LONGEST_WAIT (100 * MILLISECOND)

struct checked_event {
    struct planned_event planned;
    struct event_fds fds;
    struct ring ring;
    uint64_t time_running;
};

struct check {
    const struct source *source;
    void *state;
    struct checked_event events[MOST_PLANNED_EVENTS];
    size_t event_count;
    uint64_t samples, addressed, with_tlb;
    bool is_starved; // an event never got the hardware
};

// All but the period stays as planned. A CPU has one latency floor, for instance, and events that
// ask for different ones cannot run together.
static struct error *start_event(struct checked_event *event, const struct perf_target *where,
                                 uint64_t period)
{
    struct planned_event *planned = &event->planned;
    planned->attr.freq = 0;
    planned->attr.sample_period = period;
    planned->attr.inherit = planned->leader.inherit = 0;
    planned->attr.disabled = planned->leader.disabled = 0;
    planned->description = (struct event){.name = planned->description.name, .kernel = true};
    TRY(planned_event_error(planned, where->scope,
                            planned_event_open(planned, where, &event->fds)));
    return ring_map(&event->ring, event->fds.event, RING_PAGES);
}

static void count_samples(struct check *check, struct checked_event *event)
{
    AUTO_BUFFER struct buffer records = {0};
    ring_drain(&event->ring, &records);
    struct cursor in = cursor_over(records.bytes, records.size);
    for (struct perf_record record; perf_record_next(&event->planned.attr, &in, &record);) {
        if (record.type != PERF_RECORD_SAMPLE)
            continue;
        struct sample sample = {.mode = MODE_USER};
        struct decode_request request = {
            .state = check->state, .event = &event->planned.description, .record = &record};
        check->samples++;
        if (check->source->decode(&request, &sample) && sample.address) {
            check->addressed++;
            check->with_tlb += sample.tlb != TLB_UNKNOWN;
        }
    }
}

// Returns whether all events were on the CPU for some of the pass.
static bool collect(struct check *check)
{
    bool all_ran = true;
    for (struct checked_event *event = check->events; event < check->events + check->event_count;
         event++) {
        count_samples(check, event);
        struct perf_count count;
        if (!perf_read(event->fds.event, event->planned.attr.read_format, &count))
            continue;
        all_ran &= count.time_running > event->time_running;
        check->is_starved |=
            count.time_running * 20 < count.time_enabled && count.time_enabled > LONGEST_WAIT;
        event->time_running = count.time_running;
    }
    return all_ran;
}

// Loads and stores across many pages, until the verdict is clear.
static void run_loop(struct check *check)
{
    size_t page_size = (size_t)sysconf(_SC_PAGESIZE);
    size_t size = LOOP_PAGES * page_size;
    volatile char *memory =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return;
    madvise((void *)memory, size, MADV_NOHUGEPAGE);
    for (size_t pages = FIRST_PAGES, passes = 0; passes < MOST_PASSES && !check->is_starved;) {
        for (size_t i = 0; i < (size_t)4 * LOOP_PAGES; i += 2) {
            memory[(i + 1) % pages * page_size] = 1; // else the load finds the zero page
            memory[i % pages * page_size] = memory[(i + pages / 2 + 1) % pages * page_size];
        }
        if (!collect(check))
            continue;
        if (check->with_tlb || check->addressed >= ENOUGH_ADDRESSES ||
            check->samples >= ENOUGH_SAMPLES)
            break;
        pages = min_u64(pages * 2, LOOP_PAGES);
        passes++;
    }
    munmap((void *)memory, size);
}

// An event for a task yields to any for a CPU or a cgroup, so the check uses the plan's own kind.
// The thread stays on its CPU meanwhile.
static struct error *run_check(const struct sampling_plan *plan, uint64_t period,
                               struct check *check)
{
    *check = (struct check){.source = plan->source, .state = plan->source->create(NULL)};
    struct perf_target where = {.scope = plan->scope == SCOPE_TASK ? SCOPE_TASK : SCOPE_CPU,
                                .cpu = sched_getcpu()};
    cpu_set_t allowed, here;
    CPU_ZERO(&here);
    CPU_SET(where.cpu, &here);
    bool is_pinned = !sched_getaffinity(0, sizeof(allowed), &allowed) &&
                     !sched_setaffinity(0, sizeof(here), &here);
    struct error *error = NULL;
    for (size_t i = 0; !error && i < plan->event_count; i++) {
        const struct cpu_list *cpus = &plan->events[i].cpus;
        if (cpu_list_count(cpus) && !cpu_list_has(cpus, (unsigned)where.cpu))
            continue;
        struct checked_event *event = &check->events[check->event_count++];
        event->planned = plan->events[i];
        error = start_event(event, &where, period);
    }
    if (!error && check->event_count)
        run_loop(check);
    for (size_t i = 0; i < check->event_count; i++) {
        ring_unmap(&check->events[i].ring);
        event_fds_close(&check->events[i].fds);
    }
    if (is_pinned)
        sched_setaffinity(0, sizeof(allowed), &allowed);
    plan->source->destroy(check->state);
    return error;
}

static struct error *taken_error(const struct sampling_plan *plan)
{
    return error_hint(
        error_new("another profiler holds the hardware that %s needs", plan->source->name),
        "stop it, or use --source timer%s",
        plan->scope == SCOPE_TASK ? "; as root, the two would take turns" : "");
}

// Some kernels hide the physical address from an ordinary user by marking it invalid, which on
// Zen 5 makes the TLB's bits invalid too.
static struct error *do_without_tlb(struct sampling_plan *plan)
{
    if (plan->events[0].description.tlb_misses_only)
        return error_hint(error_usage("the %s source cannot honour --tlb-misses: this kernel hides "
                                      "the TLB's outcome from this user",
                                      plan->source->name),
                          "run as root or with CAP_PERFMON, or leave --tlb-misses out");
    plan_add_flaw(plan, "this kernel hides the TLB's outcome from this user; root sees it");
    return NULL;
}

struct error *hardware_check(struct sampling_plan *plan, uint64_t period, bool tells_tlb)
{
    struct check check;
    TRY(run_check(plan, period, &check));
    if (check.is_starved && plan->scope == SCOPE_TASK) {
        if (planned_event_try(&plan->events[0], SCOPE_CPU))
            return taken_error(plan);
        TRY(hardware_use_whole_cpus(plan, "to take turns with another profiler, whole CPUs are "
                                          "sampled"));
        TRY(run_check(plan, period, &check));
    }
    if (check.is_starved)
        return taken_error(plan);
    if (check.addressed)
        return tells_tlb && !check.with_tlb ? do_without_tlb(plan) : NULL;
    // Our loop need not have a load as slow as the user's program.
    if (!check.samples && (!check.event_count || plan->events[0].attr.config1 > SURELY_SLOW_LOAD))
        return NULL;
    return error_hint(
        error_new("%s events open here, but %s", plan->source->name,
                  check.samples ? "their samples hold no data address" : "they take no samples"),
        "a hypervisor may be withholding them: use --source timer");
}
