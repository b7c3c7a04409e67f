// How much of a target's accesses the samples account for. Every verdict rests on this: it must
// hold wherever the rest might lie, with room for sampling noise.
#pragma once

#include "pagesnoop/model/catalog.h"
#include "pagesnoop/model/sample.h"
#include "pagesnoop/query/table.h"

// Weights of one event's accesses to user memory, in its unit. All zeros is none.
struct evidence {
    double samples; // their number
    double known;   // memory and page size
    double unsized; // only the address
    double unplaced[CAUSE_COUNT];
    double unsampled;   // time that took no sample, or whose samples were lost
    double burst_noise; // see duty_noise
};

// A share lies between these fractions.
struct bounds {
    double low, high;
};

void evidence_add(struct evidence *sum, const struct evidence *more);
// The user time that no timer sample stands for, if that is more than the accounts' own error.
// `sampled_time` is what all of the stream's do stand for.
struct optional evidence_unsampled_time(const struct catalog *catalog, uint64_t sampled_time);
// What went unsampled, for each unit of weight that was sampled in the whole stream.
double evidence_unsampled_ratio(const struct catalog *catalog, uint64_t samples,
                                uint64_t sampled_time);

// The weight that may be in any mapping.
double evidence_unplaced(const struct evidence *evidence);
// The percentage whose memory and page size are known.
struct cell evidence_coverage(const struct evidence *evidence);
// For a share of `part` in `part + rest + unknown`, where the unknown may belong to either.
struct bounds evidence_bounds(const struct evidence *evidence, double part, double rest,
                              double unknown);

// What is missing and what to run about it, as sentences; NULL if nothing is. Free it.
char *evidence_explain(const struct evidence *evidence, const struct catalog *catalog);
// The same for the largest part alone.
char *evidence_explain_most(const struct evidence *evidence, const struct catalog *catalog);
// Why an access has no address: "the load overwrote its address".
const char *cause_explanation(enum cause cause);
