#include "pagesnoop/host/fields.h"

#include <stdlib.h>
#include <string.h>

struct optional field_on_line(const char *line, const char *name)
{
    size_t length = strlen(name);
    if (strncmp(line, name, length) != 0)
        return (struct optional){0};
    const char *digits = line + length + strspn(line + length, ": \t");
    if (digits == line + length || *digits < '0' || *digits > '9')
        return (struct optional){0};
    char *unit = NULL;
    uint64_t number = strtoull(digits, &unit, 10);
    if (strncmp(unit, " kB", 3) != 0)
        return optional_of(number);
    return number <= UINT64_MAX / KIB ? optional_of(number * KIB) : (struct optional){0};
}

static const char *find_line(const char *text, const char *name)
{
    while (text && *text && !field_on_line(text, name).known) {
        text = strchrnul(text, '\n');
        text += *text == '\n';
    }
    return text ? text : "";
}

struct optional field_in_text(const char *text, const char *name)
{
    return field_on_line(find_line(text, name), name);
}

struct optional field_last_in_text(const char *text, const char *name)
{
    const char *line = find_line(text, name), *tab = memrchr(line, '\t', strcspn(line, "\n"));
    return tab ? optional_of(strtoull(tab, NULL, 10)) : (struct optional){0};
}
