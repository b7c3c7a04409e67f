#include "pagesnoop/advice/advice.h"

#include "pagesnoop/advice/ranking.h"

// Below this share of all samples, small-page accesses that miss the TLB are not worth a change.
#define LEAST_GAIN 0.03
// Where samples count accesses, a miss costs about thirty times the mean, so fewer are worth it.
#define LEAST_MISS_RATE 0.001
// With more of the samples in memory that could not be ranked, "nothing to gain" would be a guess.
#define MOST_UNDECIDED 0.1
// Likewise for accesses without an address or a page size, of which every real program has some.
#define MOST_UNPLACED 0.25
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

// One point each time that the size has doubled, and the last.
static void draw_curve(struct advice *advice, const candidate_list *candidates)
{
    struct curve_point point = {0};
    uint64_t next = advice->snapshots->pmd_size;
    for (size_t i = 0; i < candidates->count; i++) {
        const struct candidate *candidate = &candidates->items[i];
        extend_point(&point, advice->snapshots->pmd_size, candidate->small_weight,
                     candidate->holes);
        if (point.bytes < next && i + 1 < candidates->count)
            continue;
        VECTOR_PUSH(&advice->curve, point);
        next *= 2;
    }
}

static bool can_collapse(const struct candidate *candidate)
{
    return subject_can_collapse(&candidate->sampled->subject, candidate->sampled->reasons);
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
    uint64_t size = advice->snapshots->pmd_size;
    uint64_t budget = advice->options.budget;
    double least = total_merit(candidates) / (double)candidates->count *
                   (budget ? LEAST_MERIT_IN_BUDGET : LEAST_MERIT);
    uint64_t left = budget ? budget : UINT64_MAX;
    size_t kept = 0;
    VECTOR_FOR_EACH(candidate, candidates) {
        uint64_t cost = !advice->options.to_collapse || can_collapse(candidate) ? size : 0;
        if (candidate->merit < least || cost > left)
            continue;
        left -= cost;
        advice->pooled_bytes += candidate->stands_out ? 0 : cost;
        candidates->items[kept++] = *candidate;
    }
    candidates->count = kept;
    return left;
}

DEFINE_ORDER(by_place, struct candidate, COMPARE(a->sampled->subject.pid, b->sampled->subject.pid) ?: COMPARE(a->sampled->start, b->sampled->start) ?: COMPARE((uintptr_t)a->sampled, (uintptr_t)b->sampled) ?: COMPARE(a->start, b->start))

// Takes in the blocks up to `end`.
static void bridge(struct advised_range *range, uint64_t end)
{
    const struct sampled_mapping *sampled = range->sampled;
    for (size_t i = sampled_mapping_first_block_from(sampled, range->end);
         i < sampled->blocks.count && sampled->blocks.items[i].address < end; i++) {
        amount_add(&range->all, sampled->blocks.items[i].all);
        range->small_weight += sampled->blocks.items[i].small.weight;
    }
    for (; range->end < end && range->extra.known;
         range->end += sampled->subject.snapshots->pmd_size)
        range->extra = optional_sum(range->extra, sampled_mapping_block_holes(sampled, range->end));
    range->end = end;
}

struct advised_range advised_range_part(const struct advised_range *range, uint64_t start,
                                        uint64_t end)
{
    if (start == range->start && end == range->end)
        return *range;
    struct advised_range part = *range;
    part.start = part.end = start;
    part.all = (struct amount){0};
    part.small_weight = 0;
    part.extra = optional_of(0);
    bridge(&part, end);
    return part;
}

// A shared object has one fix for all of it, so it is one range if the budget allows.
static bool ranges_gaps(const struct advice *advice, const struct candidate *first,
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
        return !can_collapse(first);
    if (gaps > *spare)
        return false;
    *spare -= gaps;
    return true;
}

static void add_ranges(struct advice *advice, const struct candidate *first,
                       const struct candidate *after, bool as_one)
{
    struct advised_range *range = NULL;
    for (const struct candidate *next = first; next < after; next++) {
        if (range && (as_one || range->end == next->start)) {
            advice->bridged_bytes += next->start - range->end;
            bridge(range, next->start);
        } else {
            VECTOR_PUSH(&advice->ranges, (struct advised_range){.sampled = next->sampled,
                                                                .start = next->start,
                                                                .reasons = next->sampled->reasons,
                                                                .collapsible = can_collapse(next),
                                                                .extra = optional_of(0)});
            range = &advice->ranges.items[advice->ranges.count - 1];
        }
        range->end = next->start + advice->snapshots->pmd_size;
        amount_add(&range->all, next->all);
        range->small_weight += next->small_weight;
        range->merit = next->merit > range->merit ? next->merit : range->merit;
        range->extra = optional_sum(range->extra, next->holes);
    }
}

static void form_ranges(struct advice *advice, candidate_list *chosen, uint64_t spare)
{
    VECTOR_SORT(chosen, by_place);
    for (size_t first = 0, after = 0; first < chosen->count; first = after) {
        while (after < chosen->count &&
               chosen->items[after].sampled == chosen->items[first].sampled)
            after++;
        bool as_one = ranges_gaps(advice, chosen->items + first, chosen->items + after, &spare);
        add_ranges(advice, chosen->items + first, chosen->items + after, as_one);
    }
}

static enum verdict unplaced_verdict(const struct event_heat *heat)
{
    return heat->unrecovered.samples > heat->unsized.samples ? VERDICT_UNLOCATED : VERDICT_UNSIZED;
}

static enum verdict rank(struct advice *advice)
{
    const struct event_heat *heat = advice->heat;
    candidate_list candidates = {0};
    double least = heat->by_tlb ? LEAST_MISS_RATE : LEAST_GAIN;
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
    if (heat_unplaced(heat).weight > MOST_UNPLACED * heat->all.weight)
        return unplaced_verdict(heat);
    return undecided > MOST_UNDECIDED * heat->all.weight ? VERDICT_TOO_FEW
                                                         : VERDICT_NOTHING_TO_GAIN;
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
    if (heat->all.samples < LEAST_SAMPLES_TO_ADVISE)
        return VERDICT_TOO_FEW;
    double unplaced = heat_unplaced(heat).samples;
    if (unplaced > heat->huge.samples + heat->small.samples &&
        unplaced > LEAST_GAIN * heat->all.samples)
        return unplaced_verdict(heat);
    enum verdict verdict = rank(advice);
    if (verdict_is_ranked(verdict))
        find_cold_mappings(&advice->sampled_mappings, heat, advice->catalog, advice->snapshots,
                           &advice->cold);
    return verdict;
}

static void set_trial_budgets(struct advice *advice)
{
    struct map budgets = {0}; // by pid
    VECTOR_FOR_EACH(range, &advice->ranges)
        if (range->collapsible)
            map_slot(&budgets, range->sampled->subject.pid, 0)->number += range->end - range->start;
    VECTOR_FOR_EACH(range, &advice->ranges)
        range->trial_budget = map_slot(&budgets, range->sampled->subject.pid, 0)->number;
    map_deinit(&budgets);
}

// Each shared object counts once, at the most that any process has of it.
static void add_up_memory(struct advice *advice)
{
    struct map objects = {0};
    MAP_FOR_EACH(entry, &advice->snapshots->processes) {
        const struct process_snapshots *process = entry->value.pointer;
        uint64_t listed = 0;
        for (size_t i = 0; i < process->mappings.count; i++) {
            const struct snapshot_range *range = &process->mappings.items[i];
            const struct mapping_snapshot *mapping = range->mapping;
            uint64_t resident = min_u64(mapping->resident, range->end - range->start);
            uint64_t own = 0;
            uint64_t *counted =
                mapping->shared ? &map_slot(&objects, hash_u64(mapping->device) ^ mapping->offset,
                                            mapping->inode)
                                       ->number
                                : &own;
            listed += resident;
            advice->resident += resident - min_u64(resident, *counted);
            *counted = max_u64(*counted, resident);
        }
        advice->resident +=
            process->snapshot->resident - min_u64(listed, process->snapshot->resident);
        advice->page_tables += process->snapshot->page_tables;
    }
    map_deinit(&objects);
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

DEFINE_ORDER(most_sampled_first, struct advised_range, COMPARE(b->all.weight, a->all.weight) ?: COMPARE(a->sampled->subject.pid, b->sampled->subject.pid) ?: COMPARE(a->start, b->start))

void advice_init(struct advice *advice, struct heat *heat, const struct catalog *catalog,
                 const struct snapshot_index *snapshots, const struct advice_options *options)
{
    *advice = (struct advice){.catalog = catalog, .snapshots = snapshots, .options = *options};
    advice->heat = snapshots->pmd_size ? heat_finish(heat, catalog) : NULL;
    if (advice->heat)
        sampled_mappings_init(&advice->sampled_mappings, advice->heat, catalog, snapshots);
    add_up_memory(advice);
    advice->unexamined = unexamined_percent(advice);
    advice->verdict = judge(advice);
    set_trial_budgets(advice);
    VECTOR_SORT(&advice->ranges, most_sampled_first);
    VECTOR_FOR_EACH(range, &advice->ranges)
        if (range->collapsible || !options->to_collapse)
            extend_point(&advice->chosen, range->end - range->start, range->small_weight,
                         range->extra);
}

void advice_deinit(struct advice *advice)
{
    sampled_mappings_deinit(&advice->sampled_mappings);
    VECTOR_FREE(&advice->ranges);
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
