#include "pagesnoop/advice/smoothing.h"

#include "pagesnoop/base/alloc.h"
#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/base/vector.h"

#include <math.h>

enum {
    MOST_ROUNDS = 16,
    MOST_DEPTH = 24,
    LEAST_TO_STAND_OUT = 4 // samples
};

// The log-likelihood of so many samples spread evenly over so many blocks, but for a constant.
static double evenness(double samples, double blocks)
{
    return samples > 0 ? samples * log(samples / blocks) : 0;
}

// Chance gets past this log-likelihood ratio in well under 1 of 100 searches of `count` places.
static double threshold(size_t count)
{
    return log((double)count) + 5;
}

struct suspect {
    struct block_estimate *block;
    double ratio;
};

DEFINE_ORDER(likeliest_first, struct suspect, COMPARE(b->ratio, a->ratio))

// Many hot blocks bear each other out, as in Benjamini and Hochberg's test: few of them are false.
static bool mark_outstanding(struct block_estimate *blocks, size_t count)
{
    double samples = 0;
    size_t rest = 0;
    for (size_t i = 0; i < count; i++) {
        samples += blocks[i].stands_out ? 0 : blocks[i].samples;
        rest += !blocks[i].stands_out;
    }
    VECTOR(struct suspect) suspects = {0};
    for (size_t i = 0; i < count && rest > 1; i++) {
        struct block_estimate *block = &blocks[i];
        if (!block->stands_out && block->samples >= LEAST_TO_STAND_OUT &&
            block->samples > samples / (double)rest)
            VECTOR_PUSH(&suspects, (struct suspect){block, evenness(block->samples, 1) +
                                                               evenness(samples - block->samples,
                                                                        (double)rest - 1) -
                                                               evenness(samples, (double)rest)});
    }
    VECTOR_SORT(&suspects, likeliest_first);
    size_t found = suspects.count;
    for (; found; found--) {
        double allowance = log((double)(count - rest + found));
        if (suspects.items[found - 1].ratio > threshold(count) - allowance - fmin(allowance, 4))
            break;
    }
    for (size_t i = 0; i < found; i++)
        suspects.items[i].block->stands_out = true;
    VECTOR_FREE(&suspects);
    return found;
}

// Where the stretch is best cut in two, or 0 if it is even.
static size_t find_cut(struct block_estimate *const *stretch, size_t count)
{
    double samples = 0;
    for (size_t i = 0; i < count; i++)
        samples += stretch[i]->samples;
    double best = evenness(samples, (double)count) + threshold(count);
    double before = 0;
    size_t cut = 0;
    for (size_t i = 1; i < count; i++) {
        before += stretch[i - 1]->samples;
        double fit = evenness(before, (double)i) + evenness(samples - before, (double)(count - i));
        if (fit > best) {
            best = fit;
            cut = i;
        }
    }
    return cut;
}

static void pool(struct block_estimate *const *stretch, size_t count, unsigned depth)
{
    size_t cut = depth < MOST_DEPTH ? find_cut(stretch, count) : 0;
    if (cut) {
        pool(stretch, cut, depth + 1);
        pool(stretch + cut, count - cut, depth + 1);
        return;
    }
    double weight = 0;
    for (size_t i = 0; i < count; i++)
        weight += stretch[i]->weight;
    for (size_t i = 0; i < count; i++)
        stretch[i]->expected = weight / (double)count;
}

void smooth_blocks(struct block_estimate *blocks, size_t count)
{
    // Taking out the hottest lowers the mean, against which more may stand out.
    for (unsigned round = 0; round < MOST_ROUNDS && mark_outstanding(blocks, count); round++)
        continue;
    AUTO_FREE struct block_estimate **rest = xcalloc(count, sizeof(*rest));
    size_t rest_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (blocks[i].stands_out)
            blocks[i].expected = blocks[i].weight;
        else
            rest[rest_count++] = &blocks[i];
    }
    if (rest_count)
        pool(rest, rest_count, 0);
}
