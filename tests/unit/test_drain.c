// The poll loop, on real events of this process.
#include "pagesnoop/base/clock.h"
#include "pagesnoop/capture/drain.h"
#include "pagesnoop/host/machine.h"
#include "support/check.h"

#include <sched.h>
#include <sys/mman.h>

struct rig {
    struct sampling_plan plan;
    struct rings rings;
    struct events events;
    struct launch launch;
    struct drain drain;
};

// The events stay disabled, as a fork during their enabling can leave them.
static void rig_start(struct rig *rig, enum inheritance inheritance, uint64_t age)
{
    *rig = (struct rig){0};
    assert_succeeds(sampling_plan_init(
        &rig->plan, &(struct sampling_options){.source = &source_faults}, SCOPE_TASK));
    struct cpu_list cpus;
    assert_succeeds(machine_online_cpus(&cpus));
    assert_succeeds(rings_init(&rig->rings, &cpus, 16));
    rig->events =
        (struct events){.plan = &rig->plan, .rings = &rig->rings, .inheritance = inheritance};
    assert_succeeds(
        events_add_root(&rig->events, (struct perf_target){.scope = SCOPE_TASK}, OPEN_ALL));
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
    AUTO_BUFFER struct buffer records = {0};
    uint64_t complete_to;
    drain_take(&rig->drain, &records, &complete_to);
    return complete_to;
}

static void only_events_that_are_inherited_are_enabled_again(void **state)
{
    for (int inherits = 0; inherits < 2; inherits++) {
        struct rig rig;
        rig_start(&rig, inherits ? INHERIT_ALL : INHERIT_NONE, 0);
        wait_for_a_round(&rig);
        take_faults(100);
        uint64_t faults = events_count(&rig.events, EVENT_FAULTS, &(struct map){0}).value;
        assert_in_range(faults, inherits ? 100 : 0, inherits ? 10000 : 0);
        rig_deinit(&rig);
    }
}

// An old, quiet capture looks at the rings every 96 ms, unless one wakes it. So a wake-up shows as
// a look that comes early, which a busy machine can delay, but not every time.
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
        rig_start(&rig, INHERIT_ALL, 10 * SECOND);
        bool woke = false;
        for (int tries = 0; tries < 20 && !woke; tries++) {
            wait_for_a_round(&rig);
            uint64_t before = wait_for_a_round(&rig);
            take_faults(600 * machine_base_page_size() / 4096); // over half of the ring
            woke = wait_for_a_round(&rig) < before + 90 * MILLISECOND;
        }
        rig_deinit(&rig);
        if (!woke)
            fail_msg("the ring of CPU %d never woke the drain", cpu);
    }
    sched_setaffinity(0, sizeof(allowed), &allowed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_events_that_are_inherited_are_enabled_again),
        cmocka_unit_test(every_ring_wakes_the_drain),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
