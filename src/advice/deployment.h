// A change in the form in which the process is deployed: a systemd unit, a container or a pod. Its
// cgroup tells which.
#pragma once

#include "pagesnoop/advice/fix.h"

// Adds steps for those of the setting's variables that the process lacks. False if it lacks none.
bool deploy_environment(struct fix *fix, const struct subject *subject,
                        const struct runtime_setting *setting);
// Adds the steps that let it take so many hugetlb pages from the machine's pool.
void deploy_hugetlb_limit(struct fix *fix, const struct subject *subject, uint64_t pages);
// Adds a step that sets MemoryTHP= in its unit. False if it has no unit that takes that.
bool deploy_unit_switch(struct fix *fix, const struct subject *subject, const char *value);
// The command that starts a watcher with the subject's system service, or NULL. Free it.
char *deploy_watcher(const struct subject *subject);
