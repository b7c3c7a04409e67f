// When the profile alone cannot tell a speed-up.
#pragma once

#include "pagesnoop/trial/round_profile.h"

// Takes the sums of the rounds on each page size, and round_profile_skew. Returns a sentence on why
// their samples give no figure, or NULL. Free it.
char *profile_flaw(const struct round_samples *base, const struct round_samples *huge, double skew);
// Whether the rounds so far lie so far beyond those limits that more would not help.
bool profile_is_hopeless(const struct round_samples *base);
