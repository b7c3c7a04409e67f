#include "pagesnoop/model/layout.h"

#include <inttypes.h>
#include <string.h>

enum {
    LONGEST_TYPE_NAME = 60,
    NUMBERS = 4,
    MOST_BITS = 255,
};

void layout_deinit(layout *members)
{
    VECTOR_FOR_EACH(member, members) {
        free(member->name);
        free(member->type);
    }
    VECTOR_FREE(members);
}

void layout_encode(const layout *members, struct buffer *text)
{
    VECTOR_FOR_EACH(member, members) {
        size_t type_length = min_u64(strcspn(member->type, "\t\n"), LONGEST_TYPE_NAME);
        buffer_printf(text, "%" PRIu64 "\t%" PRIu64 "\t%u\t%u\t%.*s%s\t%.*s\n", member->offset,
                      member->size, member->first_bit, member->bits, (int)type_length, member->type,
                      member->type[type_length] ? "..." : "", (int)strcspn(member->name, "\t\n"),
                      member->name);
    }
}

static bool read_numbers(char **row, uint64_t numbers[NUMBERS])
{
    for (size_t i = 0; i < NUMBERS; i++) {
        char *digits = strsep(row, "\t"), *end;
        numbers[i] = strtoull(digits, &end, 10);
        if (!*row || end == digits || *end)
            return false;
    }
    return true;
}

layout layout_decode(const char *text, uint64_t size)
{
    layout members = {0};
    AUTO_FREE char *copy = xstrdup(text);
    uint64_t numbers[NUMBERS], last = 0;
    for (char *rest = copy; rest; last = numbers[0]) {
        char *row = strsep(&rest, "\n");
        if (!read_numbers(&row, numbers) || numbers[0] < last || numbers[0] > size ||
            numbers[1] > size - numbers[0] || numbers[2] > 7 || numbers[3] > MOST_BITS)
            break;
        const char *type = strsep(&row, "\t");
        if (!row)
            break;
        VECTOR_PUSH(&members, (struct laid_out_member){xstrdup(row), xstrdup(type), numbers[0],
                                                       numbers[1], numbers[2], numbers[3]});
    }
    return members;
}
