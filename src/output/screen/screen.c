#include "output/screen/parts.h"

#include <curses.h>
#include <limits.h>

#define CONTROL(letter) ((letter)&0x1f)

enum {
    ESCAPE = 0x1b,
    DELETE = 0x7f,
    LONGEST_SEARCH = 200,
};

void screen_init(struct screen *screen, const struct view_spec *spec)
{
    *screen = (struct screen){0};
    browser_init(&screen->browser, spec, terminal_has_utf8());
}

void screen_deinit(struct screen *screen)
{
    browser_deinit(&screen->browser);
    interval_destroy(screen->held);
}

void screen_show(struct screen *screen, struct interval *interval)
{
    interval_destroy(TAKE(screen->held));
    if (screen->paused && screen->browser.interval)
        screen->held = interval;
    else
        browser_show(&screen->browser, interval);
}

static void toggle_pause(struct screen *screen)
{
    screen->paused = !screen->paused;
    if (screen->held)
        screen_show(screen, TAKE(screen->held));
}

// Returns whether the key was one that edits.
static bool edit_search(struct screen *screen, int key)
{
    struct buffer *search = &browser_level(&screen->browser)->search;
    if (key == '\r' || key == '\n' || key == KEY_ENTER) {
        screen->typing = false;
        return true;
    }
    if (key == ESCAPE || key == CONTROL('u')) {
        screen->typing = key != ESCAPE;
        search->size = 0;
    } else if (key == KEY_BACKSPACE || key == DELETE || key == '\b') {
        while (search->size && (search->bytes[--search->size] & 0xc0) == 0x80)
            ; // the rest of a UTF-8 character
    } else if (key < ' ' || key > UCHAR_MAX) {
        return false;
    } else if (search->size < LONGEST_SEARCH) {
        buffer_append(search, &(char){(char)key}, 1);
    }
    browser_search_changed(&screen->browser);
    return true;
}

// How many rows the key moves the cursor by.
static long movement(int key)
{
    long page = LINES > HEADER_LINES + 3 ? LINES - HEADER_LINES - 2 : 1;
    switch (key) {
    case KEY_UP:
    case 'k':
        return -1;
    case KEY_DOWN:
    case 'j':
        return 1;
    case KEY_PPAGE:
        return -page;
    case KEY_NPAGE:
        return page;
    case KEY_HOME:
    case 'g':
        return -INT_MAX;
    case KEY_END:
    case 'G':
        return INT_MAX;
    default:
        return 0;
    }
}

static void run_command(struct screen *screen, int key)
{
    struct browser *browser = &screen->browser;
    switch (key) {
    case '\r':
    case '\n':
    case KEY_ENTER:
    case KEY_RIGHT:
        browser_enter(browser);
        break;
    case ESCAPE:
    case KEY_LEFT:
    case KEY_BACKSPACE:
    case DELETE:
        browser_back(browser);
        break;
    case '\t':
    case KEY_BTAB:
        browser_regroup(browser, key == '\t' ? 1 : -1);
        break;
    case 's':
    case '>':
    case '<':
        browser_sort(browser, key == '<' ? -1 : 1);
        break;
    case 'r':
        browser_reverse(browser);
        break;
    case '/':
        screen->typing = true;
        break;
    case 'p':
    case ' ':
        toggle_pause(screen);
        break;
    case '?':
    case 'h':
    case KEY_F(1):
        screen->helping = true;
        break;
    case CONTROL('l'):
        clearok(curscr, true);
        break;
    default:
        if (movement(key))
            browser_move(browser, movement(key));
    }
}

bool screen_read_keys(struct screen *screen)
{
    for (int key; (key = getch()) != ERR;) {
        if (key == KEY_RESIZE || (screen->typing && edit_search(screen, key)))
            continue;
        if (screen->helping)
            screen->helping = false;
        else if (key == 'q' || key == KEY_F(10))
            return false;
        else
            run_command(screen, key);
    }
    return true;
}

void screen_draw(struct screen *screen)
{
    erase();
    if (screen->helping) {
        draw_help();
    } else if (screen->browser.interval) {
        draw_header(screen);
        draw_rows(screen, HEADER_LINES, LINES - 1);
        if (LINES > HEADER_LINES)
            draw_footer(screen, LINES - 1);
    } else {
        int x = terminal_print(0, 0, LOOK_KEY, "pagesnoop top  ");
        terminal_print(0, x, LOOK_DIM, "sampling the first interval");
        draw_footer(screen, LINES - 1);
    }
    refresh();
}
