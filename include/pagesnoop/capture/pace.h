// A capture that lasts samples in bursts only, at a pace that its caller sets.
#pragma once

enum pace {
    PACE_BY_COST, // as for any other capture
    PACE_EAGER,   // enough for a ranking in under a second
    PACE_RESTING  // enough to notice a change
};

struct capture;

// Call it first before capture_begin. It changes nothing where sampling has no bursts.
void capture_set_pace(struct capture *capture, enum pace pace);
