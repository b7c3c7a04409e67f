// Recovers the data address behind a timer sample from its registers and the code around its IP.
// docs/timer.md gives the rules.
#pragma once

#include "pagesnoop/source/recovery/isa.h"
#include "pagesnoop/source/recovery/landing.h"
#include "pagesnoop/source/source.h"

// Caches of bounded size.
struct recovery;

struct recovery *recovery_create(const struct isa *isa, enum landing landing);
void recovery_destroy(struct recovery *recovery);
size_t recovery_cached_bytes(const struct recovery *recovery);

// Sets the sample's address and accuracy or else its cause, and for an access its op and ip.
// `time` is when the sample was taken, by clock_now. Of the request, the view and what concerns
// probes count.
void recovery_run(struct recovery *recovery, const struct registers *registers, uint64_t time,
                  struct decode_request *request, struct sample *sample);
