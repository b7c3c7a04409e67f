// What kind of machine this is.
#pragma once

#include "pagesnoop/base/cpu_list.h"

uint64_t machine_base_page_size(void);
uint64_t machine_pmd_size(void);
uint64_t machine_cacheline_size(void);
bool machine_has_several_nodes(void);
MUST_CHECK struct error *machine_online_cpus(struct cpu_list *cpus);
// The online ones, and those that could come online without a change of hardware.
MUST_CHECK struct error *machine_present_cpus(struct cpu_list *cpus);
