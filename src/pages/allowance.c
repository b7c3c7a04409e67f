#include "pagesnoop/pages/allowance.h"

#include "pagesnoop/base/clock.h"
#include "pagesnoop/host/fields.h"
#include "pagesnoop/host/machine.h"
#include "pagesnoop/host/memory_limits.h"
#include "pagesnoop/host/proc.h"

#define STALL_WINDOW (200 * MILLISECOND)
#define AMPLE_ROOM GIB
#define MOST_NEW_STALLS 0.1 // of the time

void allowance_init(struct allowance *allowance, struct optional max_extra, uint64_t resident,
                    const pid_vector *family)
{
    *allowance = (struct allowance){.max_extra = max_extra.known ? max_extra.value : resident / 10,
                                    .is_default = !max_extra.known,
                                    .room = INT64_MAX,
                                    .window_start = clock_now()};
    mounts_read(0, &allowance->mounts);
    VECTOR_FOR_EACH(pid, family) {
        AUTO_FREE char *status = proc_read(*pid, "status");
        uint64_t peak = field_in_text(status, "VmHWM").value;
        allowance->swing += peak - min_u64(peak, field_in_text(status, "VmRSS").value);
    }
}

void allowance_deinit(struct allowance *allowance)
{
    VECTOR_FOR_EACH(cgroup, &allowance->cgroups)
        free(cgroup->membership);
    VECTOR_FREE(&allowance->cgroups);
    mounts_deinit(&allowance->mounts);
}

void allowance_cover(struct allowance *allowance, pid_t pid)
{
    AUTO_FREE char *membership = proc_read(pid, "cgroup") ?: xstrdup("");
    VECTOR_FOR_EACH(cgroup, &allowance->cgroups)
        if (!strcmp(cgroup->membership, membership))
            return;
    struct headroom headroom = headroom_find(&allowance->mounts, membership, allowance->swing);
    if (headroom.is_partial && allowance->is_default)
        allowance->max_extra = 0;
    int64_t room = headroom.at_peak + (int64_t)allowance->carried;
    allowance->room = min_u64(allowance->room, room > 0 ? (uint64_t)room : 0);
    struct memory_stalls stalls = memory_stalls_find(&allowance->mounts, membership);
    VECTOR_PUSH(&allowance->cgroups,
                (struct watched_cgroup){TAKE(membership), stalls.recent_share, stalls.time});
}

static uint64_t usable_room(const struct allowance *allowance)
{
    return allowance->is_default ? allowance->room / 2 : allowance->room;
}

uint64_t allowance_total(const struct allowance *allowance)
{
    return min_u64(allowance->max_extra, usable_room(allowance));
}

int64_t allowance_room_now(const struct allowance *allowance)
{
    int64_t least = INT64_MAX;
    VECTOR_FOR_EACH(cgroup, &allowance->cgroups) {
        int64_t room = headroom_find(&allowance->mounts, cgroup->membership, 0).now;
        least = room < least ? room : least;
    }
    return least;
}

// Far from any limit, the machine's stalls are a neighbour's, as when it compacts memory.
static bool are_own_stalls(const struct allowance *allowance, const struct memory_stalls *stalls)
{
    return !stalls->are_anyones || allowance_room_now(allowance) <= (int64_t)AMPLE_ROOM;
}

void allowance_renew(struct allowance *allowance, struct optional max_extra, uint64_t resident,
                     const pid_vector *family)
{
    uint64_t spent = allowance->spent;
    allowance_deinit(allowance);
    allowance_init(allowance, max_extra, resident - min_u64(resident, spent), family);
    allowance->spent = allowance->carried = spent;
    VECTOR_FOR_EACH(pid, family)
        allowance_cover(allowance, *pid);
    VECTOR_FOR_EACH(cgroup, &allowance->cgroups) {
        struct memory_stalls stalls = memory_stalls_find(&allowance->mounts, cgroup->membership);
        allowance->is_pressed |=
            stalls.recent_share > MOST_NEW_STALLS && are_own_stalls(allowance, &stalls);
    }
}

static bool stalls_rose(struct allowance *allowance)
{
    uint64_t now = clock_now(), window = now - allowance->window_start;
    if (window < STALL_WINDOW)
        return false;
    bool rose = false;
    VECTOR_FOR_EACH(cgroup, &allowance->cgroups) {
        struct memory_stalls stalls = memory_stalls_find(&allowance->mounts, cgroup->membership);
        double stalled =
            (double)stalls.time - (double)cgroup->stall_time - (double)allowance->own_time;
        rose |= stalled > (cgroup->usual_stalls + MOST_NEW_STALLS) * (double)window &&
                are_own_stalls(allowance, &stalls);
        cgroup->stall_time = stalls.time;
    }
    allowance->window_start = now;
    allowance->own_time = 0;
    return rose;
}

// The target may have half of the room that we left it before we make way.
static bool is_pressed_at(struct allowance *allowance, int64_t room)
{
    int64_t left = (int64_t)(allowance->room - min_u64(allowance->room, allowance->spent));
    allowance->room_seen = room;
    allowance->is_pressed |= stalls_rose(allowance) || (allowance->spent && room < left / 2);
    return allowance->is_pressed;
}

bool allowance_is_pressed(struct allowance *allowance)
{
    return is_pressed_at(allowance, allowance->spent ? allowance_room_now(allowance) : 0);
}

enum outcome allowance_spend(struct allowance *allowance, uint64_t extra)
{
    uint64_t total = allowance->spent + extra;
    if (extra && total > allowance_total(allowance))
        return allowance->max_extra <= usable_room(allowance) ? OUTCOME_MAX_EXTRA
                                                              : OUTCOME_MEMORY_LIMIT;
    int64_t room = allowance_room_now(allowance);
    if (is_pressed_at(allowance, room))
        return OUTCOME_PRESSURE;
    // The huge page is charged before the base pages are freed.
    if (room < (int64_t)machine_pmd_size())
        return OUTCOME_MEMORY_LIMIT;
    allowance->spent = total;
    return NO_OBSTACLE;
}
