#include "cli/input.h"

#include "cli/ui.h"
#include "pagesnoop/base/file.h"
#include "pagesnoop/base/units.h"
#include "pagesnoop/code/site_resolver.h"
#include "pagesnoop/model/code_view.h"
#include "pagesnoop/model/stall_view.h"
#include "pagesnoop/output/report_header.h"
#include "pagesnoop/perf_data/reader.h"
#include "pagesnoop/store/names_first.h"
#include "pagesnoop/store/reader.h"

#include <errno.h>
#include <signal.h>
#include <sys/stat.h>

struct input {
    const char *name;
    int fd;
    uint8_t magic[RECORDING_MAGIC_SIZE];
    size_t magic_size;
};

static const struct argp_option input_option_list[] = {
    {"input", 'i', "FILE", 0,
     "Read this recording or perf.data file; - is standard input (default: " DEFAULT_RECORDING ")",
     0},
    {0},
};

static error_t parse_input(int key, char *argument, struct argp_state *state)
{
    if (key != 'i')
        return ARGP_ERR_UNKNOWN;
    *(const char **)state->input = argument;
    return 0;
}

const struct argp input_argp = {.options = input_option_list, .parser = parse_input};

void input_take_argument(const char **path, const char *argument, struct argp_state *state)
{
    if (*path)
        argp_error(state, "one file can be read at a time; 'pagesnoop diff' compares two");
    *path = argument;
}

static bool is_standard(const char *path)
{
    return path && !strcmp(path, "-");
}

const char *input_name(const char *path)
{
    return !path ? DEFAULT_RECORDING : is_standard(path) ? "standard input" : path;
}

struct error *input_protect(const char *path, const char *output_path)
{
    struct stat input, output;
    if (!output_path || is_standard(output_path) ||
        (is_standard(path) ? fstat(STDIN_FILENO, &input) : stat(input_name(path), &input)) ||
        stat(output_path, &output) || !S_ISREG(input.st_mode) || input.st_dev != output.st_dev ||
        input.st_ino != output.st_ino)
        return NULL;
    return error_hint(error_usage("the output would replace the recording %s", output_path),
                      "-i names the file to read and -o the file to write");
}

static struct error *cannot_open(const char *path, int errnum)
{
    struct error *error = error_errno(errnum, "cannot open %s", input_name(path));
    if (errnum == EACCES)
        return error_hint(error, "a recording is private to the user who made it: read it as that "
                                 "user, or have them chown it");
    if (errnum != ENOENT)
        return error;
    if (!path && !access("perf.data", F_OK))
        return error_hint(error, "to read the perf.data that is here, add -i perf.data");
    return error_hint(error, "make a recording with 'pagesnoop record', or name one with -i FILE");
}

static struct error *open_input(const char *path, int *fd)
{
    bool standard = is_standard(path);
    if (standard && isatty(STDIN_FILENO))
        return error_hint(error_usage("standard input is a terminal"),
                          "pipe a recording in, or name one with -i FILE");
    *fd = standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                   : open(input_name(path), O_RDONLY | O_NOCTTY | O_CLOEXEC);
    return *fd < 0 ? cannot_open(path, errno) : NULL;
}

static void do_nothing(int signal)
{
    (void)signal;
}

// Ctrl-C reaches both ends of `record -o - | report -i -`, and is meant to end only the recording.
static void outlast_first_interrupt(int fd)
{
    struct stat status;
    struct sigaction action;
    if (fstat(fd, &status) || !S_ISFIFO(status.st_mode) || sigaction(SIGINT, NULL, &action) ||
        action.sa_handler != SIG_DFL)
        return;
    action = (struct sigaction){.sa_handler = do_nothing, .sa_flags = SA_RESETHAND | SA_RESTART};
    sigaction(SIGINT, &action, NULL);
}

static bool is_directory(int fd)
{
    struct stat status;
    return !fstat(fd, &status) && S_ISDIR(status.st_mode);
}

static struct error *read_magic(struct input *input)
{
    while (input->magic_size < sizeof(input->magic)) {
        ssize_t got = read(input->fd, input->magic + input->magic_size,
                           sizeof(input->magic) - input->magic_size);
        if (got < 0 && errno != EINTR)
            return error_errno(errno, "cannot read %s", input->name);
        if (!got)
            break;
        input->magic_size += got > 0 ? (size_t)got : 0;
    }
    return NULL;
}

static struct error *read_recording(const struct input *input, unsigned flags, struct sink *sink)
{
    struct stat status;
    bool is_file = !fstat(input->fd, &status) && S_ISREG(status.st_mode);
    bool needs_symbols = (sink->columns & SYMBOL_COLUMNS) && !(flags & INPUT_LATE_SYMBOLS);
    bool needs_mappings = (flags & INPUT_MAPPING_NAMES) && (is_file || !(flags & INPUT_FOLLOW));
    if (!needs_symbols && !needs_mappings)
        return recording_read(cursor_over(input->magic, input->magic_size), input->fd, sink);
    if (is_file)
        return recording_read_names_first(
            input->fd, lseek(input->fd, 0, SEEK_CUR) - (off_t)input->magic_size, sink);
    AUTO_CLOSE int copy = -1;
    TRY(file_spool(input->fd, input->magic, input->magic_size, &copy));
    return recording_read_names_first(copy, 0, sink);
}

static struct error *refuse(const struct input *input)
{
    if (!input->magic_size)
        return error_hint(error_new("%s is empty, not a recording", input->name),
                          "make one with 'pagesnoop record'");
    struct error *error =
        error_new("%s is not a pagesnoop recording or a perf.data file", input->name);
    if (!memcmp(input->magic, "\x1f\x8b", 2) || !memcmp(input->magic, "\x28\xb5\x2f\xfd", 4))
        return error_hint(error, "it is compressed: unpack it, or pipe it in with -i -");
    return error_hint(error, "make one with 'pagesnoop record' or 'perf mem record'");
}

struct error *input_read(const struct input_options *options, unsigned flags, struct sink *sink)
{
    const char *path = options->path;
    AUTO_CLOSE int fd = -1;
    TRY(open_input(path, &fd));
    struct input input = {.name = input_name(path), .fd = fd};
    outlast_first_interrupt(fd);
    bool is_perf_data = is_directory(fd); // as `perf record --threads` makes
    if (!is_perf_data)
        TRY(read_magic(&input));
    is_perf_data |= perf_data_has_magic(input.magic, input.magic_size);
    if (!is_perf_data && !recording_has_magic(input.magic, input.magic_size))
        return refuse(&input);

    if (options->of_code)
        sink = code_view_create(sink);
    unsigned details = flags & INPUT_LINES ? RESOLVE_LINES : 0;
    details |= flags & INPUT_ORIGIN_LINES ? RESOLVE_ORIGIN_LINES : 0;
    details |= flags & INPUT_TYPES ? RESOLVE_TYPES : 0;
    if (!(flags & INPUT_LATE_SYMBOLS) && (sink->columns & SAMPLE_BIT(SAMPLE_SITE)))
        details |= RESOLVE_FOLDED;
    // A recording has its symbols at hand; for perf.data they would have to be loaded.
    column_set needless =
        flags & INPUT_LATE_SYMBOLS && !(flags & INPUT_FUNCTIONS) ? SYMBOL_COLUMNS : 0;
    if (is_perf_data && (sink->columns & ~needless & SAMPLE_BIT(SAMPLE_SITE)))
        details |= RESOLVE_FUNCTIONS;
    struct sink *resolver = details ? site_resolver_create(sink, details) : NULL;
    struct sink *stalls = flags & INPUT_STALLS ? stall_view_create(resolver ?: sink) : NULL;
    struct sink *first = stalls ?: resolver ?: sink;
    struct error *error =
        is_perf_data
            ? perf_data_read(needless, fd, input.name, input.magic, input.magic_size, first)
            : error_context(read_recording(&input, flags, first), "%s", input.name);
    stall_view_destroy(stalls);
    site_resolver_destroy(resolver);
    if (options->of_code)
        code_view_destroy(sink);
    return error;
}

void input_warn(const char *path, const struct catalog *catalog)
{
    const char *name = input_name(path);
    if (!catalog->complete)
        ui_warn("%s is incomplete: it was cut off after %s, or is still being recorded", name,
                format_duration(catalog->duration).text);
    char *warning = NULL;
    for (size_t i = 0; (warning = report_warning(catalog, i)); i++) {
        ui_warn("%s: %s", name, warning);
        free(warning);
    }
}
