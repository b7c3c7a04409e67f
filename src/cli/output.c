#include "cli/output.h"

#include "cli/command.h"
#include "cli/ui.h"
#include "pagesnoop/base/words.h"

#include <errno.h>
#include <fcntl.h>
#include <langinfo.h>
#include <signal.h>
#include <string.h>

enum {
    OPTION_FORMAT = KEYS_OUTPUT,
    NARROWEST = 20,
    WIDEST = 1000,
};

// `names` are the formats that the command has.
static void warn_of_suffix(const char *path, const char *const names[FORMAT_COUNT])
{
    static const struct {
        const char *suffix, *format;
    } known[] = {{".csv", "csv"},        {".json", "json"},     {".html", "html"},
                 {".htm", "html"},       {".folded", "folded"}, {".pb.gz", "pprof"},
                 {".prom", "prometheus"}};
    size_t length = strlen(path);
    for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
        size_t suffix_length = strlen(known[i].suffix), format = 0;
        if (length < suffix_length ||
            strcasecmp(path + length - suffix_length, known[i].suffix) != 0)
            continue;
        AUTO_ERROR struct error *is_missing =
            words_find("format", known[i].format, names, FORMAT_COUNT, &format);
        ui_warn(is_missing ? "%s will hold text: this command has no format %s"
                           : "%s will hold text, whatever its name: add --format %s",
                path, known[i].format);
    }
}

static error_t parse_output(int key, char *argument, struct argp_state *state,
                            const char *const names[FORMAT_COUNT])
{
    struct output_options *options = state->input;

    size_t format = 0;
    if (key == OPTION_FORMAT) {
        option_check("--format", words_find("format", argument, names, FORMAT_COUNT, &format));
        options->format = format;
        options->has_format = true;
    } else if (key == 'o') {
        options->path = argument;
    } else if (key == ARGP_KEY_SUCCESS && options->path && !options->has_format) {
        warn_of_suffix(options->path, names);
    } else {
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

#define DEFINE_OUTPUT_ARGP(name, choices, ...)                                               \
    static const struct argp_option name##_options[] = {                                     \
        {"format", OPTION_FORMAT, "FORMAT", 0, "Print " choices, 0},                         \
        {"output", 'o', "FILE", 0, "Write to FILE instead of standard output", 0},           \
        {0},                                                                                 \
    };                                                                                       \
    static error_t name##_parse(int key, char *argument, struct argp_state *state)           \
    {                                                                                        \
        static const char *const names[FORMAT_COUNT] = {"text", "csv", "json", __VA_ARGS__}; \
        return parse_output(key, argument, state, names);                                    \
    }                                                                                        \
    const struct argp name = {.options = name##_options, .parser = name##_parse}

DEFINE_OUTPUT_ARGP(output_argp, "text (the default), csv or json", NULL);
DEFINE_OUTPUT_ARGP(html_output_argp,
                   "text (the default), csv, json or html", [FORMAT_HTML] = "html");
DEFINE_OUTPUT_ARGP(report_output_argp, "text (the default), csv, json, html, folded or pprof",
                   [FORMAT_HTML] = "html", [FORMAT_FOLDED] = "folded", [FORMAT_PPROF] = "pprof");
DEFINE_OUTPUT_ARGP(
    prometheus_output_argp,
    "text (the default), csv, json or prometheus", [FORMAT_PROMETHEUS] = "prometheus");

static unsigned choose_width(int fd)
{
    const char *columns = getenv("COLUMNS");
    uint64_t width = 0;
    if (columns)
        error_destroy(parse_count(columns, &width));
    if (!width)
        width = ui_width(fd);
    return width ? (unsigned)min_u64(max_u64(width, NARROWEST), WIDEST) : 0;
}

struct error *output_open(struct output *output, const struct output_options *options)
{
    *output = (struct output){.printer.format = options->format};
    TRY(output_file_init(&output->file, options->path ? options->path : "-", 0666));
    int fd = output->file.fd;
    int own_fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    output->printer.file = own_fd < 0 ? NULL : fdopen(own_fd, "w");
    if (!output->printer.file) {
        struct error *error = error_errno(errno, "cannot write %s", output->file.path);
        close_fd(&own_fd);
        output_file_deinit(&output->file);
        return error;
    }
    output->printer.style = (struct style){.width = choose_width(fd),
                                           .color = ui_wants_color(fd),
                                           .utf8 = !strcmp(nl_langinfo(CODESET), "UTF-8")};
    return NULL;
}

static struct error *write_error(const struct output *output, int errnum)
{
    if (errnum == EPIPE && !output->outlives_reader)
        _exit(128 + SIGPIPE);
    return error_errno(errnum ? errnum : EIO, "cannot write %s", output->file.path);
}

struct error *output_check(struct output *output)
{
    struct printer *printer = &output->printer;
    if (fflush(printer->file) && !printer->failure)
        printer->failure = errno;
    return ferror(printer->file) ? write_error(output, printer->failure) : NULL;
}

struct error *output_flush(struct output *output)
{
    TRY(output_check(output));
    return output_file_commit(&output->file, false);
}

struct error *output_close(struct output *output, struct error *error)
{
    if (!output->printer.file)
        return error;
    if (!error)
        error = output_check(output);
    if (fclose(TAKE(output->printer.file)) && !error)
        error = write_error(output, errno);
    if (!error)
        error = output_file_commit(&output->file, false);
    output_file_deinit(&output->file);
    return error;
}

void output_discard(struct output *output)
{
    if (!output->printer.file)
        return;
    (void)fclose(TAKE(output->printer.file));
    output_file_deinit(&output->file);
}
