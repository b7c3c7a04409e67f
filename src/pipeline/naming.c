#include "pagesnoop/pipeline/naming.h"

#include <string.h>
#include <sys/mman.h>

static bool is_unexplained(const struct mapping_range *range)
{
    return range && !range->mapping->role && !strcmp(range->mapping->name, "[anon]");
}

void name_sample(struct code_library *code, struct tracked_process *process, uint32_t columns,
                 struct sample *sample)
{
    if (columns & SAMPLE_BIT(SAMPLE_SITE))
        sample->site = code_site(code, &process->owner, sample->ip);
    if (!(columns & SAMPLE_BIT(SAMPLE_VARIABLE)) || sample->cause != CAUSE_NONE)
        return;
    sample->variable = code_variable(code, &process->owner, sample->address);
    const struct mapping_range *range =
        sample->variable ? address_space_find(process->owner.space, sample->address) : NULL;
    if (is_unexplained(range))
        range->mapping->role = ROLE_BSS;
}

// A thread's stack is anonymous memory above a small guard, and the stack pointer is in it.
void recognise_stack(struct tracked_process *process, const struct perf_sample *sample,
                     uint64_t address)
{
    enum {
        X86_STACK_POINTER = 7
    };
    uint64_t pointer = 0;
    if (!sample->register_abi || !perf_sample_register(sample, X86_STACK_POINTER, &pointer) ||
        address - (pointer - MIB) > 2 * MIB)
        return;
    const struct mapping_range *range = address_space_find(process->owner.space, pointer);
    if (!is_unexplained(range))
        return;
    struct tracked_mapping *mapping = range->mapping;
    const struct mapping_range *guard = address_space_find(process->owner.space, range->start - 1);
    if (guard && guard->protection == PROT_NONE && guard->end - guard->start <= MIB)
        mapping->role = ROLE_THREAD_STACK;
}
