// Names come from the profiled program. These make them harmless, and measure them for a terminal.
#pragma once

#include "pagesnoop/base/buffer.h"

enum escape_flag {
    // Also a backslash and a leading =, +, - or @: the form of names in CSV and JSON.
    ESCAPE_NAME = 1 << 0,
    ESCAPE_ASCII = 1 << 1, // also every byte above 127
};

// Appends the text with \xNN for each byte of invalid UTF-8 and of control characters, those that
// reorder or break lines included.
void escape_append(struct buffer *out, const char *text, unsigned flags);
// The same as a new string. Free it.
char *escape(const char *text, unsigned flags);
// Appends valid UTF-8 as a JSON string, quotes included. It is safe inside a <script> too.
void json_append_string(struct buffer *out, const char *text);

// Terminal columns that escaped text takes.
size_t text_width(const char *text);
// Appends escaped text, without its middle if it is wider than `width`. Returns the width taken.
size_t text_append_fitted(struct buffer *out, const char *text, size_t width, bool utf8);
// The bytes of escaped text that fit in `width`.
size_t text_prefix_length(const char *text, size_t width);
// The same, ending before a space if one is in reach, and never 0 unless the text is empty.
size_t text_line_length(const char *text, size_t width);
