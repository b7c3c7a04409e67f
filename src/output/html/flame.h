#pragma once

// The flame graph as the page's scripts read it.

#include "pagesnoop/output/json.h"
#include "pagesnoop/tally/call_tree.h"

// One member of the open object: at most `limit` of the event's calls, the heaviest.
void html_put_flame(struct json *out, const struct call_tree *tree, uint64_t event, size_t limit);
