#include "actions/holdings.h"

#include "pagesnoop/base/clock.h"
#include "pagesnoop/host/machine.h"
#include "pagesnoop/host/maps.h"

#define FIRST_RECOUNT (10 * SECOND)

void holdings_deinit(struct holdings *holdings)
{
    changer_deinit(&holdings->changer);
    ledger_deinit(&holdings->ledger);
    VECTOR_FREE(&holdings->report.changes);
    string_table_deinit(&holdings->texts);
}

const char *holdings_keep(struct holdings *holdings, const char *text)
{
    if (!text)
        return NULL;
    size_t index = string_table_add(&holdings->texts, text, 0);
    return holdings->texts.strings.items[index].text;
}

uint64_t process_holder(pid_t pid)
{
    return (uint64_t)pid << 1;
}

uint64_t object_holder(uint64_t device, uint64_t inode)
{
    return hash_u64(hash_u64(device) + inode) | 1;
}

// Returns the bytes that left the bill.
static uint64_t lower_bill(struct holdings *holdings, struct kept_block *block, uint64_t most)
{
    uint64_t less = block->extra - min_u64(block->extra, most);
    block->extra -= less;
    block->returnable -= min_u64(block->returnable, less);
    holdings->changer.allowance.spent -= less;
    return less;
}

static void note(struct holdings *holdings, const struct kept_block *block, enum outcome outcome,
                 uint64_t returned)
{
    VECTOR_PUSH(&holdings->report.changes,
                (struct watch_change){.is_split = outcome != OUTCOME_GONE,
                                      .outcome = outcome,
                                      .pid = (uint64_t)block->pid,
                                      .start = block->address,
                                      .end = block->address + machine_pmd_size(),
                                      .mapping = block->mapping,
                                      .extra = -(int64_t)returned});
}

// A hole that we filled holds zeros until the target writes to it, and from then on is its own.
static uint64_t recount(struct holdings *holdings, struct changed_process *process,
                        struct kept_block *block, uint64_t now)
{
    block->counted_at = now;
    if (!block->returnable)
        return 0;
    struct block_contents contents = block_examine(
        &process->examiner, block->address, block->address + machine_pmd_size(), INQUIRY_UNDO);
    if (contents.kind != BLOCK_PRIVATE || contents.is_hidden)
        return 0;
    uint64_t unused = min_u64(block->returnable, contents.zeros + contents.shared);
    return lower_bill(holdings, block, block->extra - block->returnable + unused);
}

static struct block_look look_at(const struct changed_process *process, uint64_t address)
{
    // A dry run may have no collapser.
    return process
               ? look_at_block(&(struct collapser){.pagemap = process->examiner.pagemap}, address)
               : (struct block_look){.is_gone = true};
}

static void lose(struct holdings *holdings, struct kept_block *block, uint64_t resident,
                 uint64_t now)
{
    uint64_t returned = lower_bill(holdings, block, resident);
    if (!block->is_ours)
        return;
    ledger_lost(&holdings->ledger, block, now);
    note(holdings, block, OUTCOME_GONE, returned);
}

static void audit_private(struct holdings *holdings, struct kept_block *block, bool recounts,
                          uint64_t now)
{
    struct changed_process *process = map_pointer(&holdings->changer.processes, block->pid, 0);
    struct block_look look = look_at(process, block->address);
    if (holdings->changer.dry_run) {
        if (!look.resident)
            lose(holdings, block, 0, now);
        return;
    }
    bool is_huge = pagemap_can_scan() ? look.is_huge : look.resident == machine_pmd_size();
    bool was_ours = block->is_ours;
    if (!is_huge || !was_ours)
        lose(holdings, block, look.resident, now);
    block->has_remains =
        (was_ours || block->has_remains) && !is_huge && look.resident && !block->is_fixed;
    holdings->has_remains |= block->has_remains;
    if (look.is_gone) // the next program at this address starts with a clean record
        block->strikes = block->retry_at = 0;
    // Ever more rarely: zeros that have lasted will last.
    if (recounts && look.resident &&
        now - block->counted_at >= FIRST_RECOUNT + block->counted_at - block->changed_at)
        recount(holdings, process, block, now);
}

// A shared object's huge pages outlive the process through which they were made. Takes the objects
// that some process of the target still maps out of `objects`.
static void strike_mapped_objects(struct changer *changer, struct map *objects)
{
    pid_vector family = {0};
    if (objects->count)
        changer_list_family(changer, &family);
    AUTO(maps_listing_deinit) struct maps_listing listing = {0};
    for (size_t i = 0; i < family.count && objects->count; i++)
        if (maps_listing_read(&listing, family.items[i]))
            VECTOR_FOR_EACH(vma, &listing.vmas)
                map_remove(objects, object_holder(vma->device, vma->inode), 0);
    VECTOR_FREE(&family);
}

// After an exec, the lock is taken again.
static void forget_ended(struct changer *changer)
{
    pid_vector ended = {0};
    MAP_FOR_EACH(entry, &changer->processes) {
        const struct changed_process *process = entry->value.pointer;
        if (process->refusal || look_at(process, 0).is_gone)
            VECTOR_PUSH(&ended, (pid_t)entry->key);
    }
    VECTOR_FOR_EACH(pid, &ended) {
        bool was_refused = changer_process(changer, *pid)->refusal;
        changer_forget(changer, *pid);
        if (!was_refused && changer_process(changer, *pid)->refusal)
            changer_forget(changer, *pid);
    }
    VECTOR_FREE(&ended);
}

void holdings_audit(struct holdings *holdings, bool recounts, uint64_t now)
{
    AUTO(map_deinit) struct map objects = {0};
    MAP_FOR_EACH(entry, &holdings->ledger.blocks) {
        struct kept_block *block = entry->value.pointer;
        if (block->is_in_object && block->is_ours)
            map_slot(&objects, block->holder, 0);
        else if (block->is_ours || block->extra || block->has_remains)
            audit_private(holdings, block, recounts, now);
    }
    strike_mapped_objects(&holdings->changer, &objects);
    MAP_FOR_EACH(entry, &holdings->ledger.blocks)
        if (map_find(&objects, entry->key, 0))
            lose(holdings, entry->value.pointer, 0, now);
    forget_ended(&holdings->changer);
}

// Memory that asks for huge pages now, and did not, has been mapped anew: its page is the kernel's.
static bool is_still_ours(struct changed_process *process, const struct kept_block *block)
{
    const struct examined_mapping *mapping = examiner_mapping(&process->examiner, block->address);
    return mapping && !mapping->is_locked && !mapping->vma.shared &&
           (block->is_fixed || !mapping->is_advised);
}

bool holdings_split(struct holdings *holdings, struct kept_block *block, enum outcome cause,
                    uint64_t now)
{
    struct changed_process *process = changer_process(&holdings->changer, block->pid);
    bool dry_run = holdings->changer.dry_run;
    if (!is_still_ours(process, block) ||
        !(dry_run || changer_undo_collapse(process, block->address))) {
        block->retry_at = now + 1; // not in this round
        return false;
    }
    uint64_t returned = dry_run ? lower_bill(holdings, block, block->extra - block->returnable)
                                : recount(holdings, process, block, now);
    ledger_displaced(&holdings->ledger, block, now);
    note(holdings, block, dry_run ? OUTCOME_DRY_RUN : cause, returned);
    holdings->report.split += machine_pmd_size();
    return true;
}

void holdings_split_remains(struct holdings *holdings, uint64_t now)
{
    if (!holdings->has_remains)
        return;
    AUTO(map_deinit) struct map forked = {0}; // pids
    MAP_FOR_EACH(entry, &holdings->ledger.blocks) {
        struct kept_block *block = entry->value.pointer;
        if (!block->has_remains || map_find(&forked, block->pid, 0))
            continue;
        struct changed_process *process = map_pointer(&holdings->changer.processes, block->pid, 0);
        struct block_look look = look_at(process, block->address);
        if (look.resident && !look.is_huge) {
            if (!is_negligible(block_shared_bytes(&process->examiner, block->address))) {
                map_slot(&forked, block->pid, 0);
                continue;
            }
            if (is_still_ours(process, block) && split_block(&process->collapser, block->address))
                recount(holdings, process, block, now);
        }
        block->has_remains = false;
    }
    holdings->has_remains = forked.count;
}

bool holdings_can_give_back(const struct holdings *holdings)
{
    MAP_FOR_EACH(entry, &holdings->ledger.blocks) {
        const struct kept_block *block = entry->value.pointer;
        if (block->is_ours && block->returnable)
            return true;
    }
    return false;
}

DEFINE_ORDER(least_worth_first, struct kept_block *,
             COMPARE((*a)->heat / (double)(*a)->returnable, (*b)->heat / (double)(*b)->returnable))

void holdings_give_back(struct holdings *holdings, uint64_t most, uint64_t now)
{
    kept_blocks blocks = {0};
    MAP_FOR_EACH(entry, &holdings->ledger.blocks) {
        struct kept_block *block = entry->value.pointer;
        if (block->is_ours && block->returnable)
            VECTOR_PUSH(&blocks, block);
    }
    VECTOR_SORT(&blocks, least_worth_first);
    VECTOR_FOR_EACH(block, &blocks)
        if (holdings->changer.allowance.spent > most)
            holdings_split(holdings, *block, OUTCOME_PRESSURE, now);
    VECTOR_FREE(&blocks);
}
