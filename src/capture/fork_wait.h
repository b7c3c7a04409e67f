// A fork copies its parent's events early, and shows the child in /proc last. So one that is under
// way while the events are opened gives a child that neither has them nor can be found yet.
#pragma once

#include "pagesnoop/host/tasks.h"

// Returns when the forks and thread creations that these threads have begun are over. It does not
// wait past the deadline for a thread that gets no CPU.
void wait_for_forks(const pid_vector *tids, uint64_t deadline);
