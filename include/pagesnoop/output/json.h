// Writes JSON into a buffer. Set `out` and `line_depth`; the rest start as zeros.
#pragma once

#include "pagesnoop/base/buffer.h"
#include "pagesnoop/query/table.h"

struct json {
    struct buffer *out;
    unsigned line_depth; // members down to this depth get lines of their own
    bool compact;        // no spaces either
    unsigned depth;
    bool has_members; // the innermost open object or array
};

// `key` is NULL within an array, and is not escaped. A bracket is one of {, [, ] and }.
void json_open(struct json *json, const char *key, char bracket);
void json_close(struct json *json, char bracket);
void json_cell(struct json *json, const char *key, enum cell_type type, struct cell cell);
// Starts a member, and returns the buffer for the caller to append its value to.
struct buffer *json_member(struct json *json, const char *key);
