#include "pagesnoop/trial/usage.h"

#include "pagesnoop/base/clock.h"
#include "pagesnoop/host/fields.h"
#include "pagesnoop/host/proc.h"

enum {
    TRIES = 20,
    IDLE_FACTOR = 50,
    NEGLIGIBLE_PART = 20
};

// A child that is reaped after we read its parent would be missed, so then it starts again.
struct cpu_time usage_cpu_time(pid_t root)
{
    struct cpu_time sum = {0};
    for (int tries = 0; tries < TRIES && !sum.known; tries++) {
        pid_vector family = {0};
        VECTOR_PUSH(&family, root);
        tasks_add_descendants(&family);
        sum = (struct cpu_time){.known = true};
        VECTOR_FOR_EACH(pid, &family) {
            struct cpu_time own = cpu_time_of_task(*pid, 0, true, &(pid_t){0});
            sum = (struct cpu_time){sum.known && own.known, sum.user + own.user,
                                    sum.system + own.system, sum.faults + own.faults};
        }
        VECTOR_FREE(&family);
    }
    return sum;
}

// Each shared page counts once. This walks the page tables.
static uint64_t proportional_bytes(const pid_vector *members, pid_t root)
{
    uint64_t sum = 0, shared_hugetlb = 0;
    VECTOR_FOR_EACH(pid, members) {
        AUTO_FREE char *text = *pid == root ? NULL : proc_read(*pid, "smaps_rollup");
        sum += field_in_text(text, "Pss").value + field_in_text(text, "Private_Hugetlb").value;
        shared_hugetlb = max_u64(shared_hugetlb, field_in_text(text, "Shared_Hugetlb").value);
    }
    return sum + shared_hugetlb;
}

static uint64_t bytes_now(const pid_vector *members, pid_t root)
{
    uint64_t sum = 0, largest = 0, tables = 0;
    VECTOR_FOR_EACH(pid, members) {
        AUTO_FREE char *text = *pid == root ? NULL : proc_read(*pid, "status");
        uint64_t own =
            field_in_text(text, "VmRSS").value + field_in_text(text, "HugetlbPages").value;
        sum += own;
        largest = max_u64(largest, own);
        tables += field_in_text(text, "VmPTE").value;
    }
    bool may_share = sum - largest > largest / NEGLIGIBLE_PART;
    return tables + (may_share ? max_u64(largest, proportional_bytes(members, root)) : sum);
}

void memory_peak_update(struct memory_peak *peak, uint64_t now)
{
    if (now < peak->next_look)
        return;
    if (!peak->family.adopts_children) { // the first search reads every process, and is dear
        peak->family.adopts_children = true;
        family_add(&peak->family, peak->root);
        family_search(&peak->family);
    }
    uint64_t start = clock_cpu_time();
    if (family_may_have_grown(&peak->family))
        family_search(&peak->family);
    peak->bytes = max_u64(peak->bytes, bytes_now(&peak->family.members, peak->root));
    peak->next_look = now + IDLE_FACTOR * (clock_cpu_time() - start);
}

void memory_peak_deinit(struct memory_peak *peak)
{
    family_deinit(&peak->family);
}
