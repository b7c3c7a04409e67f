#include "capture/owner_lookup.h"

#include "pagesnoop/base/clock.h"
#include "pagesnoop/host/machine.h"
#include "pagesnoop/host/proc.h"
#include "pagesnoop/model/owner.h"
#include "pagesnoop/pages/runtimes.h"

#include <sys/mman.h>

void owner_lookup_deinit(struct owner_lookup *lookup)
{
    for (size_t i = 0; i < ARRAY_SIZE(lookup->programs); i++) {
        free(lookup->programs[i].executable);
        buffer_deinit(&lookup->programs[i].runtimes);
    }
}

static void add_library(const struct mapping_range *range, void *runtimes)
{
    if (range->protection & PROT_EXEC && range->mapping->has_file)
        runtimes_add_library(runtimes, range->mapping->name);
}

static struct known_program *program_of(struct owner_lookup *lookup,
                                        const struct tracked_process *process)
{
    struct known_program *program =
        &lookup->programs[process->owner.serial % ARRAY_SIZE(lookup->programs)];
    uint64_t now = clock_now();
    if (program->executable && program->process == process->owner.serial && now < program->until)
        return program;
    char path[PATH_MAX];
    proc_executable(process->owner.tid, path);
    free(program->executable);
    program->executable =
        *path && !process->replaced_at ? xstrdup(path) : xasprintf("/%s", process->name);
    program->runtimes.size = 0;
    address_space_walk(process->owner.space, add_library, &program->runtimes);
    runtimes_add_language(&program->runtimes, process->owner.tid);
    program->process = process->owner.serial;
    // The walk takes longer in a process with many mappings, and is then repeated less often.
    program->until = now + 10 * MILLISECOND + 1000 * (clock_now() - now);
    return program;
}

enum owner owner_lookup_find(struct owner_lookup *lookup, const struct tracked_process *process,
                             const struct mapping *mapping, int pagemap)
{
    struct known_program *program = program_of(lookup, process);
    struct owner_evidence evidence = {program->executable, buffer_text(&program->runtimes),
                                      mapping->name,       mapping->start,
                                      mapping->end,        mapping->backing,
                                      mapping->shared,     mapping->role,
                                      ORIGIN_UNKNOWN};
    if (starts_with(mapping->name, "[anon") && !mapping->role && pagemap >= 0 &&
        mapping->end - mapping->start >= machine_pmd_size() / 2)
        evidence.origin = origin_probe(process->owner.tid, pagemap, mapping->start, mapping->end);
    return owner_identify(&evidence);
}
