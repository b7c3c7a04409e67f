// Adds up the selected samples by site, to tell afterwards what their types come to.
#pragma once

#include "pagesnoop/model/untyped.h"
#include "pagesnoop/query/collector.h"
#include "pagesnoop/tally/size_shares.h"

struct type_tally {
    struct tally base;
    const struct catalog *catalog;
    struct map all;    // (site, event and page shift) to a weight
    struct map counts; // an event to its samples

    // Once it has finished. Unlike events are never added, so these are of the commonest.
    uint64_t event, samples;
    struct map weights; // by site; 0 stands for samples that have none
    double total;
};

// Joins the collector's stream, and must not move afterwards.
void type_tally_init(struct type_tally *tally, struct collector *collector);
// All zeros needs none, but may have it.
void type_tally_deinit(struct type_tally *tally);
void type_tally_finish(struct type_tally *tally);

// The percentage for each cause; UNTYPED_NONE has that with a type.
void type_tally_causes(const struct type_tally *tally, double percents[UNTYPED_COUNT]);
// Adds those to the table's summary.
void type_tally_summarize(const struct type_tally *tally, struct table *table);

// Its pointers lead into the catalog.
struct ranked_type {
    const struct data_type *type;
    const char *name;
    double weight;
};

typedef VECTOR(struct ranked_type) type_ranking;

void type_ranking_deinit(type_ranking *ranking);

// These put the heaviest first. Namesakes make one entry, with the heaviest one's description.
type_ranking type_tally_rank_types(const struct type_tally *tally);
type_ranking type_tally_rank_fields(const struct type_tally *tally, const char *type_name);
// Their weights alone. Free the vector.
size_share_list type_tally_sizes(const struct type_tally *tally, const char *type_name);
