#include "pipeline/staleness.h"

// How far from its sample a look may be. Collapses, splits, mremap and MADV_DONTNEED leave no
// record, so even with records there is a limit, for when we were stopped or the output blocked.
#define WATCHED_REACH (2 * SECOND)
#define UNWATCHED_REACH (250 * MILLISECOND)
#define RESTLESS_REACH (25 * MILLISECOND)

bool look_applies(const struct look *look, const struct sample_history *history)
{
    uint64_t time = history->time;
    // Whether it grew or was replaced, the answer stands if the mapping has never given another.
    bool is_usual = look->page_class && history->classes_seen == look->page_class;
    if (history->replaced > time || (history->perhaps_replaced > time && !is_usual) ||
        history->looked_by > time + WATCHED_REACH)
        return false;
    if (look->time <= time) // the page is gone, and this is the last that was seen of it
        return !look->is_restless && look->time + UNWATCHED_REACH >= time;
    if (look->changed_at > time)
        return false;
    if (look->is_restless) // two looks that agree leave no time to change and change back
        return look->earlier_time + RESTLESS_REACH >= time && look->time <= time + RESTLESS_REACH;
    return history->is_watched || look->earlier_time ||
           history->looked_by <= time + UNWATCHED_REACH;
}
