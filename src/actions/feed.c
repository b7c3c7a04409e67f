#include "pagesnoop/actions/feed.h"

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
    struct feed *feed = CONTAINER_OF(consumer, struct feed, consumer);
    pthread_mutex_lock(&feed->lock);
    bool room = feed->waiting.count < feed->room;
    pthread_mutex_unlock(&feed->lock);
    return room;
}

static void take(struct interval_consumer *consumer, struct interval *interval)
{
    struct feed *feed = CONTAINER_OF(consumer, struct feed, consumer);
    pthread_mutex_lock(&feed->lock);
    VECTOR_PUSH(&feed->waiting, interval);
    pthread_mutex_unlock(&feed->lock);
    eventfd_write(feed->ready_fd, 1);
}

struct error *feed_open(struct feed *feed, const struct session_options *options,
                        const struct interval_options *cutting, uint64_t wanted, bool with_types)
{
    *feed = (struct feed){
        .consumer = {.has_room = has_room, .take = take},
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .room = cutting->kept_columns ? ROOM_WITH_SAMPLES : ROOM_WITHOUT_SAMPLES,
        .ready_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .wanted = wanted ?: UINT64_MAX,
    };
    if (feed->ready_fd < 0)
        return error_errno(errno, "cannot create an event descriptor");
    struct error *error = session_open(&feed->session, options);
    if (error) {
        close(feed->ready_fd);
        return error;
    }
    feed->cutter = interval_cutter_create(cutting, &feed->consumer);
    struct sink *sink = interval_cutter_sink(feed->cutter);
    if (with_types)
        sink = feed->resolver = site_resolver_create(sink, RESOLVE_TYPES);
    error = session_stream(&feed->session, sink);
    feed->running = !error;
    return error ? feed_close(feed, error) : NULL;
}

static void stop(struct feed *feed)
{
    if (feed->running)
        feed->error = capture_finish(feed->session.capture, &feed->session.result);
    feed->running = false;
}

static void report_command(const struct capture_result *result, const struct listener *listener)
{
    if (result->command_exited && WIFSIGNALED(result->command_status))
        notify(listener, NOTICE_WARNING, "the command was ended by signal %d",
               WTERMSIG(result->command_status));
    else if (result->command_exited && WEXITSTATUS(result->command_status))
        notify(listener, NOTICE_WARNING, "the command exited with status %d",
               WEXITSTATUS(result->command_status));
}

struct error *feed_close(struct feed *feed, struct error *error)
{
    stop(feed);
    report_command(&feed->session.result, feed->session.options->listener);
    session_close(&feed->session);
    site_resolver_destroy(feed->resolver);
    interval_cutter_destroy(feed->cutter);
    VECTOR_FOR_EACH(interval, &feed->waiting)
        interval_destroy(*interval);
    VECTOR_FREE(&feed->waiting);
    close(feed->ready_fd);
    return error_first(error, feed->error);
}

void feed_watch(const struct feed *feed, struct pollfd fds[FEED_FDS])
{
    fds[0] = (struct pollfd){.fd = feed->session.signal_fd, .events = POLLIN};
    fds[1] = (struct pollfd){.fd = capture_ended_fd(feed->session.capture), .events = POLLIN};
    fds[2] = (struct pollfd){.fd = feed->ready_fd, .events = POLLIN};
}

struct interval *feed_next(struct feed *feed)
{
    if (feed->running) {
        struct pollfd fds[FEED_FDS];
        feed_watch(feed, fds);
        eventfd_read(feed->ready_fd, &(eventfd_t){0});
        if (poll(fds, FEED_FDS, 0) > 0 && (fds[0].revents || fds[1].revents)) {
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

bool feed_is_done(const struct feed *feed)
{
    return feed->taken == feed->wanted || (!feed->running && !feed->waiting.count);
}
