#include "pagesnoop/output/terminal.h"

#include "pagesnoop/base/alloc.h"
#include "pagesnoop/base/file.h"
#include "pagesnoop/output/escape.h"

#include <curses.h>
#include <langinfo.h>
#include <signal.h>
#include <string.h>
#include <term.h>
#include <termios.h>

enum {
    DEFAULT_COLOR = -1,
    ESCAPE_DELAY = 25, // milliseconds to wait for the rest of a key that starts with Escape
};

static const struct {
    short foreground, background;
    attr_t with_color, without_color;
} looks[LOOK_COUNT] = {
    [LOOK_PLAIN] = {DEFAULT_COLOR, DEFAULT_COLOR, A_NORMAL, A_NORMAL},
    [LOOK_DIM] = {DEFAULT_COLOR, DEFAULT_COLOR, A_DIM, A_NORMAL},
    [LOOK_BOLD] = {DEFAULT_COLOR, DEFAULT_COLOR, A_BOLD, A_BOLD},
    [LOOK_ALERT] = {COLOR_RED, DEFAULT_COLOR, A_BOLD, A_BOLD},
    [LOOK_TITLES] = {DEFAULT_COLOR, DEFAULT_COLOR, A_REVERSE, A_UNDERLINE},
    [LOOK_SORTED] = {DEFAULT_COLOR, DEFAULT_COLOR, A_REVERSE | A_BOLD, A_UNDERLINE | A_BOLD},
    [LOOK_CURSOR] = {COLOR_BLACK, COLOR_CYAN, A_NORMAL, A_REVERSE},
    [LOOK_KEY] = {COLOR_CYAN, DEFAULT_COLOR, A_BOLD, A_BOLD},
    [LOOK_PAGE_BASE] = {COLOR_YELLOW, DEFAULT_COLOR, A_NORMAL, A_NORMAL},
    [LOOK_PAGE_BETWEEN] = {COLOR_CYAN, DEFAULT_COLOR, A_NORMAL, A_NORMAL},
    [LOOK_PAGE_PMD] = {COLOR_GREEN, DEFAULT_COLOR, A_NORMAL, A_NORMAL},
    [LOOK_PAGE_GIANT] = {COLOR_MAGENTA, DEFAULT_COLOR, A_NORMAL, A_NORMAL},
    [LOOK_PAGE_UNKNOWN] = {DEFAULT_COLOR, DEFAULT_COLOR, A_DIM, A_NORMAL},
};

// Those that end the program without passing through its own loop.
static const int fatal_signals[] = {SIGQUIT, SIGILL,  SIGABRT, SIGBUS,  SIGFPE, SIGSEGV,
                                    SIGALRM, SIGUSR1, SIGUSR2, SIGPIPE, SIGXCPU};

// Static, because signal handlers need it.
static struct {
    SCREEN *screen;
    FILE *keyboard;
    bool color;
    sigset_t waiting_mask;
    struct sigaction previous[ARRAY_SIZE(fatal_signals)];
    struct termios modes;
    struct buffer farewell; // what undoes the screen
} terminal;

static FILE *open_keyboard(void)
{
    return isatty(STDIN_FILENO) ? stdin : fopen("/dev/tty", "re");
}

static void close_keyboard(FILE *keyboard)
{
    if (keyboard && keyboard != stdin)
        (void)fclose(keyboard);
}

bool terminal_is_usable(void)
{
    int status;
    if (!isatty(STDOUT_FILENO) || setupterm(NULL, STDOUT_FILENO, &status) != OK)
        return false;
    FILE *keyboard = open_keyboard();
    bool usable = keyboard && cursor_address;
    close_keyboard(keyboard);
    del_curterm(cur_term);
    return usable;
}

void terminal_abandon(void)
{
    if (!terminal.screen)
        return;
    bool written = file_write_all(STDOUT_FILENO, terminal.farewell.bytes, terminal.farewell.size);
    (void)written;
    tcsetattr(STDOUT_FILENO, TCSANOW, &terminal.modes);
}

static void restore_and_die(int number)
{
    terminal_abandon();
    for (size_t i = 0; i < ARRAY_SIZE(fatal_signals); i++)
        sigaction(fatal_signals[i], &terminal.previous[i], NULL);
    (void)raise(number);
}

static int add_to_farewell(int byte)
{
    buffer_append(&terminal.farewell, &(char){(char)byte}, 1);
    return byte;
}

// endwin is not safe in a signal handler, so what it would send is prepared here.
static void catch_fatal_signals(void)
{
    const char *steps[] = {exit_attribute_mode, cursor_normal, keypad_local, exit_ca_mode};
    for (size_t i = 0; i < ARRAY_SIZE(steps); i++)
        if (steps[i])
            tputs(steps[i], 1, add_to_farewell);
    for (size_t i = 0; i < ARRAY_SIZE(fatal_signals); i++) {
        sigaction(fatal_signals[i], NULL, &terminal.previous[i]);
        if (terminal.previous[i].sa_handler != SIG_IGN)
            sigaction(fatal_signals[i], &(struct sigaction){.sa_handler = restore_and_die}, NULL);
    }
}

static void set_up_colors(bool wanted)
{
    terminal.color = wanted && has_colors() && start_color() == OK && use_default_colors() == OK;
    for (int look = 1; terminal.color && look < LOOK_COUNT; look++)
        init_pair(look, looks[look].foreground, looks[look].background);
}

struct error *terminal_open(bool color)
{
    terminal.keyboard = open_keyboard();
    if (terminal.keyboard && !tcgetattr(STDOUT_FILENO, &terminal.modes))
        terminal.screen = newterm(NULL, stdout, terminal.keyboard);
    if (!terminal.screen) {
        close_keyboard(terminal.keyboard);
        return error_hint(error_new("cannot set up the terminal"), "-b prints plain tables");
    }
    catch_fatal_signals();

    sigset_t deferred;
    sigemptyset(&deferred);
    sigaddset(&deferred, SIGWINCH);
    sigaddset(&deferred, SIGTSTP);
    pthread_sigmask(SIG_BLOCK, &deferred, &terminal.waiting_mask);

    set_up_colors(color);
    cbreak();
    noecho();
    nonl();
    curs_set(0);
    keypad(stdscr, true);
    nodelay(stdscr, true);
    set_escdelay(ESCAPE_DELAY);
    return NULL;
}

void terminal_close(void)
{
    if (!terminal.screen)
        return;
    endwin();
    for (size_t i = 0; i < ARRAY_SIZE(fatal_signals); i++)
        sigaction(fatal_signals[i], &terminal.previous[i], NULL);
    (void)signal(SIGTSTP, SIG_DFL);
    (void)signal(SIGWINCH, SIG_DFL);
    pthread_sigmask(SIG_SETMASK, &terminal.waiting_mask, NULL);
    delscreen(TAKE(terminal.screen));
    close_keyboard(terminal.keyboard);
    buffer_deinit(&terminal.farewell);
}

bool terminal_has_color(void)
{
    return terminal.color;
}

bool terminal_has_utf8(void)
{
    return !strcmp(nl_langinfo(CODESET), "UTF-8");
}

int terminal_keyboard_fd(void)
{
    return fileno(terminal.keyboard);
}

void terminal_wait(struct pollfd *fds, size_t count)
{
    for (size_t i = 0; i < count; i++)
        fds[i].revents = 0;
    ppoll(fds, count, NULL, &terminal.waiting_mask);
}

static void set_look(enum look look)
{
    attr_set(terminal.color ? looks[look].with_color : looks[look].without_color,
             (short)(terminal.color ? look : 0), NULL);
}

int terminal_put(int y, int x, int room, enum look look, const char *text)
{
    room = room < COLS - x ? room : COLS - x;
    if (room <= 0)
        return x;
    AUTO_BUFFER struct buffer fitted = {0};
    size_t width = text_append_fitted(&fitted, text, room, terminal_has_utf8());
    set_look(look);
    mvaddstr(y, x, buffer_text(&fitted));
    return x + (int)width;
}

int terminal_print(int y, int x, enum look look, const char *format, ...)
{
    AUTO_FREE char *raw = FORMAT_ARGUMENTS(format);
    AUTO_FREE char *text = escape(raw, terminal_has_utf8() ? 0 : ESCAPE_ASCII);
    return terminal_put(y, x, COLS, look, text);
}

void terminal_fill(int y, int x, int width, enum look look)
{
    set_look(look);
    for (int at = x; at < x + width && at < COLS; at++)
        mvaddch(y, at, ' ');
}
