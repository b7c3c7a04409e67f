#include "cli/command.h"
#include "cli/top/top.h"
#include "cli/ui.h"

#include "cli/input.h"
#include "cli/options/view.h"
#include "pagesnoop/code/site_resolver.h"
#include <errno.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/wait.h>

// Intervals that may wait for a slow reader. Those that keep their samples are large.
enum {
    ROOM_WITH_SAMPLES = 2,
    ROOM_WITHOUT_SAMPLES = 32
};

static bool has_room(struct interval_consumer *consumer)
{
    struct top_feed *feed = CONTAINER_OF(consumer, struct top_feed, consumer);
    pthread_mutex_lock(&feed->lock);
    bool room = feed->waiting.count < feed->room;
    pthread_mutex_unlock(&feed->lock);
    return room;
}

static void take(struct interval_consumer *consumer, struct interval *interval)
{
    struct top_feed *feed = CONTAINER_OF(consumer, struct top_feed, consumer);
    pthread_mutex_lock(&feed->lock);
    VECTOR_PUSH(&feed->waiting, interval);
    pthread_mutex_unlock(&feed->lock);
    eventfd_write(feed->ready_fd, 1);
}

int top_feed_open(struct top_feed *feed, const struct top_options *options,
                  const struct interval_options *cutting)
{
    *feed = (struct top_feed){
        .consumer = {.has_room = has_room, .take = take},
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .room = cutting->kept_columns ? ROOM_WITH_SAMPLES : ROOM_WITHOUT_SAMPLES,
        .ready_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .wanted = options->iterations ? options->iterations : UINT64_MAX,
    };
    if (feed->ready_fd < 0)
        return ui_status(error_errno(errno, "cannot create an event descriptor"));
    int status = session_open(&feed->session, &options->capture);
    if (status != STATUS_OK) {
        close(feed->ready_fd);
        return status;
    }
    feed->cutter = interval_cutter_create(cutting, &feed->consumer);
    struct sink *sink = interval_cutter_sink(feed->cutter);
    if (view_input_flags(&cutting->spec) & INPUT_TYPES)
        sink = feed->resolver = site_resolver_create(sink, RESOLVE_TYPES);
    struct error *error = session_stream(&feed->session, sink);
    feed->running = !error;
    return error ? top_feed_close(feed, error) : STATUS_OK;
}

static void stop(struct top_feed *feed)
{
    if (feed->running)
        feed->error = capture_finish(feed->session.capture, &feed->session.result);
    feed->running = false;
}

static void report_command(const struct capture_result *result)
{
    if (result->command_exited && WIFSIGNALED(result->command_status))
        ui_warn("the command was ended by signal %d", WTERMSIG(result->command_status));
    else if (result->command_exited && WEXITSTATUS(result->command_status))
        ui_warn("the command exited with status %d", WEXITSTATUS(result->command_status));
}

int top_feed_close(struct top_feed *feed, struct error *error)
{
    stop(feed);
    report_command(&feed->session.result);
    session_close(&feed->session);
    site_resolver_destroy(feed->resolver);
    interval_cutter_destroy(feed->cutter);
    VECTOR_FOR_EACH(interval, &feed->waiting)
        interval_destroy(*interval);
    VECTOR_FREE(&feed->waiting);
    close(feed->ready_fd);
    return ui_status(error_first(error, feed->error));
}

void top_feed_watch(const struct top_feed *feed, struct pollfd fds[TOP_FEED_FDS])
{
    fds[0] = (struct pollfd){.fd = feed->session.signal_fd, .events = POLLIN};
    fds[1] = (struct pollfd){.fd = capture_ended_fd(feed->session.capture), .events = POLLIN};
    fds[2] = (struct pollfd){.fd = feed->ready_fd, .events = POLLIN};
}

struct interval *top_feed_next(struct top_feed *feed)
{
    if (feed->running) {
        struct pollfd fds[TOP_FEED_FDS];
        top_feed_watch(feed, fds);
        eventfd_read(feed->ready_fd, &(eventfd_t){0});
        if (poll(fds, TOP_FEED_FDS, 0) > 0 && (fds[0].revents || fds[1].revents)) {
            feed->session.interrupted = fds[0].revents;
            stop(feed);
        }
    }
    struct interval *next = NULL;
    pthread_mutex_lock(&feed->lock);
    if (feed->waiting.count && feed->taken < feed->wanted) {
        next = feed->waiting.items[0];
        memmove(feed->waiting.items, feed->waiting.items + 1, --feed->waiting.count * sizeof(next));
        feed->taken++;
    }
    pthread_mutex_unlock(&feed->lock);
    return next;
}

bool top_feed_is_done(const struct top_feed *feed)
{
    return feed->taken == feed->wanted || (!feed->running && !feed->waiting.count);
}
