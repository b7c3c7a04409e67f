// Finds out whether planned events give data addresses, by sampling a loop of our own.
#include "pagesnoop/base/clock.h"
#include "pagesnoop/perf/ring.h"
#include "source/hardware.h"

#include <sched.h>

#include <sys/mman.h>

enum {
    RING_PAGES = 4,
    LOOP_PAGES = 8192, // more than any TLB holds, for events that count only misses
    // IBS tags any op, and few of the loop's are accesses: this many cannot all miss by chance.
    ENOUGH_SAMPLES = 256,
    ENOUGH_ADDRESSES = 8,
};
#define LONGEST_LOOP (40 * MILLISECOND)

struct trial {
    struct planned_event event;
    struct event_fds fds;
    struct ring ring;
};

struct check {
    const struct source *source;
    void *state;
    struct trial trials[MOST_PLANNED_EVENTS];
    size_t trial_count;
    bool hides_tlb;
    uint64_t samples, addressed, with_tlb;
};

// Keeps the event, but drops what would make its samples rare.
static void loosen(struct planned_event *event, const struct loosening *loosening)
{
    event->attr.freq = 0;
    event->attr.sample_period = loosening->period;
    event->attr.config1 = min_u64(event->attr.config1, loosening->latency_floor);
    event->attr.inherit = event->leader.inherit = 0;
    event->attr.disabled = event->leader.disabled = 0;
    event->description = (struct event){.name = event->description.name, .kernel = true};
}

static struct error *start_trial(struct trial *trial, enum perf_scope scope)
{
    struct perf_target where = {.scope = SCOPE_TASK, .cpu = -1};
    int errnum = planned_event_open(&trial->event, &where, &trial->fds);
    if (errnum && scope == SCOPE_CPU) { // the PMU may be unable to follow a task
        where = (struct perf_target){.scope = SCOPE_CPU, .cpu = sched_getcpu()};
        errnum = planned_event_open(&trial->event, &where, &trial->fds);
    }
    TRY(planned_event_error(&trial->event, where.scope, errnum));
    return ring_map(&trial->ring, trial->fds.event, RING_PAGES);
}

static void count_samples(struct check *check, struct trial *trial)
{
    AUTO_BUFFER struct buffer records = {0};
    ring_drain(&trial->ring, &records);
    struct cursor in = cursor_over(records.bytes, records.size);
    for (struct perf_record record; perf_record_next(&trial->event.attr, &in, &record);) {
        if (record.type != PERF_RECORD_SAMPLE)
            continue;
        struct sample sample = {.mode = MODE_USER};
        struct decode_request request = {
            .state = check->state, .event = &trial->event.description, .record = &record};
        check->samples++;
        if (check->source->decode(&request, &sample) && sample.address) {
            check->addressed++;
            check->with_tlb += sample.tlb != TLB_UNKNOWN;
        }
    }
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
    uint64_t deadline = clock_read(CLOCK_THREAD_CPUTIME_ID) + LONGEST_LOOP;
    for (size_t pages = 1;
         !check->with_tlb && check->addressed < ENOUGH_ADDRESSES &&
         check->samples < ENOUGH_SAMPLES && clock_read(CLOCK_THREAD_CPUTIME_ID) < deadline;
         pages = min_u64(pages * 2, LOOP_PAGES)) {
        // Starting small spares most machines the page faults.
        for (size_t i = 0; i < (size_t)4 * LOOP_PAGES; i += 2) {
            volatile char *page = memory + i % pages * page_size;
            page[0] = memory[(i + 1) % pages * page_size];
        }
        for (size_t i = 0; i < check->trial_count; i++)
            count_samples(check, &check->trials[i]);
    }
    munmap((void *)memory, size);
}

static bool covers_this_cpu(const struct sampling_plan *plan)
{
    for (size_t i = 0; i < plan->event_count; i++) {
        const struct cpu_list *cpus = &plan->events[i].cpus;
        if (!cpu_list_count(cpus) || cpu_list_has(cpus, (unsigned)sched_getcpu()))
            return true;
    }
    return false;
}

static struct error *verdict(const struct check *check, struct sampling_plan *plan)
{
    // Some kernels hide the physical address from an ordinary user by marking it invalid, which on
    // Zen 5 makes the TLB's bits invalid too.
    if (check->hides_tlb && plan->events[0].description.tlb_misses_only)
        return error_hint(error_usage("the %s source cannot honour --tlb-misses: this kernel hides "
                                      "the TLB's outcome from this user",
                                      plan->source->name),
                          "run as root or with CAP_PERFMON, or leave --tlb-misses out");
    if (check->hides_tlb)
        plan_add_flaw(plan, "this kernel hides the TLB's outcome from this user; root sees it");
    if (check->addressed || (!check->samples && !covers_this_cpu(plan)))
        return NULL;
    return error_hint(
        error_new("%s events open here, but %s", plan->source->name,
                  check->samples ? "their samples hold no data address" : "they take no samples"),
        "a hypervisor may be withholding them, or another profiler holding the "
        "hardware: use --source timer");
}

struct error *hardware_check_addresses(struct sampling_plan *plan,
                                       const struct loosening *loosening)
{
    struct check check = {.source = plan->source, .state = plan->source->create(NULL)};
    struct error *error = NULL;
    for (size_t i = 0; !error && i < plan->event_count; i++) {
        struct trial *trial = &check.trials[check.trial_count++];
        trial->event = plan->events[i];
        loosen(&trial->event, loosening);
        error = start_trial(trial, plan->scope);
    }
    if (!error) {
        run_loop(&check);
        check.hides_tlb = loosening->tells_tlb && check.addressed && !check.with_tlb;
        error = verdict(&check, plan);
    }
    for (size_t i = 0; i < check.trial_count; i++) {
        ring_unmap(&check.trials[i].ring);
        event_fds_close(&check.trials[i].fds);
    }
    plan->source->destroy(check.state);
    return error;
}
