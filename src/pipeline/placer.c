#include "pipeline/placer.h"

#include "pagesnoop/pages/memory.h"
#include "pipeline/naming.h"
#include "pipeline/staleness.h"

#include <string.h>
#include <sys/mman.h>

// Past this many, the oldest sample goes out without what was seen for it.
enum {
    MOST_HELD = 131072
};

#define FIRST_BULK_CHECK_INTERVAL (5 * MILLISECOND)

void placer_init(struct placer *placer, struct publisher *publisher, const struct header *header,
                 struct inspector *inspector, struct code_library *library)
{
    *placer = (struct placer){
        .publisher = publisher,
        .inspector = inspector,
        .mappings = {.publisher = publisher, .pmd_size = header->pmd_size},
        .base_page_size = header->base_page_size,
        .pmd_size = header->pmd_size,
        .is_watched = true,
    };
    process_view_init(&placer->view, inspector, library);
}

void placer_deinit(struct placer *placer)
{
    mappings_deinit(&placer->mappings);
    VECTOR_FREE(&placer->held);
}

static bool has_user_address(const struct sample *sample)
{
    return sample->accuracy != ACCURACY_NONE && !address_is_kernel(sample->address);
}

// perf marks hugetlb only in the mappings that it saw being made.
static bool could_be_unmarked_hugetlb(const struct mapping_range *range)
{
    const struct tracked_mapping *mapping = range->mapping;
    return mapping_is_sysv(mapping) || starts_with(mapping->name, "/memfd:") ||
           (mapping->backing == BACKING_FILE && (range->protection & PROT_WRITE));
}

static enum page_kind kind_of_page(const struct placer *placer, const struct mapping_range *range,
                                   uint64_t address, uint64_t page_shift)
{
    uint64_t size = page_shift ? UINT64_C(1) << page_shift : 0;
    if (size && size <= placer->base_page_size)
        return PAGE_KIND_BASE;
    if (range && range->mapping->hugetlb)
        return PAGE_KIND_HUGETLB;
    if (size && address_is_kernel(address))
        return PAGE_KIND_OTHER;
    if (!size || !range || (!placer->inspector->classify && could_be_unmarked_hugetlb(range)))
        return PAGE_KIND_UNKNOWN;
    const struct tracked_mapping *mapping = range->mapping;
    bool device = mapping->backing == BACKING_KERNEL ||
                  (mapping->backing == BACKING_FILE && starts_with(mapping->name, "/dev/") &&
                   !starts_with(mapping->name, "/dev/shm/"));
    return device ? PAGE_KIND_OTHER : PAGE_KIND_THP;
}

// A huge leaf needs its whole block inside one mapping. Neighbours can merge unannounced, so only
// a hole or another sort of memory rules that out.
static bool block_must_be_base(const struct placer *placer, struct address_space *space,
                               const struct mapping_range *range, uint64_t address)
{
    uint64_t block = align_down(address, placer->pmd_size);
    uint64_t outside[] = {range->start > block ? range->start - 1 : 0,
                          range->end < block + placer->pmd_size ? range->end : 0};
    for (size_t i = 0; i < ARRAY_SIZE(outside); i++) {
        const struct mapping_range *next =
            outside[i] ? address_space_find(space, outside[i]) : NULL;
        if (outside[i] && (!next || next->protection != range->protection ||
                           next->mapping->inode != range->mapping->inode))
            return true;
    }
    return false;
}

static void check_bulk(struct placer *placer, const struct held_sample *held,
                       struct published_mapping *published, uint64_t address, uint64_t page_shift)
{
    const struct mapping *fact = &published->fact;
    if (fact->bulk == BULK_LARGE || fact->end - fact->start < placer->pmd_size)
        return;
    if (max_u64(UINT64_C(1) << page_shift, published->mapping->page_size) >= placer->pmd_size) {
        mappings_set_bulk(&placer->mappings, published, BULK_LARGE);
    } else if (held->process->memory && held->time >= published->next_bulk_check) {
        published->bulk_check_interval =
            min_u64(2 * published->bulk_check_interval + FIRST_BULK_CHECK_INTERVAL, SECOND);
        published->next_bulk_check = held->time + published->bulk_check_interval;
        mappings_set_bulk(&placer->mappings, published,
                          memory_bulk(held->process->memory, fact->start, fact->end, address));
    }
}

// Whether the look came before any exec.
static bool is_same_program(const struct held_sample *held)
{
    uint64_t replaced_at = held->process->replaced_at;
    return held->observed_at && (!replaced_at || replaced_at > held->observed_at);
}

// `now` is what the table has at the address once the stream has caught up with the look.
static struct sample_history history_of(const struct held_sample *held,
                                        const struct mapping_range *now)
{
    return (struct sample_history){.time = held->time,
                                   .looked_by = held->observed_at,
                                   .replaced = !is_same_program(held) ? UINT64_MAX
                                               : now                  ? now->replaced
                                                                      : 0,
                                   .perhaps_replaced = now ? now->perhaps_replaced : 0,
                                   .is_watched = held->is_watched};
}

// It follows from the ranges around the address, so it cannot wait until they have changed.
static void name_variable(const struct placer *placer, struct held_sample *held)
{
    struct sample *sample = &held->sample;
    if (sample->cause == CAUSE_NONE && publisher_wants(placer->publisher, SAMPLE_VARIABLE))
        sample->variable =
            code_variable(placer->view.code, &held->process->owner,
                          held->range.mapping ? &held->range : NULL, sample->address);
}

// Brings the table and the held range up to date with the look, unless a record came in between.
static struct sample_history reconcile(const struct placer *placer, struct held_sample *held)
{
    struct address_space *space = held->process->owner.space;
    const struct mapping_range *now = address_space_find(space, held->sample.address);
    struct sample_history history = history_of(held, now);
    bool has_news = now && now->recorded > held->time;
    if (has_news && !held->range.mapping)
        history.replaced = now->recorded;
    if (has_news || !is_same_program(held))
        return history;
    if (held->seen.corrects) {
        address_space_correct(space, held->sample.address, held->seen.correction, held->time,
                              held->observed_at);
        now = address_space_find(space, held->sample.address);
    }
    // A remnant says only that a part has gone since.
    if (now && (now->mapping != held->range.mapping || now->announced != held->range.announced)) {
        mapping_retain(now->mapping);
        mapping_release(held->range.mapping);
        held->range = *now;
        name_variable(placer, held);
    }
    return history;
}

static void apply_observation(const struct placer *placer, struct held_sample *held,
                              struct published_mapping *published, struct sample_history history)
{
    struct sample *sample = &held->sample;
    const struct observation *seen = &held->seen;
    if (held->range.replaced > published->classes_seen_since) {
        published->classes_seen = 0;
        published->classes_seen_since = held->range.replaced;
    }
    history.classes_seen = published->classes_seen;
    bool applies = look_applies(&seen->look, &history);
    enum page_class page_class = applies ? seen->look.page_class : PAGE_CLASS_UNKNOWN;
    published->classes_seen |= page_class;
    if (!sample->page_shift && !held->range.mapping->hugetlb) {
        bool is_one_block = sample->accuracy != ACCURACY_MAPPING ||
                            held->range.end - held->range.start < placer->pmd_size;
        if (page_class == PAGE_CLASS_HUGE)
            sample->page_shift = log2_u64(placer->pmd_size);
        else if (page_class == PAGE_CLASS_BASE ||
                 (is_one_block && block_must_be_base(placer, held->process->owner.space,
                                                     &held->range, sample->address)))
            sample->page_shift = log2_u64(placer->base_page_size);
    }
    if (applies && seen->folio_size >= UINT64_C(1) << sample->page_shift)
        sample->folio_shift = log2_u64(seen->folio_size);
    history.perhaps_replaced = 0; // a growing mapping keeps its policy
    if (placer->inspector->only_node)
        sample->node = placer->inspector->only_node;
    else if (seen->node && look_applies(&seen->look, &history))
        sample->node = seen->node;
    uint64_t cpu_node =
        placer->inspector->only_node ?: map_number(&placer->inspector->cpu_nodes, sample->cpu, 0);
    if (sample->node && cpu_node)
        sample->locality = sample->node == cpu_node ? LOCALITY_LOCAL : LOCALITY_REMOTE;
}

// A young mapping may not yet hold what shows its owner.
static void check_owner(struct placer *placer, const struct held_sample *held,
                        struct published_mapping *published)
{
    const char *owner = NULL;
    if (published->fact.owner || held->time < published->next_owner_check ||
        !HOST_ASK(placer->inspector, find_owner, false, held->process, &published->fact, &owner))
        return;
    published->owner_check_interval =
        8 * published->owner_check_interval + FIRST_BULK_CHECK_INTERVAL;
    published->next_owner_check = held->time + published->owner_check_interval;
    mappings_set_owner(&placer->mappings, published, owner);
}

static void describe_page(struct placer *placer, struct held_sample *held,
                          const struct sample_history *history)
{
    struct sample *sample = &held->sample;
    struct tracked_mapping *mapping = held->range.mapping;
    struct published_mapping *published =
        mappings_sampled(&placer->mappings, held->process, &held->range, false);
    sample->mapping = published->fact.id;
    if (!mapping->anchor)
        mapping->anchor = sample->address;
    if (placer->inspector->observe)
        apply_observation(placer, held, published, *history);
    check_bulk(placer, held, published, sample->address, sample->page_shift);
    check_owner(placer, held, published);
    if (!sample->page_shift)
        sample->page_shift = log2_u64(mapping->page_size);
}

static bool wants_code_page(const struct placer *placer, const struct sample *sample)
{
    return sample->mode != MODE_KERNEL && !sample_is_stall(sample) &&
           publisher_wants(placer->publisher, SAMPLE_CODE_MAPPING);
}

// Most libraries are too small for a huge page, which saves the look.
static void look_at_code_page(struct placer *placer, struct held_sample *held)
{
    struct sample *sample = &held->sample;
    if (!held->code.mapping->hugetlb &&
        block_must_be_base(placer, held->process->owner.space, &held->code, sample->ip))
        sample->code_page_shift = log2_u64(placer->base_page_size);
    else
        held->seen_code_page_size =
            HOST_ASK(placer->inspector, page_size, 0, held->process, &held->code, sample->ip);
}

static void describe_code_page(struct placer *placer, struct held_sample *held)
{
    struct sample *sample = &held->sample;
    struct published_mapping *published =
        mappings_sampled(&placer->mappings, held->process, &held->code, true);
    sample->code_mapping = published->fact.id;
    if (held->seen_code_page_size) {
        const struct mapping_range *now =
            address_space_find(held->process->owner.space, sample->ip);
        struct sample_history history = history_of(held, now);
        history.perhaps_replaced = 0; // code is not mapped over by a larger piece
        if (now && look_applies(&(struct look){.time = held->observed_at}, &history))
            sample->code_page_shift = log2_u64(held->seen_code_page_size);
    }
    check_bulk(placer, held, published, sample->ip, sample->code_page_shift);
    sample->code_page_kind = kind_of_page(placer, &held->code, sample->ip, sample->code_page_shift);
}

static void place(struct placer *placer, struct held_sample *held)
{
    struct tracked_process *process = held->process;
    struct sample *sample = &held->sample;
    struct sample_history history = {0};
    if (has_user_address(sample) && placer->inspector->observe)
        history = reconcile(placer, held);
    // The table was read from /proc after an exec, and is the next program's.
    bool misread = process->replaced_at && process->listed_at > process->replaced_at;
    const struct mapping_range *range = held->range.mapping && !misread ? &held->range : NULL;
    if (!range && sample->accuracy != ACCURACY_NONE && sample->accuracy != ACCURACY_EXACT) {
        // An access there would have faulted, so this was not the access.
        sample->cause = sample->accuracy == ACCURACY_MAPPING ? CAUSE_CLOBBERED : CAUSE_UNDECODABLE;
        sample->accuracy = sample->address = sample->probed = 0;
    }

    if (misread)
        sample->stack = sample->site = sample->variable = 0;
    else
        name_sample(&placer->view, process, placer->publisher->sink->columns,
                    held->code.mapping ? &held->code : NULL, range, sample);
    if (range) {
        recognise_stack(&process->owner, range, sample->address, held->stack_pointer);
        describe_page(placer, held, &history);
    } else if (address_is_kernel(sample->address)) {
        sample->mapping = mappings_kernel(&placer->mappings);
    }
    if (sample->accuracy != ACCURACY_NONE)
        sample->page_kind = kind_of_page(placer, range, sample->address, sample->page_shift);
    if (held->code.mapping && !misread && wants_code_page(placer, sample))
        describe_code_page(placer, held);
    if (sample->accuracy == ACCURACY_MAPPING)
        sample->address = 0;
    publish_sample(placer->publisher, sample);
    placer->publisher->held_back--;

    mapping_release(held->range.mapping);
    mapping_release(held->code.mapping);
    if (held->seen.correction)
        free((char *)held->seen.correction->name);
    free(held->seen.correction);
}

static void hold_range(struct mapping_range *held, struct tracked_process *process, bool wanted,
                       uint64_t address)
{
    const struct mapping_range *range =
        wanted ? address_space_find(process->owner.space, address) : NULL;
    held->mapping = NULL;
    if (range) {
        *held = *range;
        mapping_retain(held->mapping);
    }
}

void placer_add(struct placer *placer, struct tracked_process *process, const struct sample *sample,
                uint64_t stack_pointer, uint64_t time)
{
    if (placer->held.count - placer->first_held == MOST_HELD) {
        placer->held.items[placer->first_held].observed_at = 0;
        place(placer, &placer->held.items[placer->first_held++]);
    }
    if (placer->first_held && placer->first_held >= placer->held.count / 2) {
        placer->held.count -= placer->first_held;
        memmove(placer->held.items, placer->held.items + placer->first_held,
                placer->held.count * sizeof(struct held_sample));
        placer->first_held = 0;
    }
    VECTOR_RESERVE(&placer->held, 1);
    process->last_sample_number = placer->publisher->samples + ++placer->publisher->held_back;
    struct held_sample *held = &placer->held.items[placer->held.count];
    held->sample = *sample;
    held->process = process;
    held->time = time;
    held->stack_pointer = stack_pointer;
    held->observed_at = 0;
    held->is_watched = placer->is_watched;
    held->seen = (struct observation){0};
    hold_range(&held->range, process, has_user_address(sample), sample->address);
    hold_range(&held->code, process,
               publisher_wants(placer->publisher, SAMPLE_SITE) || wants_code_page(placer, sample),
               sample->ip);
    held->seen_code_page_size = 0;
    if (held->range.mapping && sample->cause == CAUSE_NONE)
        origins_find(&process->origins, &held->range, &held->sample);
    name_variable(placer, held);
    if (!placer->inspector->observe) { // there is no look to wait for
        place(placer, held);
        return;
    }
    if (held->code.mapping && publisher_wants(placer->publisher, SAMPLE_SITE))
        code_prepare(placer->view.code, &process->owner, &held->code);
    if (held->code.mapping && wants_code_page(placer, sample))
        look_at_code_page(placer, held);
    if (has_user_address(sample))
        placer->inspector->observe(placer->inspector, process,
                                   held->range.mapping ? &held->range : NULL, sample, time,
                                   &held->seen);
    placer->held.count++;
}

void placer_end_round(struct placer *placer, uint64_t now)
{
    for (size_t i = placer->held.count;
         i > placer->first_held && !placer->held.items[i - 1].observed_at; i--)
        placer->held.items[i - 1].observed_at = now;
}

void placer_settle(struct placer *placer, uint64_t time)
{
    for (; placer->first_held < placer->held.count; placer->first_held++) {
        struct held_sample *held = &placer->held.items[placer->first_held];
        if (!held->observed_at || held->observed_at > time)
            return;
        place(placer, held);
    }
}

void placer_shrink(struct placer *placer)
{
    if (placer->first_held < placer->held.count)
        return;
    VECTOR_FREE(&placer->held);
    placer->first_held = 0;
}

uint64_t placer_oldest(const struct placer *placer, uint64_t start_time)
{
    // Those that waited for a probe are out of order.
    uint64_t oldest = UINT64_MAX;
    for (size_t i = placer->first_held; i < placer->held.count; i++)
        oldest = min_u64(oldest, start_time + placer->held.items[i].sample.time * MICROSECOND);
    return oldest;
}
