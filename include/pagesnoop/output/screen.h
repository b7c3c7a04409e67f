// The screen of `top`: its state, its keys and its drawing. The terminal must be open.
#pragma once

#include "pagesnoop/output/browser.h"

struct screen {
    struct browser browser;
    bool paused, helping, typing;
    struct interval *held; // the latest, while paused
    size_t first_row;      // scrolling
    struct cell own_cpu;   // percent of one CPU; the owner keeps it up to date
};

void screen_init(struct screen *screen, const struct view_spec *spec);
void screen_deinit(struct screen *screen);
// Takes ownership.
void screen_show(struct screen *screen, struct interval *interval);
// Acts on the keys that are waiting. Returns false once the user quits.
bool screen_read_keys(struct screen *screen);
void screen_draw(struct screen *screen);
