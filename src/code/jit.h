// One process's generated code. Its sites are published at once, and again with their functions
// when its perf map or jitdump lists them.
#pragma once

#include "pagesnoop/model/address_space.h"
#include "pagesnoop/model/publisher.h"
#include "pagesnoop/source/source.h"

#include <sys/types.h>

struct code_jit;

// With `tid` 0 no perf map is sought.
struct code_jit *code_jit_create(struct publisher *publisher, pid_t pid, pid_t tid);
// Retires its ids.
void code_jit_destroy(struct code_jit *jit);

// Looks among the process's mappings for its jitdump and its runtime, now and then.
void code_jit_survey(struct code_jit *jit, pid_t tid, const struct address_space *space);
// `view` is as for code_site.
uint64_t code_jit_site(struct code_jit *jit, uint64_t address, struct target_view *view);
// Reads what the map has gained: all of it with `last`, and otherwise a part that is quick to read.
void code_jit_name_sites(struct code_jit *jit, bool last);
