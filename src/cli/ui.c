#include "cli/ui.h"

#include "cli/command.h"
#include "pagesnoop/base/alloc.h"
#include "pagesnoop/base/buffer.h"
#include "pagesnoop/output/advice_text.h"
#include "pagesnoop/output/escape.h"
#include "pagesnoop/output/report_header.h"

#include <errno.h>
#include <string.h>
#include <sys/ioctl.h>

static enum verbosity verbosity = VERBOSITY_NORMAL;
static enum color_choice color_choice;
static bool progress_showing;

void ui_set_verbosity(enum verbosity level)
{
    verbosity = level;
}

enum verbosity ui_verbosity(void)
{
    return verbosity;
}

void ui_set_color(enum color_choice choice)
{
    color_choice = choice;
}

static bool is_capable_terminal(int fd)
{
    const char *terminal = getenv("TERM");
    return isatty(fd) && !(terminal && !strcmp(terminal, "dumb"));
}

bool ui_wants_color(int fd)
{
    if (color_choice != COLOR_AUTO)
        return color_choice == COLOR_ALWAYS;
    const char *no_color = getenv("NO_COLOR");
    return is_capable_terminal(fd) && !(no_color && *no_color);
}

unsigned ui_width(int fd)
{
    enum {
        USUAL_WIDTH = 80
    };
    struct winsize size;
    if (ioctl(fd, TIOCGWINSZ, &size))
        return 0;
    return size.ws_col ? size.ws_col : USUAL_WIDTH;
}

// Where `indent` is given, the text may have several lines.
static void append_harmless(struct buffer *out, const char *text, const char *indent)
{
    AUTO_FREE char *lines = xstrdup(text);
    for (char *rest = lines; rest;) {
        escape_append(out, strsep(&rest, indent ? "\n" : ""), 0);
        if (rest)
            buffer_printf(out, "\n%s", indent);
    }
}

static void clear_progress(void)
{
    if (progress_showing)
        (void)fputs("\r\033[K", stderr);
    progress_showing = false;
}

static void print_line(const char *prefix, const char *label, const char *color, const char *text,
                       const char *indent)
{
    AUTO_BUFFER struct buffer line = {0};
    if (color && ui_wants_color(STDERR_FILENO))
        buffer_printf(&line, "%s\033[%sm%s\033[0m", prefix, color, label);
    else
        buffer_printf(&line, "%s%s", prefix, label);
    append_harmless(&line, text, indent);
    clear_progress();
    (void)fprintf(stderr, "%s\n", buffer_text(&line));
}

void ui_detail(const char *format, ...)
{
    AUTO_FREE char *text = FORMAT_ARGUMENTS(format);
    if (verbosity >= VERBOSITY_VERBOSE)
        print_line("pagesnoop: ", "", NULL, text, NULL);
}

void ui_note(const char *format, ...)
{
    AUTO_FREE char *text = FORMAT_ARGUMENTS(format);
    if (verbosity >= VERBOSITY_NORMAL)
        print_line("pagesnoop: ", "", NULL, text, NULL);
}

void ui_warn(const char *format, ...)
{
    AUTO_FREE char *text = FORMAT_ARGUMENTS(format);
    print_line("pagesnoop: ", "warning: ", "1;33", text, NULL);
}

static void show_progress(const char *text)
{
    // A background job would write over whatever has the terminal.
    if (verbosity == VERBOSITY_QUIET || !is_capable_terminal(STDERR_FILENO) ||
        tcgetpgrp(STDERR_FILENO) != getpgrp())
        return;
    // The cursor goes back to the margin, so that the command's own output starts there.
    (void)fprintf(stderr, "\r%.*s\033[K\r", (int)ui_width(STDERR_FILENO) - 1, text);
    progress_showing = true;
}

int ui_status(struct error *error)
{
    if (!error)
        return STATUS_OK;
    print_line("pagesnoop: ", "error: ", "1;31", error->message, NULL);
    if (error->hint)
        print_line("  ", "hint: ", "1;36", error->hint, "        ");
    int status = error->usage ? STATUS_USAGE : STATUS_FAILURE;
    error_destroy(error);
    return status;
}

int ui_launch_status(struct error *error, int command_errno)
{
    int status = ui_status(error);
    if (command_errno)
        return command_errno == ENOENT ? STATUS_NOT_FOUND : STATUS_NOT_EXECUTABLE;
    return status;
}

void ui_note_verdict(const struct advice *advice)
{
    if (verbosity != VERBOSITY_QUIET)
        print_other_verdict(&(struct printer){.file = stderr, .format = FORMAT_TEXT}, advice);
}

static void print_notice(enum notice kind, const char *text)
{
    if (!text)
        clear_progress();
    else if (kind == NOTICE_PROGRESS)
        show_progress(text);
    else
        (kind == NOTICE_WARNING ? ui_warn : kind == NOTICE_NOTE ? ui_note : ui_detail)("%s", text);
}

// A command may sample several times, and gives each warning once.
static void warn_of_capture(const struct catalog *catalog)
{
    static struct buffer given;
    for (size_t i = 0;; i++) {
        AUTO_FREE char *warning = report_warning(catalog, i);
        if (!warning)
            return;
        if (!strstr(buffer_text(&given), warning))
            ui_warn("%s", warning);
        buffer_printf(&given, "%s\n", warning);
    }
}

static void abandon(struct error *error)
{
    _exit(ui_status(error));
}

const struct listener ui_listener = {print_notice, warn_of_capture, abandon};
