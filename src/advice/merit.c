#include "advice/merit.h"

#include "pagesnoop/advice/smoothing.h"

enum {
    LEAST_TO_JUDGE = 20, // samples in a block, to call it covered
    BAND_GROWTH = 8,     // a band of ranks is this many times narrower than its first rank
    NO_FOLD = FOLDS
};

// What the blocks at one rank took of the samples that the rankings had not seen.
struct rank_score {
    double weight;
    unsigned folds; // whose ranking was long enough to have this rank
};

// A block's misses without those of the fold. Subtracting the fold would leave a rounding error,
// which decides ties in favour of the blocks that have samples there.
static struct amount misses_without(const struct block_heat *block, int fold)
{
    if (!block)
        return (struct amount){0};
    double all = 0, rest = 0;
    for (int i = 0; i < FOLDS; i++) {
        all += block->folds[i];
        rest += i == fold ? 0 : block->folds[i];
    }
    if (rest == all)
        return block->missing;
    return (struct amount){block->missing.samples * rest / all, block->missing.weight / all * rest};
}

static double missing_weight(const struct candidate *candidate)
{
    return candidate->block ? candidate->block->missing.weight : 0;
}

// Its samples are many, and nearly all on a page or two.
static bool is_covered(const struct block_heat *block, const struct block_estimate *estimate)
{
    return block && !estimate->stands_out && block->all.samples >= LEAST_TO_JUDGE &&
           block->missing.weight < block->small.weight / 10;
}

// Appends one sampled mapping's candidates, as they would be without the samples of the fold.
static void add_with_merits(const struct candidate *first, const struct candidate *after, int fold,
                            candidate_list *ranking)
{
    VECTOR(struct block_estimate) estimates = {0};
    size_t start = ranking->count;
    for (const struct candidate *candidate = first; candidate < after; candidate++) {
        struct amount seen = misses_without(candidate->block, fold);
        if (seen.weight <= 0 && missing_weight(candidate) > 0 && !candidate->is_in_use)
            continue;
        VECTOR_PUSH(ranking, *candidate);
        VECTOR_PUSH(&estimates,
                    (struct block_estimate){.samples = seen.samples, .weight = seen.weight});
    }
    smooth_blocks(estimates.items, estimates.count);

    ranking->count = start;
    for (size_t i = 0; i < estimates.count; i++) {
        struct candidate candidate = ranking->items[start + i];
        candidate.merit = estimates.items[i].expected;
        candidate.stands_out = estimates.items[i].stands_out;
        if (candidate.merit > 0 && !is_covered(candidate.block, &estimates.items[i]))
            ranking->items[ranking->count++] = candidate;
    }
    VECTOR_FREE(&estimates);
}

DEFINE_ORDER(best_first, struct candidate, COMPARE(b->merit, a->merit) ?: COMPARE(a->sampled->subject.pid, b->sampled->subject.pid) ?: COMPARE(a->start, b->start))

static candidate_list rank_without(const candidate_list *candidates, int fold)
{
    candidate_list ranking = {0};
    const struct candidate *items = candidates->items;
    for (size_t first = 0, after = 0; first < candidates->count; first = after) {
        while (after < candidates->count && items[after].sampled == items[first].sampled)
            after++;
        add_with_merits(items + first, items + after, fold, &ranking);
    }
    VECTOR_SORT(&ranking, best_first);
    return ranking;
}

static void score_ranks(const candidate_list *candidates, struct rank_score *scores)
{
    for (int fold = 0; fold < FOLDS; fold++) {
        candidate_list ranking = rank_without(candidates, fold);
        for (size_t rank = 0; rank < ranking.count; rank++) {
            const struct candidate *candidate = &ranking.items[rank];
            scores[rank].weight +=
                missing_weight(candidate) - misses_without(candidate->block, fold).weight;
            scores[rank].folds++;
        }
        VECTOR_FREE(&ranking);
    }
}

// Scales each band of ranks to what such ranks earn on unseen samples. Where all folds agree on a
// band's blocks, that changes nothing.
static void set_luck(candidate_list *ranking, const struct rank_score *scores)
{
    double per_block = 0; // the last band's, for ranks that most folds do not reach
    for (size_t first = 0, after = 0; first < ranking->count; first = after) {
        double observed = 0, earned = 0, trials = 0;
        for (; after < ranking->count && (after <= first + first / BAND_GROWTH || observed <= 0);
             after++) {
            observed += missing_weight(&ranking->items[after]);
            earned += scores[after].weight;
            trials += (double)scores[after].folds / FOLDS;
        }
        double blocks = (double)(after - first);
        if (2 * trials >= blocks)
            per_block = earned / trials;
        for (size_t rank = first; rank < after && observed > 0; rank++) {
            struct block_heat *block = ranking->items[rank].block;
            if (block)
                block->luck = block->missing.weight * (1 - per_block * blocks / observed);
        }
    }
}

void order_by_merit(candidate_list *candidates)
{
    AUTO_FREE struct rank_score *scores = xcalloc(candidates->count, sizeof(*scores));
    score_ranks(candidates, scores);
    candidate_list ranking = rank_without(candidates, NO_FOLD);
    set_luck(&ranking, scores);
    VECTOR_FREE(candidates);
    *candidates = ranking;
}
