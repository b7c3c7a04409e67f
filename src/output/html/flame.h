#pragma once

// The flame graph as the page's scripts read it.

#include "pagesnoop/output/json.h"
#include "pagesnoop/tally/stack_profile.h"

// One member of the open object: at most `limit` of the event's calls, the heaviest.
void html_put_flame(struct json *out, const struct stack_profile *stacks, uint64_t event,
                    size_t limit);
