// Finds the address of a load that overwrote it. A sample of such a load waits while a breakpoint
// on its thread sees where the same instruction goes next. docs/timer.md gives the rules.
#pragma once

#include "pipeline/placer.h"
#include "pipeline/probe.h"

struct probes;

// Every sample that the probes take goes on to the placer.
struct probes *probes_create(struct probe_pool *pool, struct placer *placer);
// Nothing may be waiting.
void probes_destroy(struct probes *probes);

// For every decoded sample. Returns whether it waits; otherwise the caller places it.
bool probes_take(struct probes *probes, const struct stream_event *event,
                 const struct decode_request *request, struct tracked_process *process,
                 const struct sample *sample);
// Gives the waiting samples what has been seen, and sets breakpoints for the rest. With UINT64_MAX
// for the stream's time, none is left waiting.
void probes_end_round(struct probes *probes, uint64_t time);
// The same last chance for the samples of a thread that exits or is renamed.
void probes_end_thread(struct probes *probes, uint32_t tid);
// The record time of the oldest waiting sample, or UINT64_MAX.
uint64_t probes_oldest(const struct probes *probes);
