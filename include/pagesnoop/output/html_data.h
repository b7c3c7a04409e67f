// The JSON that the page's scripts draw from. Its shape is private to src/output/html/.
#pragma once

#include "pagesnoop/base/buffer.h"
#include "pagesnoop/output/html.h"

// The heat map must be finished.
void html_append_data(struct buffer *text, const struct html_report *report, size_t row_limit);
