#include "output/screen/parts.h"

#include <curses.h>
#include <string.h>

struct entry {
    const char *term, *meaning;
};

// Narrow terminals lose these from the end.
static const struct entry hints[] = {
    {"q", "quit"},   {"?", "help"}, {"Enter", "open"}, {"Esc", "back"},
    {"/", "filter"}, {"s", "sort"}, {"p", "pause"},    {"Tab", "group"},
};

static const struct entry help[] = {
    {"Up Down", "move; also k j, PgUp PgDn, Home End"},
    {"Enter", "open: cgroup, process, mapping, function"},
    {"Esc", "clear the filter, or go back"},
    {"Tab", "group the same samples another way"},
    {"s > <", "sort by the next or previous column"},
    {"r", "reverse the order"},
    {"/", "list only the rows that contain a text"},
    {"p Space", "pause; the other keys still work"},
    {"q", "quit"},
    {"", ""},
    {"SHARE", "of what the path above the table selects"},
    {"bar", "that share by page size, scaled to the largest"},
    {"HUGE", "the row's share on pages above the base size"},
    {"PAGES", "distinct pages sampled: a lower bound"},
    {"lost", "records dropped since the start; try -m or -F"},
    {"own CPU", "what pagesnoop takes, of one CPU"},
};

static void draw_hints(int y, int x, int end)
{
    for (size_t i = 0; i < ARRAY_SIZE(hints); i++) {
        if (x + (int)(strlen(hints[i].term) + 1 + strlen(hints[i].meaning)) > end)
            return;
        x = terminal_print(y, x, LOOK_KEY, "%s", hints[i].term);
        x = terminal_print(y, x, LOOK_PLAIN, " %s", hints[i].meaning) + 2;
    }
}

void draw_footer(const struct screen *screen, int y)
{
    const struct browser *browser = &screen->browser;
    struct buffer *search = &browser_level(browser)->search;
    int x = 0;
    if (screen->typing || search->size) {
        x = terminal_print(y, x, LOOK_KEY, "filter: ");
        x = terminal_print(y, x, LOOK_BOLD, "%s", buffer_text(search));
        terminal_fill(y, x, screen->typing, LOOK_CURSOR);
        x += 3;
    }
    AUTO_FREE char *position = xasprintf(" %zu/%zu", browser->cursor + 1, browser->listed.count);
    int end = COLS;
    if (browser->listed.count && x + (int)strlen(position) <= COLS) {
        end -= (int)strlen(position);
        terminal_print(y, end, LOOK_DIM, "%s", position);
    }
    if (screen->typing)
        terminal_put(y, x, end - x, LOOK_DIM, "Enter keeps it, Esc clears it");
    else
        draw_hints(y, x, end);
}

void draw_help(void)
{
    terminal_print(0, 0, LOOK_KEY, "pagesnoop top");
    for (int i = 0; i < (int)ARRAY_SIZE(help) && i + 3 < LINES; i++) {
        terminal_print(i + 2, 2, LOOK_BOLD, "%s", help[i].term);
        terminal_print(i + 2, 12, LOOK_PLAIN, "%s", help[i].meaning);
    }
    terminal_print(LINES - 1, 0, LOOK_DIM, "Any key goes back. More in pagesnoop-top(1).");
}
