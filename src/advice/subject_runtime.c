// What the descriptors of runtimes say of a subject.
#include "pagesnoop/advice/reasons.h"

const struct runtime *subject_thp_disabler(const struct subject *subject)
{
    struct owner_evidence evidence = snapshot_evidence(subject->process, NULL);
    for (size_t i = 0; i < RUNTIME_COUNT; i++)
        if (runtimes[i]->disables_thp.who && runtime_is_in(runtimes[i], &evidence))
            return runtimes[i];
    return &runtime_unknown;
}

const struct runtime *subject_runtime(const struct subject *subject)
{
    struct owner_evidence evidence = snapshot_evidence(subject->process, subject->mapping);
    return subject->variable ? &runtime_static : runtime_managing(&evidence);
}

const struct runtime_setting *subject_setting(const struct subject *subject)
{
    struct owner_evidence evidence = snapshot_evidence(subject->process, subject->mapping);
    return runtime_setting_for(subject_runtime(subject), &evidence);
}

bool subject_has_own_way(const struct subject *subject)
{
    const struct runtime_setting *setting = subject_setting(subject);
    return setting && (setting->hugetlb_bytes || subject_runtime(subject)->has_own_way);
}

const char *subject_asks_in_vain(const struct subject *subject)
{
    struct owner_evidence evidence = snapshot_evidence(subject->process, subject->mapping);
    return mapping_has_flag(subject->mapping, "hg") ? owner_identify(&evidence)->asks_in_vain
                                                    : NULL;
}

// The setting covers all of the runtime's mappings, and not only this one.
uint64_t subject_hugetlb_need(const struct subject *subject)
{
    const struct mapping_snapshot *mapping = subject->mapping;
    uint64_t page = subject->snapshots->pmd_size, mapped = 0;
    const struct runtime_setting *setting =
        mapping->end - mapping->start >= page ? subject_setting(subject) : NULL;
    if (!setting || !setting->hugetlb_bytes)
        return 0;
    VECTOR_FOR_EACH(range,
                    &snapshot_index_process(subject->snapshots, mapping->process)->mappings) {
        struct subject other = {subject->snapshots, subject->pid, subject->process,
                                .mapping = range->mapping};
        if (range->end - range->start >= page && !mapping_has_flag(range->mapping, "ht") &&
            subject_setting(&other) == setting)
            mapped += range->end - range->start;
    }
    return align_up(setting->hugetlb_bytes(mapped, subject->process->resident), page) / page;
}
