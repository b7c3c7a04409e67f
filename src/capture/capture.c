#include "pagesnoop/capture/capture.h"

#include "capture/worker.h"
#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/units.h"
#include "pagesnoop/host/descriptor_limit.h"
#include "pagesnoop/host/machine.h"
#include "pagesnoop/host/proc.h"
#include "pagesnoop/pages/pagemap.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#define USUAL_RING (512 * KIB) // what every user may lock for each CPU
#define BUSY_RING (4 * MIB)
#define ALL_BUSY_RINGS (128 * MIB)
#define LARGEST_RING GIB

// Descriptors that must remain for /proc and the target's files once the events are open.
enum {
    SPARE_DESCRIPTORS = 64,
    HIGHEST_CALM_RATE = 10000,
    MANY_THREADS = 500
};

struct capture {
    const struct capture_options *options;
    struct sampling_plan plan;
    struct launch launch;
    struct target_filter filter;
    struct attachment attachment;
    struct rings rings;
    struct events events;
    struct cpu_accounts accounts;
    struct bursts bursts;
    struct drain drain;
    struct worker worker;
    pthread_t worker_thread;
    bool streaming;
    VECTOR(char *) notes;
    char *details;
};

static size_t default_ring_pages(const struct capture *capture, size_t cpus)
{
    const struct event *event = &capture->plan.events[0].description;
    const struct sampling_options *sampling = &capture->options->sampling;
    bool calm = event->frequency && event->frequency <= HIGHEST_CALM_RATE && !sampling->stacks &&
                !sampling->origins && !sampling->stalls;
    uint64_t size =
        calm ? USUAL_RING : min_u64(BUSY_RING, max_u64(USUAL_RING, ALL_BUSY_RINGS / cpus));
    return (UINT64_C(1) << log2_u64(size)) / machine_base_page_size();
}

static struct error *open_rings(struct capture *capture)
{
    struct cpu_list present;
    TRY(machine_present_cpus(&present));
    uint64_t page_size = machine_base_page_size();
    uint64_t asked = capture->options->sampling.mmap_pages;
    if (asked > LARGEST_RING / page_size)
        return error_hint(
            error_usage("--mmap-pages: %" PRIu64 " pages is too large for a ring", asked),
            "the most is %" PRIu64 ", which is %s", LARGEST_RING / page_size,
            format_size(LARGEST_RING).text);
    uint64_t pages = asked ? UINT64_C(1) << log2_u64(2 * asked - 1)
                           : default_ring_pages(capture, cpu_list_count(&present));
    if (asked && pages != asked)
        VECTOR_PUSH(&capture->notes,
                    xasprintf("-m %" PRIu64 " is rounded up to %" PRIu64 " pages, a power of two",
                              asked, pages));
    TRY(rings_init(&capture->rings, &present, pages));
    if (capture->rings.data_pages < (asked ? pages : USUAL_RING / page_size))
        VECTOR_PUSH(&capture->notes,
                    xasprintf("too little locked memory: the rings shrink to %zu pages each; to "
                              "avoid losses raise ulimit -l or kernel.perf_event_mlock_kb",
                              capture->rings.data_pages));
    return NULL;
}

static struct error *open_events(struct capture *capture)
{
    const struct capture_options *options = capture->options;
    capture->events = (struct events){.plan = &capture->plan,
                                      .rings = &capture->rings,
                                      .cpus = options->target.cpus,
                                      .count_kernel = options->sampling.kernel,
                                      .lacks_dtlb_counter = !options->counts_dtlb_misses};
    int spare[SPARE_DESCRIPTORS];
    for (size_t i = 0; i < ARRAY_SIZE(spare); i++)
        spare[i] = fcntl(capture->worker.ended_fd, F_DUPFD_CLOEXEC, 0);
    struct error *error = attachment_open(&capture->attachment, &options->target,
                                          capture->launch.pid, &capture->events, &capture->filter);
    for (size_t i = 0; i < ARRAY_SIZE(spare); i++)
        close_fd(&spare[i]);
    return error;
}

static struct error *prepare(struct capture *capture)
{
    const struct capture_options *options = capture->options;
    TRY(proc_check_namespaces());
    TRY(attachment_init(&capture->attachment, &options->target, &capture->filter));
    TRY(sampling_plan_init(&capture->plan, &options->sampling, capture->attachment.scope));
    if (options->target.command)
        TRY(launch_prepare(&capture->launch, &options->target));
    descriptor_limit_raise();
    capture->worker.ended_fd = eventfd(0, EFD_CLOEXEC);
    if (capture->worker.ended_fd < 0)
        return error_errno(errno, "cannot prepare the capture");
    TRY(open_rings(capture));
    TRY(open_events(capture));
    const struct rings *rings = &capture->rings;
    if (rings->is_full && capture->events.roots * rings->set_size / rings->all.count > MANY_THREADS)
        VECTOR_PUSH(&capture->notes, xasprintf("with events on %s threads, the target's threads "
                                               "are slower to exit; --cgroup has no such cost",
                                               format_count(capture->events.roots).text));
    VECTOR_PUSH(&capture->notes, NULL);
    capture->details = xasprintf(
        "%s: %zu events into %zu rings of %s; page sizes are looked up with %s",
        capture->attachment.description, capture->events.all.count, capture->rings.all.count,
        format_size(capture->rings.data_pages * machine_base_page_size()).text,
        pagemap_can_scan() ? "PAGEMAP_SCAN" : "smaps and pagemap");
    return NULL;
}

struct error *capture_create(const struct capture_options *options, struct capture **capture)
{
    *capture = xcalloc(1, sizeof(**capture));
    (*capture)->options = options;
    (*capture)->worker.ended_fd = -1;
    struct error *error = prepare(*capture);
    if (error)
        capture_destroy(TAKE(*capture));
    return error;
}

void capture_destroy(struct capture *capture)
{
    if (!capture)
        return;
    struct capture_result ignored;
    error_destroy(capture_finish(capture, &ignored));
    bursts_deinit(&capture->bursts);
    cpu_accounts_deinit(&capture->accounts);
    events_deinit(&capture->events);
    rings_deinit(&capture->rings);
    close_fd(&capture->worker.ended_fd);
    VECTOR_FREE(&capture->worker.new_ids);
    launch_deinit(&capture->launch);
    attachment_deinit(&capture->attachment);
    target_filter_deinit(&capture->filter);
    sampling_plan_deinit(&capture->plan);
    VECTOR_FREE_ALL(&capture->notes);
    free(capture->details);
    free(capture);
}

const struct sampling_plan *capture_plan(const struct capture *capture)
{
    return &capture->plan;
}

const char *const *capture_notes(const struct capture *capture)
{
    return (const char *const *)capture->notes.items;
}

const char *capture_details(const struct capture *capture)
{
    return capture->details;
}

struct error *capture_begin(struct capture *capture, int *command_errno)
{
    const struct capture_options *options = capture->options;
    struct drain *drain = &capture->drain;
    cpu_accounts_init(&capture->accounts, &options->target, &capture->attachment);
    *drain = (struct drain){.rings = &capture->rings,
                            .events = &capture->events,
                            .launch = &capture->launch,
                            .follows_threads = !target_is_command(&options->target),
                            .start_time = clock_now()};
    drain->deadline = options->duration ? drain->start_time + options->duration : 0;
    if (capture->plan.may_burst) {
        drain->bursts = &capture->bursts;
        capture->bursts = (struct bursts){.target = &options->target,
                                          .attachment = &capture->attachment,
                                          .events = &capture->events,
                                          .events_lock = &drain->events_lock,
                                          .pace = capture->bursts.pace};
        bursts_init(&capture->bursts, drain->start_time);
    }
    events_take_ids(&capture->events, &capture->worker.new_ids);
    TRY(events_start(&capture->events));
    if (options->target.command)
        TRY(launch_run(&capture->launch, options->target.command[0], command_errno));
    return drain_start(drain);
}

struct error *capture_stream(struct capture *capture, struct sink *sink)
{
    capture->worker.clock = &system_clock;
    capture->worker.sink = sink;
    capture->worker.drain = &capture->drain;
    capture->worker.accounts = &capture->accounts;
    capture->worker.filter = &capture->filter;
    TRY(thread_start(&capture->worker_thread, worker_run, &capture->worker));
    capture->streaming = true;
    return NULL;
}

int capture_ended_fd(const struct capture *capture)
{
    return capture->worker.ended_fd;
}

struct capture_progress capture_progress(struct capture *capture)
{
    const struct worker *worker = &capture->worker;
    return (struct capture_progress){worker->elapsed, worker->samples,   worker->addressed,
                                     worker->lost,    worker->throttled, worker->dropped,
                                     worker->stalls};
}

void capture_set_pace(struct capture *capture, enum pace pace)
{
    if (atomic_exchange(&capture->bursts.pace, pace) != pace)
        drain_wake(&capture->drain);
}

void capture_stop(struct capture *capture)
{
    drain_stop(&capture->drain);
}

struct error *capture_finish(struct capture *capture, struct capture_result *result)
{
    capture_stop(capture);
    if (capture->streaming)
        pthread_join(capture->worker_thread, NULL);
    capture->streaming = false;
    drain_deinit(&capture->drain);
    *result = (struct capture_result){capture_progress(capture), capture->launch.exited,
                                      capture->launch.status};
    return TAKE(capture->worker.error);
}

uint64_t capture_start_time(const struct capture *capture)
{
    return capture->drain.start_time;
}
