#include "pagesnoop/output/screen.h"
#include "cli/command.h"
#include "cli/top/top.h"
#include "cli/ui.h"
#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/file.h"
#include "pagesnoop/output/terminal.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

enum {
    // Of one interval. Regrouping this many still feels immediate.
    MOST_KEPT_SAMPLES = 1 << 18,
    MOST_KEPT_STALLS = 1 << 20, // since a part of them tells no times
};

struct cpu_meter {
    uint64_t time, cpu_time;
};

static struct cpu_meter read_cpu_meter(void)
{
    return (struct cpu_meter){clock_now(), clock_read(CLOCK_PROCESS_CPUTIME_ID)};
}

// Returns whether there were any.
static bool show_new_intervals(struct screen *screen, struct feed *feed)
{
    bool shown = false;
    for (struct interval *interval; (interval = feed_next(feed)); shown = true)
        screen_show(screen, interval);
    return shown;
}

// Returns whether the user left, by a key or by closing the terminal.
static bool interact(struct screen *screen, struct feed *feed)
{
    struct cpu_meter before = read_cpu_meter();
    while (!feed_is_done(feed)) {
        screen_draw(screen);
        struct pollfd fds[1 + FEED_FDS] = {{.fd = terminal_keyboard_fd(), .events = POLLIN}};
        feed_watch(feed, fds + 1);
        terminal_wait(fds, ARRAY_SIZE(fds));
        if (fds[0].revents & (POLLHUP | POLLERR | POLLNVAL) || !screen_read_keys(screen))
            return true;
        if (show_new_intervals(screen, feed)) {
            struct cpu_meter now = read_cpu_meter();
            screen->own_cpu = cell_percent((double)(now.cpu_time - before.cpu_time),
                                           (double)(now.time - before.time));
            before = now;
        }
    }
    return feed->session.interrupted;
}

// The screen is gone, so what should outlast it is printed. A run that ended by itself leaves its
// last table.
static struct error *leave_behind(const struct top_options *options, struct interval *last,
                                  bool with_table)
{
    ui_listener.sampled(&last->catalog);
    if (!with_table)
        return NULL;
    struct output output;
    TRY(output_open(&output, &options->output));
    top_print_interval(&output.printer, last);
    return output_close(&output, NULL);
}

// Only what is there now: a command that lives on may never stop writing.
static void replay_command_output(int fd)
{
    struct stat status;
    char bytes[4096];
    if (fd < 0 || fstat(fd, &status))
        return;
    ssize_t size;
    for (off_t at = 0; at < status.st_size && (size = pread(fd, bytes, sizeof(bytes), at)) > 0;
         at += size)
        (void)fwrite(bytes, 1, size, stderr);
}

// A command must neither write over the screen nor take its keys.
static int open_command_output(void)
{
    int fd = file_open_temporary(O_APPEND);
    return fd >= 0 ? fd : memfd_create("command output", MFD_CLOEXEC);
}

static void out_of_memory(void)
{
    terminal_abandon();
    (void)fputs("pagesnoop: error: out of memory\n", stderr);
    _exit(STATUS_FAILURE);
}

int top_run_screen(struct top_options *options)
{
    AUTO_CLOSE int command_output =
        options->session.capture.target.command ? open_command_output() : -1;
    options->session.capture.target.command_terminal_fd = command_output;

    struct interval_options cutting = {.length = options->delay,
                                       .spec = options->view,
                                       .kept_columns = browser_columns(&options->view),
                                       .most_kept = options->view.of_stalls ? MOST_KEPT_STALLS
                                                                            : MOST_KEPT_SAMPLES};
    cutting.spec.limit = cutting.spec.limit ? cutting.spec.limit : TOP_TEXT_ROWS;
    struct feed feed;
    int status = top_open_feed(&feed, options, &cutting);
    if (status != STATUS_OK)
        return status;
    struct error *error = terminal_open(ui_wants_color(STDOUT_FILENO));
    if (error)
        return ui_status(feed_close(&feed, error));

    alloc_set_failure_handler(out_of_memory);
    AUTO(screen_deinit) struct screen screen;
    screen_init(&screen, &options->view);
    bool user_left = interact(&screen, &feed);
    terminal_close();
    replay_command_output(command_output);
    struct interval *last = screen.held ? screen.held : screen.browser.interval;
    return ui_status(feed_close(&feed, last ? leave_behind(options, last, !user_left) : NULL));
}
