#include "pagesnoop/query/memory_space.h"

void memory_space_resolve(struct memory_space *memory, const struct catalog *catalog)
{
    const struct thread *thread = catalog_thread(catalog, memory->thread);
    const struct mapping *mapping = catalog_mapping(catalog, memory->mapping);
    uint64_t owner = thread ? thread->process : 0;
    if (!owner && mapping)
        owner = mapping->process;
    const struct process *process = catalog_process(catalog, owner);
    if (process)
        memory->pid = optional_of(process->pid);

    memory->space = memory->own_space = mapping && mapping->process ? mapping->process : owner;
    // Not by its backing: the kernel also backs [vdso], which is at a user address.
    if (memory->kernel_address || (mapping && address_is_kernel(mapping->start))) {
        memory->space = memory->own_space = SPACE_KERNEL;
    } else if (mapping && mapping->shared) {
        memory->space = SPACE_SHARED | mapping->shared;
        memory->bias = MAPPING_BIAS(mapping);
    }
}
