#include "cli/command.h"
#include "cli/input.h"
#include "cli/options/capture.h"
#include "cli/ui.h"
#include "pagesnoop/actions/session.h"
#include "pagesnoop/base/units.h"
#include "pagesnoop/host/output_file.h"
#include "pagesnoop/store/writer.h"

#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum {
    OPTION_LINES = KEYS_COMMAND,
    OPTION_STALLS,
};

struct record_options {
    struct session_options session;
    const char *output;
    bool all_lines;
};

static struct error *check_options(const struct record_options *options)
{
    if (!target_is_set(&options->session.capture.target))
        return error_hint(error_usage("nothing to record"),
                          "give -p PID, -G CGROUP, -a, or a command: pagesnoop record -- COMMAND");
    return NULL;
}

// Standard output also goes by names such as /dev/stdout.
static struct error *check_output(const struct output_file *file, struct record_options *options)
{
    struct stat ours;
    struct stat standard;
    options->session.capture.target.command_output_to_stderr =
        !strcmp(options->output, "-") ||
        (!fstat(file->fd, &ours) && !S_ISCHR(ours.st_mode) && !fstat(STDOUT_FILENO, &standard) &&
         ours.st_dev == standard.st_dev && ours.st_ino == standard.st_ino);
    if (isatty(file->fd))
        return error_hint(error_usage("refusing to write a recording to a terminal"),
                          "redirect it, or pipe it into: pagesnoop report -i -");
    return NULL;
}

static const struct argp_child children[] = {
    {.argp = &duration_argp},
    {.argp = &target_argp, .header = "Target:", .group = 1},
    {.argp = &sampling_argp, .header = "Sampling:", .group = 2},
    {0},
};

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct record_options *options = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        for (size_t i = 0; children[i].argp; i++)
            state->child_inputs[i] = &options->session.capture;
        return 0;
    case 'o':
        options->output = argument;
        return 0;
    case OPTION_LINES:
        options->all_lines = true;
        return 0;
    case OPTION_STALLS:
        options->session.capture.sampling.stalls = true;
        return 0;
    case ARGP_KEY_END:
        option_check(NULL, check_options(options));
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static void summarize(const struct capture_progress *progress, const struct output_file *file,
                      uint64_t size)
{
    ui_note("wrote %s samples (%s with an address) over %s to %s, %s",
            format_count(progress->samples).text, format_count(progress->addressed).text,
            format_duration(progress->elapsed).text, file->path, format_size(size).text);
    if (progress->stalls)
        ui_note("timed %s page faults; 'pagesnoop report --stalls' shows them",
                format_count(progress->stalls).text);
    if (progress->dropped)
        ui_warn("the CPU dropped %s samples that two events took at once; pass --op load or store",
                format_count(progress->dropped).text);
    if (progress->lost > progress->dropped)
        ui_warn("%s records were lost; %senlarge the rings with -m",
                format_count(progress->lost - progress->dropped).text,
                progress->stalls ? "" : "lower the rate with -F or -c, or ");
    if (progress->throttled)
        ui_warn("the kernel throttled sampling %s times; lower the rate with -F or -c",
                format_count(progress->throttled).text);
}

static int command_status(const struct session *session)
{
    enum {
        SIGNAL_BASE = 128
    };
    // Ctrl-C reaches the command too, and either of us may notice first.
    if (!session->result.command_exited || session->interrupted)
        return STATUS_OK;
    int status = session->result.command_status;
    return WIFSIGNALED(status) ? SIGNAL_BASE + WTERMSIG(status) : WEXITSTATUS(status);
}

static int record(const struct record_options *options, struct output_file *file)
{
    struct session session;
    struct error *error = session_open(&session, &options->session);
    if (error)
        return ui_launch_status(error, session.command_errno);
    struct writer *writer = writer_create(file->fd, file->path);
    writer_sink(writer)->all_lines = options->all_lines;
    // Only now that sampling has started may the last recording make way.
    int status =
        ui_status(output_file_commit(file, true) ?: session_run(&session, writer_sink(writer)));
    session_close(&session);
    if (!status) {
        summarize(&session.result.progress, file, writer_size(writer));
        status = command_status(&session);
    }
    writer_destroy(writer);
    return status;
}

static int run(const struct command *command, int argc, char **argv)
{
    struct record_options options = {.session.listener = &ui_listener, .output = DEFAULT_RECORDING};
    command_parse(command, argc, argv, &options);
    options.session.capture.counts_dtlb_misses = true;
    struct output_file file;
    int status = ui_status(output_file_init(&file, options.output, S_IRUSR | S_IWUSR));
    if (!status) {
        if (!(status = ui_status(check_output(&file, &options))))
            status = record(&options, &file);
        output_file_deinit(&file);
    }
    target_deinit(&options.session.capture.target);
    return status;
}

static const struct argp_option options[] = {
    {"output", 'o', "FILE", 0, "Write to FILE instead of pagesnoop.data; - is standard output", 0},
    {"lines", OPTION_LINES, NULL, 0,
     "Store source lines even where that is slow, for a machine without the binaries", 0},
    {"stalls", OPTION_STALLS, NULL, 0, "Also time every page fault, for 'report --stalls'", 0},
    {0},
};

static const struct argp argp = {
    .options = options,
    .parser = parse_option,
    .args_doc = "[--] COMMAND [ARGUMENT...]\n-p PID | -t TID | -G CGROUP | -a",
    .doc = "Sample a target's memory accesses into a recording.\vIt ends when the target exits, "
           "after --duration, or on Ctrl-C. An earlier recording becomes FILE.old. Read the new "
           "one with 'pagesnoop report'.",
    .children = children,
};

const struct command command_record = {.name = "record",
                                       .summary =
                                           "Sample a target's memory accesses into a recording",
                                       .argp = &argp,
                                       .run = run};
