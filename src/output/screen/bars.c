#include "output/screen/parts.h"

#include <math.h>

static enum look page_look(const struct header *header, uint64_t page_size)
{
    if (!page_size)
        return LOOK_PAGE_UNKNOWN;
    if (page_size <= header->base_page_size)
        return LOOK_PAGE_BASE;
    if (page_size < header->pmd_size)
        return LOOK_PAGE_BETWEEN;
    return page_size == header->pmd_size ? LOOK_PAGE_PMD : LOOK_PAGE_GIANT;
}

int draw_size_mark(int y, int x, const struct header *header, uint64_t page_size)
{
    static const struct {
        const char *colored, *plain, *ascii;
    } marks[LOOK_COUNT] = {
        [LOOK_PAGE_BASE] = {"■", "░", "-"},    [LOOK_PAGE_BETWEEN] = {"■", "▒", "+"},
        [LOOK_PAGE_PMD] = {"■", "▓", "#"},     [LOOK_PAGE_GIANT] = {"■", "█", "@"},
        [LOOK_PAGE_UNKNOWN] = {"·", "·", "?"},
    };
    enum look look = page_look(header, page_size);
    const char *mark = terminal_has_color() ? marks[look].colored : marks[look].plain;
    return terminal_put(y, x, 1, look, terminal_has_utf8() ? mark : marks[look].ascii);
}

void draw_size_bar(int y, int x, int width, const struct header *header,
                   const struct size_share *sizes, size_t count, double whole)
{
    double weight = 0;
    int drawn = 0;
    for (size_t i = 0; i < count && whole > 0; i++) {
        weight += sizes[i].weight;
        for (long end = lround(width * fmin(weight / whole, 1)); drawn < end; drawn++)
            draw_size_mark(y, x + drawn, header, sizes[i].page_size);
    }
}
