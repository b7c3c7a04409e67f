#include "pagesnoop/output/json.h"

#include "output/formats.h"
#include "pagesnoop/output/escape.h"

static void break_line(const struct json *json)
{
    append_text(json->out, "\n");
    for (unsigned i = 0; i < json->depth; i++)
        append_text(json->out, "  ");
}

struct buffer *json_member(struct json *json, const char *key)
{
    struct buffer *out = json->out;
    append_text(out, json->has_members ? "," : "");
    if (json->depth && json->depth <= json->line_depth)
        break_line(json);
    else if (json->has_members && !json->compact)
        append_text(out, " ");
    json->has_members = true;
    if (key) {
        append_text(out, "\"");
        append_text(out, key);
        append_text(out, json->compact ? "\":" : "\": ");
    }
    return out;
}

void json_open(struct json *json, const char *key, char bracket)
{
    buffer_append(json_member(json, key), &bracket, 1);
    json->depth++;
    json->has_members = false;
}

void json_close(struct json *json, char bracket)
{
    if (json->depth-- <= json->line_depth && json->has_members)
        break_line(json);
    buffer_append(json->out, &bracket, 1);
    json->has_members = json->depth;
}

void json_cell(struct json *json, const char *key, enum cell_type type, struct cell cell)
{
    struct buffer *out = json_member(json, key);
    if (!cell.known) {
        append_text(out, "null");
    } else if (cell_type_is_text(type)) {
        AUTO_BUFFER struct buffer text = {0};
        cell_append_plain(&text, type, &cell);
        json_append_string(out, buffer_text(&text));
    } else {
        const char *quote = type == CELL_ADDRESS ? "\"" : "";
        append_text(out, quote);
        cell_append_plain(out, type, &cell);
        append_text(out, quote);
    }
}
