#include "output/short_names.h"

#include "output/formats.h"
#include "pagesnoop/output/escape.h"

#include <ctype.h>

enum {
    DEEPEST_KEPT = 3,
    NARROWEST_WITH_EXCERPT = 24
};

struct long_name {
    const struct cell *cell;
    char *whole, *shortened;
};

static const char *ellipsis(bool utf8)
{
    return utf8 ? "…" : "..";
}

// Whether the angle bracket is no part of operator<, operator>>, -> and their like.
static bool is_bracket(const char *name, const char *at)
{
    const char *start = at;
    while (start > name && start > at - 2 && strchr("<>=-", start[-1]))
        start--;
    return !(*at == '>' && at > name && at[-1] == '-') &&
           (start - name < 8 || strncmp(start - 8, "operator", 8) != 0);
}

// Leaves out the template arguments that are nested more than `kept` deep. A bracket at the start,
// as in Rust's <T as Trait>::method, holds the subject and does not count.
static void append_folded(struct buffer *out, const char *name, unsigned kept, bool utf8)
{
    unsigned depth = 0, allowed = kept;
    for (const char *at = name; *at; at++) {
        if (*at == '>' && depth && is_bracket(name, at))
            depth--;
        if (*at == ';')
            depth = 0; // in a stack, after a name that may have been cut short
        if (depth <= allowed)
            buffer_append(out, at, 1);
        if (!depth)
            allowed = kept + (*at == '<' && (at == name || at[-1] == ';'));
        if (*at == '<' && is_bracket(name, at) && depth++ == allowed)
            append_text(out, ellipsis(utf8));
    }
}

// The last part of a scoped name says the most.
static char *cut_middle(const char *text, size_t width, bool utf8)
{
    const char *gap = ellipsis(utf8), *last = NULL;
    for (const char *at = text; (at = strstr(at, "::")); at += 2)
        last = at;
    if (!last || text_width(last) + text_width(gap) > width) {
        struct buffer fitted = {0};
        text_append_fitted(&fitted, text, width, utf8);
        return buffer_text(&fitted);
    }
    size_t head = text_prefix_length(text, width - text_width(last) - text_width(gap));
    head = min_u64(head, (size_t)(last - text));
    // One ellipsis does for two.
    for (size_t back = 1; back <= min_u64(head, strlen(gap)); back++)
        if (starts_with(text + head - back, gap))
            return xasprintf("%.*s%s%s", (int)(head - back), text, gap, last);
    return xasprintf("%.*s%s%s", (int)head, text, gap, last);
}

static char *shorten(const char *name, size_t width, bool utf8)
{
    AUTO_BUFFER struct buffer folded = {0};
    for (unsigned kept = DEEPEST_KEPT + 1; kept--;) {
        folded.size = 0;
        append_folded(&folded, name, kept, utf8);
        if (text_width(buffer_text(&folded)) <= width)
            break;
    }
    char *text = buffer_text(&folded);
    if (text_width(text) <= width)
        return xstrdup(text);
    size_t room = width - min_u64(width, text_width(ellipsis(utf8)));
    // A stack keeps its innermost calls.
    for (const char *call = strchr(text, ';'); call; call = strchr(call + 1, ';'))
        if (strlen(call) <= 4 * room && text_width(call) <= room)
            return xasprintf("%s%s", ellipsis(utf8), call);
    return cut_middle(strrchr(text, ';') ?: text, width, utf8);
}

static size_t common_length(const char *a, const char *b)
{
    size_t length = 0;
    while (a[length] && a[length] == b[length])
        length++;
    return a[length] == b[length] ? 0 : length;
}

// The shortened name, and in brackets behind it the words in which it differs from its namesakes.
static char *with_excerpt(const char *name, size_t difference, size_t width, bool utf8)
{
    const char *start = name + difference;
    size_t room = width / 3;
    for (size_t back = 0;
         start > name && back < room / 2 && (isalnum((unsigned char)start[-1]) || start[-1] == '_');
         back++)
        start--;
    while (start > name && (*start & 0xc0) == 0x80)
        start--;
    size_t to_word_end = (size_t)(name + difference - start) + strcspn(name + difference, "<>,;/ ");
    size_t length = min_u64(text_prefix_length(start, room), to_word_end ?: room);
    AUTO_FREE char *excerpt = xstrndup(start, length);
    AUTO_FREE char *rest = shorten(name, width - text_width(excerpt) - strlen(" []"), utf8);
    return xasprintf("%s [%s]", rest, excerpt);
}

DEFINE_ORDER(by_text, struct long_name,
             strcmp(a->shortened, b->shortened) ?: strcmp(a->whole, b->whole))

// In sorted order, a name has most in common with its neighbours. 0 if no other name reads alike.
static size_t find_difference(const struct long_name *names, size_t count, size_t first,
                              size_t after)
{
    size_t difference = 0;
    if (first && !strcmp(names[first - 1].shortened, names[first].shortened))
        difference = common_length(names[first - 1].whole, names[first].whole);
    if (after < count && !strcmp(names[after].shortened, names[first].shortened))
        difference = max_u64(difference, common_length(names[after].whole, names[first].whole));
    return difference;
}

void short_names_init(struct short_names *names, const struct table *table, size_t column,
                      size_t width, bool utf8)
{
    *names = (struct short_names){0};
    VECTOR(struct long_name) all = {0};
    AUTO_BUFFER struct buffer text = {0};
    for (size_t row = 0; row < table->row_count; row++) {
        const struct cell *cell = &table_row(table, row)[column];
        text.size = 0;
        cell_append_text(&text, &table->columns.items[column], cell, utf8);
        const char *whole = buffer_text(&text);
        if (text.size > width && text_width(whole) > width)
            VECTOR_PUSH(&all,
                        (struct long_name){cell, xstrdup(whole), shorten(whole, width, utf8)});
    }
    VECTOR_SORT(&all, by_text);
    for (size_t first = 0, after = 0; first < all.count; first = after) {
        while (after < all.count && !by_text(&all.items[first], &all.items[after]))
            after++;
        size_t difference = width < NARROWEST_WITH_EXCERPT
                                ? 0
                                : find_difference(all.items, all.count, first, after);
        for (const struct long_name *name = &all.items[first]; name < all.items + after; name++)
            map_slot(&names->by_cell, (uintptr_t)name->cell, 0)->pointer =
                difference ? with_excerpt(name->whole, difference, width, utf8)
                           : xstrdup(name->shortened);
    }
    VECTOR_FOR_EACH(name, &all) {
        free(name->whole);
        free(name->shortened);
    }
    VECTOR_FREE(&all);
}

void short_names_deinit(struct short_names *names)
{
    map_free_all(&names->by_cell);
}

const char *short_name_of(const struct short_names *names, const struct cell *cell)
{
    return map_pointer(&names->by_cell, (uintptr_t)cell, 0);
}
