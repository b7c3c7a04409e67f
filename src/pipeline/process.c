#include "pagesnoop/pipeline/process.h"

#include "pagesnoop/pages/memory.h"
#include "pagesnoop/pipeline/inspector.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

// Synthesized fork records carry this: the child's mappings follow, and are not its parent's.
enum {
    FORK_WITHOUT_MAPPINGS = 1 << 13
};

// A thread that goes unsampled through so many gaps has probably exited in one.
enum {
    GAPS_TO_OUTLAST = 256
};

#define RELISTING_INTERVAL SECOND

void processes_init(struct processes *processes, struct publisher *publisher,
                    struct inspector *inspector)
{
    *processes = (struct processes){.publisher = publisher, .inspector = inspector};
}

void processes_deinit(struct processes *processes)
{
    map_deinit(&processes->by_pid);
    VECTOR_FREE(&processes->exiting);
    VECTOR_FREE(&processes->departures);
}

void tracked_process_destroy(struct tracked_process *process)
{
    origins_deinit(&process->origins);
    map_deinit(&process->threads);
    map_deinit(&process->mappings);
    memory_destroy(process->memory);
    address_space_destroy(process->owner.space);
    free(process);
}

static void copy_comm(char to[static COMM_SIZE], const char *from)
{
    (void)snprintf(to, COMM_SIZE, "%s", from);
}

static void retire_thread(struct processes *processes, struct tracked_thread *thread)
{
    publish_retirement(processes->publisher, FACT_THREAD, thread->id);
    thread->id = 0;
}

static void forget_threads(struct processes *processes, struct tracked_process *process)
{
    MAP_FOR_EACH(entry, &process->threads) {
        retire_thread(processes, entry->value.pointer);
        free(entry->value.pointer);
    }
    processes->thread_count -= process->threads.count;
    map_deinit(&process->threads);
}

static void depart(struct processes *processes, struct tracked_process *process)
{
    forget_threads(processes, process);
    map_remove(&processes->by_pid, (uint32_t)process->owner.pid, 0);
    VECTOR_PUSH(&processes->departures, process);
}

// Takes the place of any earlier process with this pid.
static struct tracked_process *add_process(struct processes *processes, uint32_t pid,
                                           struct address_space *space, uint64_t time)
{
    struct tracked_process *earlier = map_pointer(&processes->by_pid, pid, 0);
    if (earlier) {
        earlier->replaced_at = time;
        depart(processes, earlier);
    }
    struct tracked_process *process = xcalloc(1, sizeof(*process));
    process->owner = (struct code_owner){.serial = ++processes->last_serial,
                                         .pid = (pid_t)pid,
                                         .tid = (pid_t)pid,
                                         .space = space ? space : address_space_create()};
    process->fact = (struct process){.pid = pid, .start_time = time, .name = process->name};
    process->losses = processes->losses;
    process->gaps = processes->gaps;
    map_slot(&processes->by_pid, pid, 0)->pointer = process;
    return process;
}

static struct tracked_process *find_or_add(struct processes *processes, uint32_t pid, uint64_t time)
{
    struct tracked_process *process = map_pointer_again(&processes->by_pid, pid, 0);
    return process ? process : add_process(processes, pid, NULL, time);
}

static struct tracked_thread *find_or_add_thread(struct processes *processes,
                                                 struct tracked_process *process, uint32_t tid)
{
    struct tracked_thread *thread = map_pointer_again(&process->threads, tid, 0);
    if (!thread) {
        map_slot(&process->threads, tid, 0)->pointer = thread = xcalloc(1, sizeof(*thread));
        thread->gaps = processes->gaps;
        processes->thread_count++;
    }
    return thread;
}

static void name_thread(struct processes *processes, struct tracked_process *process, uint32_t tid,
                        const char *comm)
{
    struct tracked_thread *thread = find_or_add_thread(processes, process, tid);
    if (strncmp(thread->comm, comm, COMM_SIZE - 1) != 0)
        retire_thread(processes, thread);
    copy_comm(thread->comm, comm);
    thread->named = true;
    if (tid != process->fact.pid || !strcmp(process->name, thread->comm))
        return;
    copy_comm(process->name, thread->comm);
    if (process->fact.id)
        publish_fact(processes->publisher, FACT_PROCESS, &process->fact);
}

// A thread that is older than the stream, or whose records were lost, is asked for its name.
static struct tracked_thread *named_thread(struct processes *processes,
                                           struct tracked_process *process, uint32_t tid)
{
    struct tracked_thread *thread = find_or_add_thread(processes, process, tid);
    struct task_stat stat;
    if (!thread->named &&
        HOST_ASK(processes->inspector, read_thread, false, process->owner.pid, (pid_t)tid, &stat))
        name_thread(processes, process, tid, stat.comm);
    thread->named = true;
    return thread;
}

static void learn(struct processes *processes, struct tracked_process *process, uint64_t time)
{
    bool missed_records = process->losses != processes->losses;
    bool cluttered = address_space_range_count(process->owner.space) >
                     2 * process->listed_ranges + STALE_RANGE_ALLOWANCE;
    if ((process->knows_mappings && !missed_records && !cluttered) ||
        (process->listed_at && time < process->listed_at + RELISTING_INTERVAL))
        return;
    if (missed_records) { // an exec may be among them
        memory_destroy(TAKE(process->memory));
        MAP_FOR_EACH(entry, &process->threads)
            ((struct tracked_thread *)entry->value.pointer)->named = false;
        process->losses = processes->losses;
    }
    if (!HOST_ASK(processes->inspector, list_mappings, true, process))
        publish_warning(processes->publisher,
                        "the memory of some processes may not be read, so their addresses, "
                        "mappings and page sizes can be missing; run as their user or as root");
}

static struct tracked_process *add_program(struct processes *processes,
                                           const struct tracked_process *earlier, uint64_t time)
{
    struct process before = earlier->fact;
    struct tracked_process *process = add_process(processes, before.pid, NULL, time);
    process->fact.start_time = before.start_time;
    process->fact.exec_count = before.exec_count + 1;
    return process;
}

static struct tracked_process *enter(struct processes *processes, uint32_t pid, uint32_t tid,
                                     uint64_t time)
{
    struct tracked_process *process = find_or_add(processes, pid, time);
    tracked_process_run(process, tid);
    if (process->gaps != processes->gaps) {
        process->gaps = processes->gaps;
        if (!HOST_ASK(processes->inspector, catch_up, true, process)) {
            process = add_program(processes, process, time);
            tracked_process_run(process, tid);
        }
    }
    learn(processes, process, time);
    return process;
}

struct tracked_process *processes_enter(struct processes *processes,
                                        const struct perf_record *sample)
{
    return enter(processes, sample->pid, sample->tid, sample->time);
}

uint64_t processes_sampled(struct processes *processes, struct tracked_process *process,
                           uint64_t time)
{
    uint32_t tid = process->running_tid;
    process->sampled_at = time;
    if (tid == UINT32_MAX) // the last steps of an exit, after the task has given up its number
        return 0;
    struct tracked_thread *thread = named_thread(processes, process, tid);
    thread->gaps = processes->gaps;
    if (!process->fact.id) {
        if (!*process->name)
            named_thread(processes, process, (uint32_t)process->owner.pid);
        publish_fact(processes->publisher, FACT_PROCESS, &process->fact);
    }
    if (!thread->id) {
        struct thread fact = {.process = process->fact.id, .tid = tid, .comm = thread->comm};
        publish_fact(processes->publisher, FACT_THREAD, &fact);
        thread->id = fact.id;
    }
    return thread->id;
}

static void apply_fork(struct processes *processes, const struct perf_record *record)
{
    const struct perf_task *task = &record->task;
    bool is_thread = task->pid == task->parent_pid;
    struct tracked_process *parent =
        is_thread ? find_or_add(processes, task->parent_pid, record->time)
                  : enter(processes, task->parent_pid, task->parent_tid, record->time);
    char comm[COMM_SIZE];
    copy_comm(comm, named_thread(processes, parent, task->parent_tid)->comm);
    struct tracked_process *child = parent;
    if (!is_thread) {
        bool inherits = !(record->misc & FORK_WITHOUT_MAPPINGS);
        child =
            add_process(processes, task->pid,
                        inherits ? address_space_fork(parent->owner.space) : NULL, record->time);
        child->knows_mappings = parent->knows_mappings;
        child->losses = parent->losses;
        child->listed_ranges = parent->listed_ranges;
    }
    find_or_add_thread(processes, child, task->tid);
    if (*comm)
        name_thread(processes, child, task->tid, comm);
}

static void apply_comm(struct processes *processes, const struct perf_record *record)
{
    struct tracked_process *process = find_or_add(processes, record->comm.pid, record->time);
    if (record->comm.exec) {
        process = add_program(processes, process, record->time);
        process->knows_mappings = true;
    }
    name_thread(processes, process, record->comm.tid, record->comm.name);
}

static void apply_exit(struct processes *processes, const struct perf_record *record)
{
    struct tracked_process *process = map_pointer(&processes->by_pid, record->task.pid, 0);
    if (!process)
        return;
    struct tracked_thread *thread = map_pointer(&process->threads, record->task.tid, 0);
    // The main thread keeps its name: kernel mode can be sampled after this record.
    bool is_main = record->task.tid == record->task.pid;
    if (thread && !is_main) {
        retire_thread(processes, thread);
        free(thread);
        map_remove(&process->threads, record->task.tid, 0);
        processes->thread_count--;
    }
    process->main_thread_exited |= is_main;
    if (!process->main_thread_exited || process->threads.count > 1)
        return;
    if (!process->last_exit)
        VECTOR_PUSH(&processes->exiting, record->task.pid);
    process->last_exit = record->time;
}

static void apply_mmap(struct processes *processes, const struct perf_record *record)
{
    const struct perf_mmap *mmap = &record->mmap;
    if (mmap->pid == UINT32_MAX || address_is_kernel(mmap->start))
        return;
    char build_id[2 * UINT8_MAX + 1] = "";
    for (size_t i = 0; i < mmap->build_id_size; i++)
        (void)snprintf(build_id + 2 * i, 3, "%02x", mmap->build_id[i]);
    unsigned assumed_protection =
        PROT_READ | (record->misc & PERF_RECORD_MISC_MMAP_DATA ? PROT_WRITE : PROT_EXEC);
    struct vma vma = {
        .start = mmap->start,
        .end = mmap->start + mmap->length,
        .offset = mmap->offset,
        .device = makedev(mmap->major, mmap->minor),
        .inode = mmap->inode,
        .protection = mmap->has_flags ? mmap->protection : assumed_protection,
        .shared = mmap->flags & MAP_SHARED,
        .hugetlb = mmap->flags & MAP_HUGETLB,
        .name = mmap->name,
        .build_id = *build_id ? build_id : NULL,
    };
    HOST_TELL(processes->inspector, classify, (pid_t)mmap->tid, &vma);
    address_space_announce(find_or_add(processes, mmap->pid, record->time)->owner.space, &vma,
                           record->time);
}

void processes_apply(struct processes *processes, const struct perf_record *record)
{
    if (record->type == PERF_RECORD_FORK)
        apply_fork(processes, record);
    else if (record->type == PERF_RECORD_COMM)
        apply_comm(processes, record);
    else if (record->type == PERF_RECORD_EXIT)
        apply_exit(processes, record);
    else if (record->type == PERF_RECORD_MMAP2)
        apply_mmap(processes, record);
}

size_t processes_footprint(const struct processes *processes)
{
    enum {
        PROCESS_OVERHEAD = 512, // its entry, and the smallest tables of threads and ranges
        THREAD_OVERHEAD = 96
    };
    return processes->by_pid.count * (sizeof(struct tracked_process) + PROCESS_OVERHEAD) +
           processes->thread_count * (sizeof(struct tracked_thread) + THREAD_OVERHEAD) +
           address_spaces_footprint();
}

// Returns whether to keep it. Gaps hide exits and new names.
static bool sweep_thread(struct processes *processes, struct tracked_thread *thread, bool is_main)
{
    thread->named = false;
    if (is_main || thread->gaps + GAPS_TO_OUTLAST > processes->gaps)
        return true;
    retire_thread(processes, thread);
    free(thread);
    processes->thread_count--;
    return false;
}

// Returns whether it has departed. Its samples may still be in the rings when we find it gone.
static bool sweep_one(struct processes *processes, struct tracked_process *process, uint64_t time)
{
    if (!process->gone_at && time != UINT64_MAX)
        process->gone_at =
            HOST_ASK(processes->inspector, gone_at, process->last_exit + SECOND, process);
    if (time != UINT64_MAX && (!process->gone_at || process->gone_at > time))
        return false;
    depart(processes, process);
    return true;
}

void processes_sweep(struct processes *processes, uint64_t time, bool thorough)
{
    size_t kept = 0;
    VECTOR_FOR_EACH(pid, &processes->exiting) {
        struct tracked_process *process = map_pointer(&processes->by_pid, *pid, 0);
        if (process && process->main_thread_exited && !sweep_one(processes, process, time))
            processes->exiting.items[kept++] = *pid;
    }
    processes->exiting.count = kept;
    if (!thorough)
        return;
    VECTOR(struct tracked_process *) all = {0};
    MAP_FOR_EACH(entry, &processes->by_pid)
        VECTOR_PUSH(&all, entry->value.pointer);
    VECTOR_FOR_EACH(process, &all)
        if (!sweep_one(processes, *process, time) && processes->swept_gaps != processes->gaps)
            MAP_KEEP_IF(
                entry, &(*process)->threads,
                sweep_thread(processes, entry->value.pointer, entry->key == (*process)->fact.pid));
    processes->swept_gaps = processes->gaps;
    VECTOR_FREE(&all);
}
