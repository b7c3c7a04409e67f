// The start of sampling and the poll loop, on real events of this process.
#include "capture/drain.h"
#include "pagesnoop/base/clock.h"
#include "pagesnoop/host/machine.h"
#include "support/check.h"

#include <poll.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

struct rig {
    struct sampling_plan plan;
    struct rings rings;
    struct events events;
    struct launch launch;
    struct drain drain;
};

static void rig_open(struct rig *rig)
{
    *rig = (struct rig){0};
    assert_succeeds(sampling_plan_init(
        &rig->plan, &(struct sampling_options){.source = &source_faults}, SCOPE_TASK));
    struct cpu_list cpus;
    assert_succeeds(machine_online_cpus(&cpus));
    assert_succeeds(rings_init(&rig->rings, &cpus, 16));
    rig->events =
        (struct events){.plan = &rig->plan, .rings = &rig->rings, .inheritance = INHERIT_ALL};
    assert_succeeds(
        events_add_root(&rig->events, (struct perf_target){.scope = SCOPE_TASK}, OPEN_ALL));
}

static void rig_start(struct rig *rig, uint64_t age)
{
    assert_succeeds(events_start(&rig->events));
    rig->drain = (struct drain){.rings = &rig->rings,
                                .events = &rig->events,
                                .launch = &rig->launch,
                                .start_time = clock_now() - age};
    assert_succeeds(drain_start(&rig->drain));
}

static void rig_deinit(struct rig *rig)
{
    drain_deinit(&rig->drain);
    events_deinit(&rig->events);
    rings_deinit(&rig->rings);
    sampling_plan_deinit(&rig->plan);
}

static void take_faults(size_t count)
{
    size_t page = machine_base_page_size();
    volatile char *memory =
        mmap(NULL, count * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)memory, count * page, MADV_NOHUGEPAGE);
    for (size_t i = 0; i < count; i++)
        memory[i * page] = 1;
    munmap((void *)memory, count * page);
}

static uint64_t wait_for_a_round(struct rig *rig)
{
    AUTO(round_deinit) struct round round = {0};
    drain_take(&rig->drain, &round);
    return round.complete_to;
}

static uint64_t faults_counted(const struct rig *rig)
{
    return events_count(&rig->events, EVENT_FAULTS, &(struct map){0}).value;
}

static size_t samples_drained(struct rig *rig)
{
    AUTO_BUFFER struct buffer records = {0};
    rings_drain(&rig->rings, &records);
    size_t samples = 0;
    struct perf_event_header header;
    for (size_t at = 0; at < records.size; at += header.size) {
        memcpy(&header, records.bytes + at, sizeof(header));
        samples += header.type == PERF_RECORD_SAMPLE;
    }
    return samples;
}

// They must run by then: what enables an event can miss the copy that a fork is making.
static void events_run_before_the_start_but_nothing_of_that_is_kept(void **state)
{
    struct rig rig;
    rig_open(&rig);
    take_faults(5000); // more than the rings hold
    assert_in_range(faults_counted(&rig), 5000, 10000);
    assert_succeeds(events_start(&rig.events));
    take_faults(100);
    events_stop(&rig.events);
    take_faults(1000);
    assert_in_range(faults_counted(&rig), 100, 200);
    assert_in_range(samples_drained(&rig), 100, 200);
    assert_int_equal(events_lost(&rig.events, EVENT_SAMPLING).value, 0);
    rig_deinit(&rig);
}

static _Atomic bool is_polling;

// Takes the place of the C library's, so that for half a minute only a wake-up starts a round.
int ppoll(struct pollfd *fds, nfds_t nfds, const struct timespec *timeout, const sigset_t *ss)
{
    is_polling = true;
    return (int)syscall(SYS_ppoll, fds, nfds, &(struct timespec){.tv_sec = 30}, NULL, 0);
}

static void every_ring_wakes_the_drain(void **state)
{
    cpu_set_t allowed, one;
    sched_getaffinity(0, sizeof(allowed), &allowed);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        CPU_ZERO(&one);
        CPU_SET(cpu, &one);
        if (!CPU_ISSET(cpu, &allowed) || sched_setaffinity(0, sizeof(one), &one))
            continue;
        struct rig rig;
        rig_open(&rig);
        is_polling = false;
        rig_start(&rig, 10 * SECOND);
        while (!is_polling)
            usleep(1000);
        uint64_t before = wait_for_a_round(&rig);
        take_faults(2000 * machine_base_page_size() / 4096); // more than the ring holds
        bool woke = wait_for_a_round(&rig) < before + 29 * SECOND;
        rig_deinit(&rig);
        if (!woke)
            fail_msg("the ring of CPU %d never woke the drain", cpu);
    }
    sched_setaffinity(0, sizeof(allowed), &allowed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(events_run_before_the_start_but_nothing_of_that_is_kept),
        cmocka_unit_test(every_ring_wakes_the_drain),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
