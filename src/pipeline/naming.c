#include "pipeline/naming.h"

#include <string.h>
#include <sys/mman.h>

static bool is_unexplained(const struct mapping_range *range)
{
    return range && !range->mapping->role && !strcmp(range->mapping->name, "[anon]");
}

void name_sample(struct process_view *view, struct tracked_process *process, column_set columns,
                 const struct mapping_range *code, const struct mapping_range *data,
                 struct sample *sample)
{
    if ((columns & SAMPLE_BIT(SAMPLE_SITE)) && !sample->site)
        sample->site = code_site(view->code, &process->owner, code, sample->ip, 0,
                                 process_view_of(view, process));
    if (!(columns & SAMPLE_BIT(SAMPLE_VARIABLE)) || sample->cause != CAUSE_NONE)
        return;
    if (sample->variable && is_unexplained(data))
        data->mapping->role = ROLE_BSS;
    else if (!sample->variable && data)
        sample->variable = code_array(view->code, &process->owner, sample,
                                      process_view_of(view, process), view->inspector->clock);
}

// A thread's stack is anonymous memory above a small guard, and the stack pointer is in it.
void recognise_stack(const struct code_owner *owner, const struct mapping_range *data,
                     uint64_t address, uint64_t stack_pointer)
{
    if (address - (stack_pointer - MIB) > 2 * MIB || !is_unexplained(data) ||
        stack_pointer < data->start || stack_pointer >= data->end)
        return;
    const struct mapping_range *guard = address_space_find(owner->space, data->start - 1);
    if (guard && guard->protection == PROT_NONE && guard->end - guard->start <= MIB)
        data->mapping->role = ROLE_THREAD_STACK;
}
