#pragma once

// Where a core takes an interrupt that comes while an access is stalled.
enum landing {
    LANDING_AFTER, // the access finishes first, so the sampled IP is the next instruction's
    LANDING_AT,    // the access is given up, and runs again afterwards
};
