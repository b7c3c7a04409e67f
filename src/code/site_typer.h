// Gives the sites of one binary their lines and types, and publishes each type once.
#pragma once

#include "pagesnoop/model/publisher.h"
#include "pagesnoop/symbols/debug_info.h"

struct site_typer;

// The arguments must outlive it. `info` may be NULL.
struct site_typer *site_typer_create(struct publisher *publisher, struct binary *binary,
                                     struct debug_info *info);
void site_typer_destroy(struct site_typer *typer);

// Fills in the site's type, or why it has none. Its `field` lasts until the next call.
void site_typer_fill(struct site_typer *typer, struct site *site);

// Fills in the site's line, and the name of a folded function. The result holds their texts.
struct source_line site_find_line(struct site *site, struct binary *binary,
                                  struct debug_info *info);
