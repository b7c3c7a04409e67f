#include "pagesnoop/analysis/place.h"

void place_resolve(struct place *place, const struct catalog *catalog)
{
    const struct thread *thread = catalog_thread(catalog, place->thread);
    const struct mapping *mapping = catalog_mapping(catalog, place->mapping);
    uint64_t owner = thread ? thread->process : 0;
    if (!owner && mapping)
        owner = mapping->process;
    const struct process *process = catalog_process(catalog, owner);
    if (process)
        place->pid = optional_of(process->pid);

    place->space = place->own_space = mapping && mapping->process ? mapping->process : owner;
    // Not by its backing: the kernel also backs [vdso], which is at a user address.
    if (place->kernel_address || (mapping && address_is_kernel(mapping->start))) {
        place->space = place->own_space = SPACE_KERNEL;
    } else if (mapping && mapping->shared) {
        place->space = SPACE_SHARED | mapping->shared;
        place->bias = mapping->offset - mapping->start;
    }
}
