// Threads that spin take all the time that they get on any page size, and so hide a gain.
#pragma once

#include "pagesnoop/trial/counters.h"
#include "pagesnoop/trial/round_profile.h"

// Marks in the profile the threads that take time, never sleep and never touch the blocks, and
// lists them. Returns whether the list has changed.
bool spinners_update(struct round_profile *profile, pid_vector *spinners);
void spinners_subtract(const pid_vector *spinners, struct counts *counts);
