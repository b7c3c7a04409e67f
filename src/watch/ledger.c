#include "pagesnoop/watch/ledger.h"

#include "pagesnoop/advice/smoothing.h"
#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/base/clock.h"

#include <math.h>

// A block takes up to three times the samples on base pages that it would take as a huge page.
#define CLEARLY_BETTER 4.0
#define NO_HEAT 0.01
// Heat is forgotten fast, so that a move is followed at once. But a displaced block that is wanted
// back so soon shows a load with phases, and each such regret has heat last eight times as long.
#define HALF_LIFE (250 * MILLISECOND)
#define REGRET_TIME (3 * SECOND)
#define REGRET_LASTS (3600 * SECOND)
// Where nothing suggests a move, rounds add up, or one of the many would be unlucky for some block.
#define ROUTINE_DECAY 0.75
// A huge page that lasted this long has paid for its collapse.
#define WORTHWHILE_LIFE (4 * SECOND)
#define LONGEST_RETRY (1024 * SECOND)

enum {
    MOST_REGRETS = 4,
    MOST_STRIKES = 6
};

void ledger_deinit(struct ledger *ledger)
{
    map_free_all(&ledger->blocks);
    VECTOR_FREE(&ledger->victims);
}

struct kept_block *ledger_block(struct ledger *ledger, uint64_t holder, uint64_t place)
{
    struct kept_block *block = map_record(&ledger->blocks, holder, place, sizeof(*block));
    block->holder = holder;
    block->place = place;
    return block;
}

static uint64_t half_life(const struct ledger *ledger)
{
    return HALF_LIFE << 3 * ledger->regrets;
}

static bool is_forgettable(const struct kept_block *block, uint64_t now)
{
    return !block->is_ours && !block->extra && !block->has_remains && block->heat < NO_HEAT &&
           (!block->strikes || now > block->retry_at + LONGEST_RETRY) &&
           (!block->was_displaced || now > block->changed_at + REGRET_TIME);
}

DEFINE_ORDER(by_place, struct kept_block *,
             COMPARE((*a)->holder, (*b)->holder) ?: COMPARE((*a)->place, (*b)->place))
DEFINE_ORDER(coldest_first, struct kept_block *, COMPARE((*a)->heat, (*b)->heat) ?: by_place(a, b))

// A block without a sample may only have been unlucky, so it gets at least its neighbours' mean.
static void warm(kept_blocks *ours)
{
    VECTOR_SORT(ours, by_place);
    AUTO_FREE struct block_estimate *estimates = xcalloc(ours->count, sizeof(*estimates));
    for (size_t i = 0; i < ours->count; i++)
        estimates[i].samples = estimates[i].weight = ours->items[i]->samples;
    smooth_blocks(estimates, ours->count);
    for (size_t i = 0; i < ours->count; i++) {
        ours->items[i]->heat += fmax(estimates[i].expected, estimates[i].samples);
        ours->items[i]->samples = 0;
    }
}

void ledger_begin_round(struct ledger *ledger, bool is_routine, uint64_t now)
{
    double decay = exp2(-(double)(now - ledger->aged_at) / (double)half_life(ledger));
    decay = is_routine ? fmax(decay, ROUTINE_DECAY) : decay;
    ledger->aged_at = now;
    if (ledger->regrets && now > ledger->regretted_at + REGRET_LASTS) {
        ledger->regrets--;
        ledger->regretted_at = now;
    }
    ledger->victims.count = ledger->next_victim = 0;
    kept_blocks ours = {0};
    MAP_FOR_EACH(entry, &ledger->blocks) {
        struct kept_block *block = entry->value.pointer;
        block->heat *= decay;
        if (is_forgettable(block, now))
            free(TAKE(entry->value.pointer));
        else if (block->is_ours && !block->is_fixed)
            VECTOR_PUSH(&ours, block);
    }
    MAP_KEEP_IF(entry, &ledger->blocks, entry->value.pointer);
    warm(&ours);
    VECTOR_FREE(&ours);
}

bool ledger_wish(struct ledger *ledger, struct kept_block *block, double samples, uint64_t now)
{
    bool is_regretted = block->was_displaced && now < block->changed_at + REGRET_TIME &&
                        samples > CLEARLY_BETTER * (block->heat + ledger->doubt);
    // All that one round displaced is one mistake.
    if (is_regretted && block->changed_at > ledger->regretted_at) {
        ledger->regrets = min_u64(ledger->regrets + 1, MOST_REGRETS);
        ledger->regretted_at = now;
    }
    block->heat += block->is_ours ? 0 : samples;
    return now >= block->retry_at;
}

void ledger_find_victims(struct ledger *ledger, double best)
{
    double heat = 0;
    MAP_FOR_EACH(entry, &ledger->blocks) {
        struct kept_block *block = entry->value.pointer;
        if (block->is_ours && !block->is_fixed && CLEARLY_BETTER * block->heat < best) {
            VECTOR_PUSH(&ledger->victims, block);
            heat += block->heat;
        }
    }
    VECTOR_SORT(&ledger->victims, coldest_first);
    // Many cold blocks bear each other out. Three standard errors; 3 is the bound for no sample.
    ledger->doubt = (3 * sqrt(heat) + 3) / (double)max_u64(ledger->victims.count, 1);
}

bool ledger_make_way(struct ledger *ledger, const struct kept_block *wish, uint64_t shortfall,
                     kept_blocks *victims)
{
    bool lacks_budget = !wish->is_ours && ledger_is_full(ledger);
    double heat = 0;
    victims->count = 0;
    for (size_t i = ledger->next_victim; i < ledger->victims.count && (lacks_budget || shortfall);
         i++) {
        struct kept_block *victim = ledger->victims.items[i];
        bool is_spent = !victim->is_ours || victim->is_fixed || victim->retry_at > ledger->aged_at;
        ledger->next_victim += is_spent && i == ledger->next_victim;
        if (is_spent || victim == wish || (shortfall && !victim->returnable))
            continue;
        heat += victim->heat + ledger->doubt;
        if (CLEARLY_BETTER * heat >= wish->heat)
            break;
        VECTOR_PUSH(victims, victim);
        shortfall -= min_u64(shortfall, victim->returnable);
        lacks_budget = false;
    }
    if (lacks_budget || shortfall)
        victims->count = 0;
    return !lacks_budget && !shortfall;
}

static void set_ours(struct ledger *ledger, struct kept_block *block, bool is_ours, uint64_t now)
{
    ledger->held = ledger->held + is_ours - block->is_ours;
    block->is_ours = is_ours;
    block->was_displaced = block->has_remains = false;
    block->changed_at = block->counted_at = now;
}

void ledger_collapsed(struct ledger *ledger, struct kept_block *block, uint64_t now)
{
    set_ours(ledger, block, true, now);
}

void ledger_displaced(struct ledger *ledger, struct kept_block *block, uint64_t now)
{
    set_ours(ledger, block, false, now);
    block->was_displaced = true;
}

void ledger_lost(struct ledger *ledger, struct kept_block *block, uint64_t now)
{
    if (now >= block->changed_at + WORTHWHILE_LIFE)
        block->strikes = block->retry_at = 0;
    else
        ledger_refused(block, now);
    set_ours(ledger, block, false, now);
}

// At once, then after 4 s, 16 s and so on.
void ledger_refused(struct kept_block *block, uint64_t now)
{
    block->retry_at = now + (block->strikes ? SECOND << 2 * block->strikes : 0);
    block->strikes = min_u64(block->strikes + 1, MOST_STRIKES - 1);
}
