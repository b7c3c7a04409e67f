#include "pagesnoop/query/limits.h"

#include "pagesnoop/base/units.h"

struct error *limit_check(uint64_t count, uint64_t limit, const char *what, const char *way_round)
{
    if (count <= limit)
        return NULL;
    return error_hint(
        error_new("the recording is past the limit of %s %s", format_count(limit).text, what), "%s",
        way_round);
}
