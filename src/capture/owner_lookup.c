#include "capture/owner_lookup.h"

#include "pagesnoop/base/clock.h"
#include "pagesnoop/host/machine.h"
#include "pagesnoop/host/proc.h"
#include "pagesnoop/pages/heap_probe.h"
#include "pagesnoop/runtime/recognition.h"

#include <sys/mman.h>

void owner_lookup_deinit(struct owner_lookup *lookup)
{
    for (size_t i = 0; i < ARRAY_SIZE(lookup->programs); i++) {
        free(lookup->programs[i].executable);
        buffer_deinit(&lookup->programs[i].runtimes);
    }
}

static void add_file(const struct mapping_range *range, void *context)
{
    struct known_program *program = context;
    if (range->protection & PROT_EXEC && range->mapping->has_file)
        runtimes_add_file(&program->runtimes, program->tid, range);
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
    program->tid = process->owner.tid;
    address_space_walk(process->owner.space, add_file, program);
    program->process = process->owner.serial;
    // The walk takes longer in a process with many mappings, and is then repeated less often.
    program->until = now + 10 * MILLISECOND + min_u64(1000 * (clock_now() - now), SECOND);
    return program;
}

const char *owner_lookup_find(struct owner_lookup *lookup, const struct tracked_process *process,
                              const struct mapping *mapping, int pagemap)
{
    struct known_program *program = program_of(lookup, process);
    struct owner_evidence evidence = {program->executable, buffer_text(&program->runtimes),
                                      mapping->name,       mapping->start,
                                      mapping->end,        mapping->backing,
                                      mapping->shared,     mapping->role,
                                      LAYOUT_UNKNOWN};
    if (starts_with(mapping->name, "[anon") && !mapping->role && pagemap >= 0 &&
        mapping->end - mapping->start >= machine_pmd_size() / 2)
        evidence.layout = heap_probe(process->owner.tid, pagemap, mapping->start, mapping->end);
    return owner_identify(&evidence)->owner;
}
