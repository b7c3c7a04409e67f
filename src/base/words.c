#include "pagesnoop/base/words.h"

#include "pagesnoop/base/buffer.h"

#include <string.h>

enum {
    LONGEST_COMPARED = 40
};

static int fold(char letter)
{
    if (letter >= 'A' && letter <= 'Z')
        return letter - 'A' + 'a';
    return letter == '_' ? '-' : letter;
}

bool words_match(const char *typed, const char *known)
{
    for (; fold(*typed) == fold(*known); typed++, known++)
        if (!*typed)
            return true;
    return false;
}

// Insertions, deletions, replacements and swaps of neighbours.
static size_t edit_distance(const char *a, const char *b)
{
    size_t a_length = strnlen(a, LONGEST_COMPARED);
    size_t b_length = strnlen(b, LONGEST_COMPARED);
    size_t cost[LONGEST_COMPARED + 1][LONGEST_COMPARED + 1] = {0};
    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            if (!i || !j) {
                cost[i][j] = i + j;
                continue;
            }
            size_t best = cost[i - 1][j - 1] + (fold(a[i - 1]) != fold(b[j - 1]));
            best = min_u64(best, min_u64(cost[i - 1][j], cost[i][j - 1]) + 1);
            if (i > 1 && j > 1 && fold(a[i - 1]) == fold(b[j - 2]) &&
                fold(a[i - 2]) == fold(b[j - 1]))
                best = min_u64(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[a_length][b_length];
}

static const char *nearest(const char *typed, const char *const *names, size_t count)
{
    size_t length = strlen(typed);
    size_t shortest = length < 5 ? 2 : 3;
    const char *best = NULL;
    for (size_t i = 0; i < count; i++) {
        if (!names[i])
            continue;
        bool prefix = length >= 3 && !strncasecmp(typed, names[i], length);
        size_t distance = prefix ? 1 : edit_distance(typed, names[i]);
        if (distance < shortest) {
            shortest = distance;
            best = names[i];
        }
    }
    return best;
}

struct error *words_find(const char *noun, const char *typed, const char *const *names,
                         size_t count, size_t *index)
{
    AUTO_BUFFER struct buffer all = {0};
    for (size_t i = 0; i < count; i++) {
        if (!names[i])
            continue;
        if (words_match(typed, names[i])) {
            *index = i;
            return NULL;
        }
        buffer_printf(&all, "%s%s", all.size ? ", " : "", names[i]);
    }
    const char *guess = nearest(typed, names, count);
    struct error *error =
        guess ? error_usage("unknown %s '%s'; did you mean '%s'?", noun, typed, guess)
              : error_usage("unknown %s '%s'", noun, typed);
    return error_hint(error, "choose from: %s", buffer_text(&all));
}
