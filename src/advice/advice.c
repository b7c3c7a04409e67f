#include "pagesnoop/advice/advice.h"

#include "advice/block_price.h"
#include "advice/ranking.h"
#include "pagesnoop/base/clock.h"

#include <math.h>

// TLB misses on base pages are not worth a change below these shares: of the time, of all ops, of
// the loads or the stores, and of the slow loads. A miss costs about thirty times the mean op.
#define LEAST_OF_TIME 0.03
#define LEAST_OF_OPS 0.001
#define LEAST_OF_ACCESSES 0.003
#define LEAST_OF_SLOW_LOADS 0.03
// Where only misses are sampled, there is no share: so many a CPU second cost about 2%.
#define LEAST_MISS_RATE 1e6
// A latency floor from here up, in cycles, leaves out the loads that hit the first-level cache.
#define SLOW_LOAD 10
// "Nothing to gain" must hold up to this many times those shares, whatever is not known.
#define MOST_DOUBT (5.0 / 3)
// Hardware misses samples whatever they touch, so a part of them may go unplaced.
#define MOST_UNPLACED_ACCESSES 0.25
// A block earns its size if its merit is at least this part of the mean. Who names a budget has
// already agreed to the size.
#define LEAST_MERIT 0.25
#define LEAST_MERIT_IN_BUDGET 0.02

const char *const verdict_names[VERDICT_COUNT] = {
    "promote",   "nothing-to-gain", "over-budget",  "too-few-samples",
    "unlocated", "unsized",         "first-touches"};

static void extend_point(struct curve_point *point, uint64_t bytes, double small_weight,
                         struct optional extra)
{
    point->extra = point->bytes ? optional_sum(point->extra, extra) : extra;
    point->bytes += bytes;
    point->small_weight += small_weight;
}

static struct advised_range range_of_block(const struct sampled_mapping *sampled, uint64_t start,
                                           const struct block_heat *block)
{
    uint64_t size = sampled->subject.snapshots->pmd_size;
    if (!block)
        return (struct advised_range){
            .sampled = sampled, .start = start, .end = start + size, .bytes = size};
    return (struct advised_range){.sampled = sampled,
                                  .start = block->start,
                                  .end = block->end,
                                  .bytes = block->bytes,
                                  .weight = block->all.weight - block->luck,
                                  .small_weight = block->small.weight - block->luck};
}

static struct advised_range range_of(const struct candidate *candidate)
{
    return range_of_block(candidate->sampled, candidate->start, candidate->block);
}

// One point each time that the size has doubled, and the last.
static void draw_curve(struct advice *advice, const candidate_list *candidates)
{
    struct curve_point point = {0};
    uint64_t next = advice->snapshots->pmd_size;
    for (size_t i = 0; i < candidates->count; i++) {
        const struct candidate *candidate = &candidates->items[i];
        struct advised_range block = range_of(candidate);
        extend_point(&point, block.bytes, block.small_weight,
                     block_price(candidate->sampled, candidate->start));
        if (point.bytes < next && i + 1 < candidates->count)
            continue;
        VECTOR_PUSH(&advice->curve, point);
        next *= 2;
    }
}

static bool can_collapse(const struct advice *advice, const struct candidate *candidate)
{
    const struct subject *subject = &candidate->sampled->subject;
    return subject_can_collapse(subject, candidate->sampled->reasons) &&
           !(advice->options.to_undo && subject_split_obstacle(subject));
}

static double total_merit(const candidate_list *candidates)
{
    double total = 0;
    VECTOR_FOR_EACH(candidate, candidates)
        total += candidate->merit;
    return total;
}

// Keeps the candidates that earn their size and fit the budget. Returns what is left of that.
static uint64_t choose(struct advice *advice, candidate_list *candidates)
{
    uint64_t budget = advice->options.budget;
    double least = total_merit(candidates) / (double)candidates->count *
                   (budget ? LEAST_MERIT_IN_BUDGET : LEAST_MERIT);
    uint64_t left = budget ? budget : UINT64_MAX;
    size_t kept = 0;
    VECTOR_FOR_EACH(candidate, candidates) {
        uint64_t cost = !advice->options.to_collapse || can_collapse(advice, candidate)
                            ? range_of(candidate).bytes
                            : 0;
        if (candidate->merit < least || cost > left)
            continue;
        left -= cost;
        advice->pooled_bytes += candidate->stands_out ? 0 : cost;
        map_slot(&advice->merits, (uintptr_t)candidate->sampled, candidate->start)->number =
            saturate_u64(candidate->merit);
        candidates->items[kept++] = *candidate;
    }
    candidates->count = kept;
    return left;
}

DEFINE_ORDER(by_place, struct candidate, COMPARE(a->sampled->subject.pid, b->sampled->subject.pid) ?: COMPARE(a->sampled->start, b->sampled->start) ?: COMPARE((uintptr_t)a->sampled, (uintptr_t)b->sampled) ?: COMPARE(a->start, b->start))

static void take_in(struct advised_range *range, uint64_t end)
{
    const struct sampled_mapping *sampled = range->sampled;
    for (size_t i = sampled_mapping_first_block_from(sampled, range->end);
         i < sampled->blocks.count && sampled->blocks.items[i].address < end; i++) {
        const struct block_heat *block = &sampled->blocks.items[i];
        double luck = range->is_bridged ? 0 : block->luck;
        range->weight += block->all.weight - luck;
        range->small_weight += block->small.weight - luck;
    }
    range->bytes += end - range->end;
    for (; range->end < end && range->extra.known;
         range->end += sampled->subject.snapshots->pmd_size)
        range->extra = optional_sum(range->extra, block_price(sampled, range->end));
    range->end = end;
}

struct advised_range advised_range_part(const struct advised_range *range, uint64_t start,
                                        uint64_t end)
{
    if (start == range->start && end == range->end)
        return *range;
    struct advised_range part = *range;
    part.start = part.end = start;
    part.bytes = 0;
    part.weight = part.small_weight = 0;
    part.extra = optional_of(0);
    take_in(&part, end);
    return part;
}

// A shared object has one fix for all of it, so it is one range if the budget allows.
static bool spans_gaps(const struct advice *advice, const struct candidate *first,
                       const struct candidate *after, uint64_t *spare)
{
    enum {
        MOST_BRIDGED_BLOCKS = 1 << 20
    };
    uint64_t size = advice->snapshots->pmd_size;
    uint64_t gaps = after[-1].start - first->start - (uint64_t)(after - first - 1) * size;
    if (!first->sampled->mapping->shared || first->sampled->fragments ||
        gaps / size > MOST_BRIDGED_BLOCKS)
        return false;
    if (advice->options.to_collapse)
        return !can_collapse(advice, first);
    if (gaps > *spare)
        return false;
    *spare -= gaps;
    return true;
}

static void add_ranges(struct advice *advice, const struct candidate *first,
                       const struct candidate *after, bool as_one)
{
    uint64_t size = advice->snapshots->pmd_size;
    struct advised_range *range = NULL;
    for (const struct candidate *next = first; next < after; next++) {
        struct advised_range block = range_of(next);
        if (!range || (!as_one && next[-1].start + size != next->start)) {
            VECTOR_PUSH(&advice->ranges,
                        (struct advised_range){.sampled = next->sampled,
                                               .start = block.start,
                                               .end = block.start,
                                               .reasons = next->sampled->reasons,
                                               .collapsible = can_collapse(advice, next),
                                               .extra = optional_of(0)});
            range = &advice->ranges.items[advice->ranges.count - 1];
        }
        range->merit = fmax(range->merit, next->merit);
        range->end = block.end;
        range->bytes += block.bytes;
        range->weight += block.weight;
        range->small_weight += block.small_weight;
        range->extra = optional_sum(range->extra, block_price(next->sampled, next->start));
    }
    if (!range || !as_one || range->bytes == range->end - range->start)
        return;
    advice->bridged_bytes += range->end - range->start - range->bytes;
    struct advised_range whole = {.sampled = range->sampled,
                                  .start = range->start,
                                  .end = range->start,
                                  .reasons = range->reasons,
                                  .collapsible = range->collapsible,
                                  .is_bridged = true,
                                  .merit = range->merit,
                                  .extra = optional_of(0)};
    take_in(&whole, range->end);
    *range = whole;
}

static void form_ranges(struct advice *advice, candidate_list *chosen, uint64_t spare)
{
    VECTOR_SORT(chosen, by_place);
    for (size_t first = 0, after = 0; first < chosen->count; first = after) {
        while (after < chosen->count &&
               chosen->items[after].sampled == chosen->items[first].sampled)
            after++;
        bool as_one = spans_gaps(advice, chosen->items + first, chosen->items + after, &spare);
        add_ranges(advice, chosen->items + first, chosen->items + after, as_one);
    }
}

static enum verdict unplaced_verdict(const struct event_heat *heat)
{
    return evidence_unplaced(&heat->evidence) > heat->evidence.unsized ? VERDICT_UNLOCATED
                                                                       : VERDICT_UNSIZED;
}

// The share of the event's weight from which its TLB misses are worth a change.
static double least_share(const struct advice *advice)
{
    const struct catalog *catalog = advice->catalog;
    const struct event *event = catalog_event(catalog, advice->heat->event);
    if (!advice->heat->by_tlb)
        return LEAST_OF_TIME;
    if (event->tlb_misses_only) {
        uint64_t time =
            catalog->totals.cpu_time.known ? catalog->totals.cpu_time.value : catalog->duration;
        return LEAST_MISS_RATE * (double)time / SECOND / heat_total(advice->heat);
    }
    if (event->min_latency >= SLOW_LOAD)
        return LEAST_OF_SLOW_LOADS;
    return event->op == OP_UNKNOWN ? LEAST_OF_OPS : LEAST_OF_ACCESSES;
}

// The misses that were found are too few. Whether that settles it depends on what was not found.
static enum verdict judge_few_misses(const struct event_heat *heat, double misses, double undecided,
                                     double least)
{
    double unplaced = heat_unplaced(heat), total = heat_total(heat);
    if (heat->by_tlb && unplaced > MOST_UNPLACED_ACCESSES * total)
        return unplaced_verdict(heat);
    double unknown = undecided + (heat->by_tlb ? 0 : unplaced);
    struct evidence all = {.samples = heat->all.samples, .known = heat->all.weight};
    double most = evidence_bounds(&all, misses, fmax(total - misses - unknown, 0), unknown).high;
    if (most <= MOST_DOUBT * least)
        return VERDICT_NOTHING_TO_GAIN;
    return 2 * (unknown - undecided) > most * total - misses ? unplaced_verdict(heat)
                                                             : VERDICT_TOO_FEW;
}

static enum verdict rank(struct advice *advice)
{
    const struct event_heat *heat = advice->heat;
    candidate_list candidates = {0};
    double least = least_share(advice);
    double undecided = rank_blocks(&advice->sampled_mappings, least / 2, &candidates);
    double misses = total_merit(&candidates);
    bool worthwhile = misses > 0 && misses >= least * heat->all.weight;
    if (worthwhile) {
        draw_curve(advice, &candidates);
        uint64_t spare = choose(advice, &candidates);
        form_ranges(advice, &candidates, spare);
    }
    VECTOR_FREE(&candidates);
    if (worthwhile)
        return advice->ranges.count ? VERDICT_PROMOTE : VERDICT_OVER_BUDGET;
    return judge_few_misses(heat, misses, undecided, least);
}

// Every mapping in which at least a block's worth of base pages was faulted in.
static void list_touched(struct advice *advice)
{
    const struct snapshot_index *snapshots = advice->snapshots;
    const struct event *event = catalog_event(advice->catalog, advice->heat->event);
    VECTOR_FOR_EACH(item, &advice->sampled_mappings.list) {
        const struct sampled_mapping *sampled = *item;
        uint64_t start = align_up(sampled->start, snapshots->pmd_size);
        uint64_t end = align_down(sampled->end, snapshots->pmd_size);
        const struct mapping_snapshot *seen = sampled->subject.mapping;
        double faults = event->period == 1 ? sampled->small.samples : sampled->small.weight;
        if (start >= end || sampled->fragments || !sampled->reasons ||
            (seen && seen->huge == end - start) ||
            faults * (double)snapshots->base_page_size < (double)snapshots->pmd_size)
            continue;
        struct advised_range range = {
            .sampled = sampled,
            .start = start,
            .end = end,
            .bytes = end - start,
            .reasons = sampled->reasons,
            .collapsible = subject_can_collapse(&sampled->subject, sampled->reasons),
            .extra = snapshot_index_holes(snapshots, sampled->mapping->process, start, end, false),
        };
        VECTOR_PUSH(&advice->ranges, range);
    }
}

static enum verdict judge(struct advice *advice)
{
    const struct event_heat *heat = advice->heat;
    if (!heat)
        return VERDICT_TOO_FEW;
    if (catalog_event(advice->catalog, heat->event)->meaning == MEANING_FAULT) {
        list_touched(advice);
        return VERDICT_FIRST_TOUCHES;
    }
    double unplaced = heat_unplaced(heat);
    bool is_mostly_unplaced =
        unplaced > heat->evidence.known && unplaced > LEAST_OF_TIME * heat_total(heat);
    if (heat->all.samples < LEAST_SAMPLES_TO_ADVISE && heat->evidence.unsampled < heat->all.weight)
        return VERDICT_TOO_FEW;
    if (is_mostly_unplaced)
        return unplaced_verdict(heat);
    enum verdict verdict = rank(advice);
    if (verdict_is_ranked(verdict) && !advice->snapshots->is_of_code)
        find_cold_mappings(&advice->sampled_mappings, heat, advice->catalog, advice->snapshots,
                           &advice->cold);
    return verdict;
}

// Giving up huge pages must be worth a restart, and not the opposite of what the ranges ask for.
static void choose_cold_fixes(struct advice *advice)
{
    AUTO(map_deinit) struct map promoted = {0};
    uint64_t bytes = 0;
    VECTOR_FOR_EACH(range, &advice->ranges)
        map_slot(&promoted, range->sampled->subject.pid, 0);
    VECTOR_FOR_EACH(cold, &advice->cold)
        bytes += cold->bytes;
    VECTOR_FOR_EACH(cold, &advice->cold)
        cold->has_fix =
            bytes >= advice->resident / 10 && !map_find(&promoted, cold->subject.pid, 0);
}

static void set_trial_budgets(struct advice *advice)
{
    struct map budgets = {0}; // by pid
    VECTOR_FOR_EACH(range, &advice->ranges)
        if (range->collapsible)
            map_slot(&budgets, range->sampled->subject.pid, 0)->number += range->bytes;
    VECTOR_FOR_EACH(range, &advice->ranges)
        range->trial_budget = map_slot(&budgets, range->sampled->subject.pid, 0)->number;
    map_deinit(&budgets);
}

static void add_up_memory(struct advice *advice)
{
    advice->resident = resident_sum_total(&advice->snapshots->resident).least;
    MAP_FOR_EACH(entry, &advice->snapshots->processes)
        advice->page_tables +=
            ((const struct process_snapshots *)entry->value.pointer)->snapshot->page_tables;
}

static struct cell unexamined_percent(const struct advice *advice)
{
    if (!advice->heat)
        return CELL_EMPTY;
    double all = 0;
    double unexamined = 0;
    VECTOR_FOR_EACH(block, &advice->heat->blocks) {
        const struct mapping *mapping = catalog_mapping(advice->catalog, block->mapping);
        all += block->all.weight;
        if (!mapping || !snapshot_index_process(advice->snapshots, mapping->process))
            unexamined += block->all.weight;
    }
    return cell_percent(unexamined, all);
}

DEFINE_ORDER(most_sampled_first, struct advised_range, COMPARE(b->weight, a->weight) ?: COMPARE(a->sampled->subject.pid, b->sampled->subject.pid) ?: COMPARE(a->start, b->start))

static void mark_exited(struct advice *advice)
{
    AUTO(map_deinit) struct map answers = {0}; // by process: 1, or 2 if it runs
    VECTOR_FOR_EACH(sampled, &advice->sampled_mappings.list) {
        uint64_t *answer = &map_slot(&answers, (*sampled)->mapping->process, 0)->number;
        if (!*answer)
            *answer = 1 + advice->options.still_runs(advice->catalog, (*sampled)->mapping->process);
        (*sampled)->subject.has_exited = *answer == 1;
    }
}

void advice_init(struct advice *advice, struct heat *heat, const struct catalog *catalog,
                 const struct snapshot_index *snapshots, const struct advice_options *options)
{
    *advice = (struct advice){.catalog = catalog, .snapshots = snapshots, .options = *options};
    advice->heat = snapshots->pmd_size ? heat_finish(heat, catalog) : NULL;
    if (advice->heat)
        sampled_mappings_init(&advice->sampled_mappings, advice->heat, catalog, snapshots);
    if (options->still_runs)
        mark_exited(advice);
    add_up_memory(advice);
    advice->waste = waste_find(snapshots, catalog, options->still_runs);
    advice->unexamined = unexamined_percent(advice);
    advice->verdict = judge(advice);
    set_trial_budgets(advice);
    choose_cold_fixes(advice);
    VECTOR_SORT(&advice->ranges, most_sampled_first);
    VECTOR_FOR_EACH(range, &advice->ranges)
        if (range->collapsible || !options->to_collapse)
            extend_point(&advice->chosen, range->bytes, range->small_weight, range->extra);
}

void advice_deinit(struct advice *advice)
{
    sampled_mappings_deinit(&advice->sampled_mappings);
    VECTOR_FREE(&advice->ranges);
    map_deinit(&advice->merits);
    VECTOR_FREE(&advice->curve);
    VECTOR_FREE(&advice->cold);
}

struct cell advice_time_share(const struct advice *advice, double weight)
{
    const struct event_heat *heat = advice->heat;
    if (!heat || catalog_event(advice->catalog, heat->event)->meaning != MEANING_CPU_TIME)
        return CELL_EMPTY;
    // Samples cover user time alone. Scaling by the split, not dividing by the total, keeps lost
    // and throttled samples from lowering a ceiling.
    const struct totals *totals = &advice->catalog->totals;
    double user = (double)totals->user_time.value;
    double system = (double)totals->system_time.value;
    double sampled = totals->user_time.known && user > 0 ? user / (user + system) : 1;
    return cell_percent(weight * sampled, heat->all.weight);
}

struct cell advice_unplaced_share(const struct advice *advice)
{
    const struct event_heat *heat = advice->heat;
    return advice_time_share(advice, heat_unplaced(heat) * heat->all.weight / heat_total(heat));
}
