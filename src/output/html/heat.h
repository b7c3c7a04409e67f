#pragma once

// The heat map as the page's scripts read it.

#include "pagesnoop/output/html_report.h"
#include "pagesnoop/output/json.h"

// One member of the open object, for one event with this many samples. The heat map is finished.
void html_put_heat(struct json *out, const struct html_report *report, uint64_t event,
                   uint64_t samples);
