// A look at the memory of every process that we may read, and at the hugetlb pools.
#pragma once

#include "pagesnoop/advice/machine_usage.h"
#include "pagesnoop/host/tasks.h"

// Fills in a usage that is all zeros.
void survey_machine(struct machine_usage *usage);
// The same for these processes alone, and for the pools that the usage lists.
void survey_services(struct machine_usage *usage, const pid_vector *pids);
