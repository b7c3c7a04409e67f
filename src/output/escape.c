#include "pagesnoop/output/escape.h"

#include "pagesnoop/base/alloc.h"

#include <string.h>
#include <wchar.h>

// The length of the UTF-8 sequence at `text`, or 0 if it is not the shortest form of a character.
static size_t decode(const char *text, uint32_t *character)
{
    static const uint32_t lowest[] = {0, 0, 0x80, 0x800, 0x10000};
    const uint8_t *bytes = (const uint8_t *)text;
    *character = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4)
        return 0;
    size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    *character &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *character = *character << 6 | (bytes[i] & 0x3f);
    }
    bool surrogate = *character >= 0xd800 && *character <= 0xdfff;
    return *character < lowest[length] || *character > 0x10ffff || surrogate ? 0 : length;
}

static bool is_control(uint32_t character)
{
    if (character < 0xa0)
        return character < ' ' || character >= 0x7f;
    // Line and paragraph separators, and the marks that change the direction of text.
    return character == 0x61c || character == 0x200e || character == 0x200f ||
           (character >= 0x2028 && character <= 0x202e) ||
           (character >= 0x2066 && character <= 0x2069);
}

void escape_append(struct buffer *out, const char *text, unsigned flags)
{
    const char *plain = text;
    for (const char *next = text; *next;) {
        if (next != text && *next >= ' ' && *next <= '~' && *next != '\\') {
            next++;
            continue;
        }
        uint32_t character = 0;
        size_t length = decode(next, &character);
        bool special =
            (flags & ESCAPE_NAME) && (*next == '\\' || (next == text && strchr("=+-@", *next)));
        if (length && !special && !is_control(character) &&
            (length == 1 || !(flags & ESCAPE_ASCII))) {
            next += length;
            continue;
        }
        buffer_append(out, plain, (size_t)(next - plain));
        buffer_printf(out, "\\x%02x", (uint8_t)*next);
        plain = ++next;
    }
    buffer_append(out, plain, strlen(plain));
}

char *escape(const char *text, unsigned flags)
{
    struct buffer out = {0};
    escape_append(&out, text, flags);
    return buffer_text(&out);
}

void json_append_string(struct buffer *out, const char *text)
{
    buffer_append(out, "\"", 1);
    const char *plain = text;
    for (; *text; text++) {
        bool is_quoted = *text == '"' || *text == '\\';
        if (!is_quoted && (uint8_t)*text >= ' ' && *text != '<' && *text != '>')
            continue;
        buffer_append(out, plain, (size_t)(text - plain));
        buffer_printf(out, is_quoted ? "\\%c" : "\\u%04x", (uint8_t)*text);
        plain = text + 1;
    }
    buffer_append(out, plain, (size_t)(text - plain));
    buffer_append(out, "\"", 1);
}

// Steps over one character and returns its width.
static size_t step(const char **text)
{
    uint32_t character = 0;
    size_t length = decode(*text, &character);
    *text += length ? length : 1;
    int width = length > 1 ? wcwidth((wchar_t)character) : 1;
    return width < 0 ? 1 : (size_t)width;
}

size_t text_width(const char *text)
{
    size_t width = 0;
    while ((int8_t)text[width] > 0) // ASCII, as nearly all text is
        width++;
    for (text += width; *text;)
        width += step(&text);
    return width;
}

size_t text_prefix_length(const char *text, size_t width)
{
    const char *end = text;
    for (size_t used = 0; *end;) {
        const char *next = end;
        used += step(&next);
        if (used > width)
            break;
        end = next;
    }
    return (size_t)(end - text);
}

size_t text_append_fitted(struct buffer *out, const char *text, size_t width, bool utf8)
{
    size_t left = text_width(text);
    if (left <= width) {
        buffer_append(out, text, strlen(text));
        return left;
    }
    const char *gap = utf8 ? "…" : "..";
    size_t taken = text_width(gap);
    if (width < taken)
        return 0;
    // Paths differ most at their end, and functions at their start.
    size_t head_width = (width - taken) * (*text == '/' ? 1 : 2) / 3;
    const char *head_end = text + text_prefix_length(text, head_width);
    buffer_append(out, text, (size_t)(head_end - text));
    buffer_append(out, gap, strlen(gap));
    while (text < head_end) {
        size_t character_width = step(&text);
        taken += character_width;
        left -= character_width;
    }
    while (taken + left > width)
        left -= step(&text);
    buffer_append(out, text, strlen(text));
    return taken + left;
}

size_t text_line_length(const char *text, size_t width)
{
    size_t length = text_prefix_length(text, width);
    if (!text[length])
        return length;
    // A number stays with the word that follows it, if the line can end anywhere else.
    size_t after_number = 0;
    for (size_t space = length; space; space--) {
        if (text[space] != ' ')
            continue;
        if (text[space - 1] < '0' || text[space - 1] > '9')
            return space;
        after_number = max_u64(after_number, space);
    }
    if (after_number)
        return after_number;
    const char *next = text;
    step(&next);
    return length ? length : (size_t)(next - text);
}
