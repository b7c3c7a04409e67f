// The table of runtimes. Add one only with a test on the real program, in tests/live/fixes.bats.
#include "pagesnoop/advice/runtime_fixes.h"

#include "pagesnoop/base/units.h"
#include "pagesnoop/model/owner.h"

#include <inttypes.h>
#include <string.h>

static bool has_library(const struct subject *subject, const char *prefix)
{
    return strstr(subject->process->runtimes, prefix);
}

static bool is_anonymous(const struct subject *subject)
{
    return subject->mapping->backing == BACKING_ANON &&
           strcmp(subject->mapping->name, "[stack]") != 0;
}

static void grow_pool(struct fix *fix, const struct subject *subject,
                      const struct hugetlb_pool *pool, uint64_t need)
{
    const struct settings *settings = &subject->snapshots->settings;
    uint64_t more = need - pool->available;
    uint64_t total = pool->total + more;
    bool is_default = settings_number(settings, "meminfo/Hugepagesize").value == pool->page_size;
    AUTO_FREE char *command =
        is_default ? xasprintf("sysctl -w vm.nr_hugepages=%" PRIu64, total)
                   : xasprintf("echo %" PRIu64 " > /sys/kernel/mm/hugepages/hugepages-%" PRIu64
                               "kB/nr_hugepages",
                               total, pool->page_size / KIB);
    fix_add_step(fix, command, "As root, add %s pages to the hugetlb pool%s",
                 format_count(more).text,
                 is_default ? ", and put the same in /etc/sysctl.d for the next boot" : "");
    fix_add_undo(fix, "Set the pool back to %" PRIu64 " pages.", pool->total);
    struct optional available = settings_number(settings, "meminfo/MemAvailable");
    AUTO_FREE char *room = xasprintf(" (%s is available)", format_size(available.value).text);
    fix_add_risk(fix,
                 "The pool takes %s from everything else%s, and fragmented memory may yield fewer "
                 "pages: check HugePages_Free in /proc/meminfo before the restart.",
                 format_size(more * pool->page_size).text, available.known ? room : "");
}

// Adds the steps that give it so many hugetlb pages. False if the kernel has none.
static bool provide_pool(struct fix *fix, const struct subject *subject, uint64_t need,
                         struct hugetlb_pool *pool)
{
    fix->restart = true;
    if (!settings_pool(&subject->snapshots->settings, subject->snapshots->pmd_size, pool)) {
        fix_add_step(fix, NULL, "Boot a kernel that is built with CONFIG_HUGETLBFS");
        return false;
    }
    struct optional limit = subject->process->hugetlb_limit;
    if (limit.known && limit.value < need * pool->page_size)
        fix_add_step(fix, NULL,
                     "Raise its cgroup's hugetlb limit from %s to %" PRIu64
                     "M, or it will die of SIGBUS",
                     format_size(limit.value).text, need * pool->page_size / MIB);
    if (need > pool->available)
        grow_pool(fix, subject, pool, need);
    return true;
}

// It turns THP off for itself.
static void ask_innodb(struct fix *fix, const struct subject *subject)
{
    struct hugetlb_pool pool;
    if (!provide_pool(fix, subject, subject_hugetlb_need(subject), &pool))
        return;
    fix_add_step(fix, "large_pages=ON",
                 "Restart the server, with this under [mysqld] if it is not there yet");
    fix_add_undo(fix, "Take large_pages out and restart.");
    fix_add_risk(
        fix, "Where the pool is short, it falls back to base pages with only a line in its log.");
}

static void ask_postgres(struct fix *fix, const struct subject *subject)
{
    const struct settings *settings = &subject->snapshots->settings;
    uint64_t need = subject_hugetlb_need(subject);
    struct hugetlb_pool pool;
    if (!provide_pool(fix, subject, need, &pool))
        return;
    fix_add_undo(fix, "Put postgresql.conf back as it was and restart.");
    if (settings_number(settings, "meminfo/Hugepagesize").value != pool.page_size) {
        AUTO_FREE char *size = xasprintf("huge_page_size = %" PRIu64 "kB", pool.page_size / KIB);
        fix_add_step(fix, size, "Set in postgresql.conf");
    }
    if (starts_with(subject->mapping->name, "/SYSV"))
        fix_add_step(fix, "shared_memory_type = mmap",
                     "It takes no huge pages for a SysV segment, so set in postgresql.conf");
    fix_add_step(fix, "huge_pages = on",
                 "PostgreSQL took no hugetlb pages when it started, so set in postgresql.conf");
    fix_add_step(fix, NULL,
                 "Restart PostgreSQL. It takes %" PRIu64 " pages of %s at once, out of %" PRIu64
                 " unclaimed ones in the pool",
                 need, format_size(pool.page_size).text, max_u64(need, pool.available));
    fix->restart = true;
    fix_add_risk(fix, "With \"on\", PostgreSQL refuses to start when the pool is short, where "
                      "\"try\" falls back in silence.");
}

static bool is_redis(const struct subject *subject)
{
    return is_anonymous(subject) && subject_runs(subject, "redis-");
}

static void ask_redis(struct fix *fix, const struct subject *subject)
{
    // With its bundled jemalloc, or another allocator, the environment below does nothing.
    if (!has_library(subject, "libjemalloc")) {
        fix_add_step(fix, NULL, "Leave it as it is");
        return;
    }
    struct policy policy = subject_policy(subject);
    fix_add_step(fix, "disable-thp no",
                 "Leave it as it is if it saves to disk or has replicas. Only for a cache that "
                 "never forks, set in redis.conf");
    fix_add_undo(fix, "Set disable-thp yes.");
    if (policy.value && !strcmp(policy.value, "never"))
        fix_set_knob(fix, subject, policy.knob, "madvise",
                     "allow huge pages for programs that ask for them");
    fix_set_environment(fix, subject, "MALLOC_CONF=thp:always");
    fix_add_risk(fix, "Any later BGSAVE, AOF rewrite or full sync may stall clients.");
}

static const char redis_caution[] =
    "Redis avoids huge pages on purpose. It forks to save and to start a replica, and writes then "
    "split or copy them, which costs latency and memory.";

// The option also covers the code cache and the collector's tables.
static bool is_jvm(const struct subject *subject)
{
    enum owner owner = subject_owner(subject);
    return owner == OWNER_JAVA ||
           (!owner && has_library(subject, "libjvm.") && is_anonymous(subject));
}

static void ask_jvm(struct fix *fix, const struct subject *subject)
{
    (void)subject;
    fix_add_step(fix, "-XX:+UseTransparentHugePages",
                 "Restart the JVM with this option, on its command line or in JAVA_TOOL_OPTIONS");
    fix_add_undo(fix, "Restart it without the option.");
    fix->restart = true;
}

// The fix is the machine's, so it reaches the runtime's other memory too.
static bool is_go(const struct subject *subject)
{
    enum owner owner = subject_owner(subject);
    return owner == OWNER_GO ||
           (!owner && word_list_has(subject->process->runtimes, "go") && is_anonymous(subject));
}

static void ask_go(struct fix *fix, const struct subject *subject)
{
    fix_set_knob(fix, subject, SETTING_THP "khugepaged/max_ptes_none", "0",
                 "keep khugepaged from refilling memory that Go has given back");
    fix_set_knob(fix, subject, SETTING_THP "use_zero_page", "0",
                 "let a block that is read before it is written, as Go's are, get a huge page");
    fix_set_knob(fix, subject, subject_policy(subject).knob, "always",
                 "give huge pages to every program, since Go has no switch to ask for them");
    fix_add_risk(fix, "This changes every program on the machine, and small heaps grow the most.");
    fix_add_risk(fix, "Memory that is only ever read starts to take up room.");
}

static void refuse_go(struct fix *fix, const struct subject *subject)
{
    fix_set_environment(fix, subject, "GODEBUG=disablethp=1");
    fix_add_risk(fix, "It covers the whole heap, and does nothing before Go 1.21.6.");
}

static void ask_jemalloc(struct fix *fix, const struct subject *subject)
{
    fix_set_environment(fix, subject, "MALLOC_CONF=thp:always,metadata_thp:auto");
    fix_add_risk(fix, "jemalloc splits huge pages again as it returns freed memory.");
}

static void refuse_jemalloc(struct fix *fix, const struct subject *subject)
{
    fix_set_environment(fix, subject, "MALLOC_CONF=thp:never");
    fix_add_risk(fix, "It covers the whole heap.");
}

// The tunable came with 2.35. Up to 2.33 the library's file is named after its version.
static bool has_tunable(const struct subject *subject)
{
    return has_library(subject, "libc.so.6") && !has_library(subject, "malloc");
}

// Its large objects come from malloc, so one fix serves both.
static bool is_python(const struct subject *subject)
{
    enum owner owner = subject_owner(subject);
    bool runs_python = subject_runs(subject, "python") || has_library(subject, "libpython");
    return has_tunable(subject) && (owner == OWNER_PYTHON || (owner == OWNER_GLIBC && runs_python));
}

static void ask_python(struct fix *fix, const struct subject *subject)
{
    fix_set_environment(fix, subject, "PYTHONMALLOC=malloc GLIBC_TUNABLES=glibc.malloc.hugetlb=1");
    fix_add_risk(fix, "It needs glibc 2.35. Python's own allocator never asks for huge pages, but "
                      "it is faster and tighter than malloc for small objects: measure both.");
}

static bool is_glibc(const struct subject *subject)
{
    return subject_owner(subject) == OWNER_GLIBC && has_tunable(subject);
}

static bool has_arenas(const struct subject *subject)
{
    const snapshot_ranges *ranges =
        &snapshot_index_process(subject->snapshots, subject->mapping->process)->mappings;
    for (size_t i = 0; i < ranges->count; i++)
        if (ranges->items[i].mapping->origin == ORIGIN_MALLOC_ARENA)
            return true;
    return false;
}

static void ask_glibc(struct fix *fix, const struct subject *subject)
{
    // malloc advises only the first size of a thread's heap, which top_pad makes the whole of it.
    bool arena = has_arenas(subject);
    fix_set_environment(fix, subject,
                        arena
                            ? "GLIBC_TUNABLES=glibc.malloc.hugetlb=1:glibc.malloc.top_pad=67108864"
                            : "GLIBC_TUNABLES=glibc.malloc.hugetlb=1");
    fix_add_risk(fix, "It needs glibc 2.35.");
    if (arena)
        fix_add_risk(fix, "With top_pad, each heap may keep 64M of freed memory.");
}

static void ask_mimalloc(struct fix *fix, const struct subject *subject)
{
    bool is_early =
        has_library(subject, "libmimalloc.so.2.0") || has_library(subject, "libmimalloc.so.1");
    fix_set_environment(fix, subject,
                        is_early ? "MIMALLOC_LARGE_OS_PAGES=1" : "MIMALLOC_ALLOW_LARGE_OS_PAGES=1");
    fix_add_risk(fix, "It takes free hugetlb pages first, and then asks for transparent ones.");
}

static void ask_tcmalloc(struct fix *fix, const struct subject *subject)
{
    struct hugetlb_pool pool;
    uint64_t size = subject->snapshots->pmd_size;
    if (!provide_pool(fix, subject, align_up(subject->process->resident / 8 * 9, size) / size,
                      &pool))
        return;
    AUTO_FREE char *mount =
        xasprintf("mkdir -p /mnt/tcmalloc && mount -t hugetlbfs -o mode=1777,pagesize=%" PRIu64
                  "M none /mnt/tcmalloc",
                  size / MIB);
    fix_add_step(fix, mount,
                 "tcmalloc never asks for transparent huge pages, but can take hugetlb ones. As "
                 "root, mount a file system for them");
    fix_set_environment(
        fix, subject,
        "TCMALLOC_MEMFS_MALLOC_PATH=/mnt/tcmalloc/heap TCMALLOC_MEMFS_MAP_PRIVATE=true");
    fix_add_risk(
        fix,
        "It falls back to base pages when the pool runs out, and never gives these pages back.");
}

static void ask_v8(struct fix *fix, const struct subject *subject)
{
    (void)subject;
    fix_add_step(fix, NULL,
                 "Leave it as it is: V8 keeps ordinary objects in mappings of 256K, which no "
                 "setting puts on huge pages. The contents of Buffers and typed arrays come from "
                 "malloc, and can be huge: keep bulk data there");
}

// A policy does nothing for memory that has another obstacle.
static void offer_policy(struct fix *fix, const struct subject *subject)
{
    struct policy policy = subject_policy(subject);
    unsigned defeating = BECAUSE(NOHUGEPAGE) | BECAUSE(PROCESS_DISABLED) | BECAUSE(UNALIGNED) |
                         BECAUSE(USERFAULTFD) | BECAUSE(GUARD_REGIONS);
    if (policy.knob && strcmp(policy.value, "always") != 0 &&
        !(subject_reasons(subject) & defeating))
        fix->alternative = xasprintf(
            "If you cannot change the code, write \"%s\" to /sys/kernel/mm/%s and restart it. That "
            "changes every program on the machine.",
            subject->mapping->backing == BACKING_ANON ? "always" : "within_size", policy.knob);
}

// madvise takes only the start of a page.
static void ask_for_static(struct fix *fix, const struct subject *subject)
{
    static const char identifier[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_:";
    const char *name = subject->variable ? subject->variable->name : "";
    int length = (int)strspn(name, identifier);
    if (!length || (name[length] && name[length] != '.')) { // a local static is numbered
        name = "array";
        length = (int)strlen(name);
    }
    AUTO_FREE char *call = xasprintf(
        "madvise((void *)((uintptr_t)&%.*s & -%" PRIu64 "UL), sizeof %.*s, MADV_HUGEPAGE)", length,
        name, subject->snapshots->base_page_size, length, name);
    fix_add_step(fix, call, "Before %s%s is first touched, call",
                 subject->variable ? "the variable " : "each large array",
                 subject->variable ? subject->variable->name : "");
    offer_policy(fix, subject);
}

static void ask_in_code(struct fix *fix, const struct subject *subject)
{
    fix_add_step(fix, "madvise(address, length, MADV_HUGEPAGE)",
                 "Find the code that maps it, and there, before the first touch, call");
    offer_policy(fix, subject);
}

// The first that manages a mapping has the say.
static const struct runtime runtimes[] = {
    {"PostgreSQL", OWNER_POSTGRESQL, .ask = ask_postgres, .has_own_way = true},
    {"InnoDB", OWNER_INNODB, .ask = ask_innodb, .has_own_way = true},
    {"static variables", OWNER_STATIC, .ask = ask_for_static},
    {"Redis", .manages = is_redis, ask_redis, .caution = redis_caution, .has_own_way = true},
    {"the JVM", .manages = is_jvm, ask_jvm, .asks_for_shmem = true},
    {"Go", .manages = is_go, ask_go, refuse_go, .never_asks = true},
    {"V8", OWNER_V8, .ask = ask_v8, .has_own_way = true},
    {"jemalloc", OWNER_JEMALLOC, .ask = ask_jemalloc, refuse_jemalloc},
    {"mimalloc", OWNER_MIMALLOC, .ask = ask_mimalloc},
    {"tcmalloc", OWNER_TCMALLOC, .ask = ask_tcmalloc, .has_own_way = true},
    {"Python", .manages = is_python, ask_python},
    {"glibc malloc", .manages = is_glibc, ask_glibc},
};

static const struct runtime unknown_runtime = {"memory whose owner is not known",
                                               .ask = ask_in_code};

const struct runtime *runtime_of(const struct subject *subject)
{
    enum owner owner = subject_owner(subject);
    for (const struct runtime *runtime = runtimes; runtime < runtimes + ARRAY_SIZE(runtimes);
         runtime++)
        if (runtime->manages ? runtime->manages(subject) : runtime->owner == owner)
            return runtime;
    return &unknown_runtime;
}

// A thread's arena takes one setting more than malloc's other memory.
const struct runtime *runtime_to_ask(const struct subject *subject)
{
    const struct runtime *runtime = runtime_of(subject);
    if (runtime == &unknown_runtime || runtime->owner == OWNER_STATIC || runtime->has_own_way ||
        runtime->never_asks || subject->mapping->origin == ORIGIN_MALLOC_ARENA ||
        subject->mapping->origin == ORIGIN_PYTHON)
        return runtime;
    VECTOR_FOR_EACH(
        range, &snapshot_index_process(subject->snapshots, subject->mapping->process)->mappings) {
        struct subject other = {subject->snapshots, subject->pid, subject->process,
                                .mapping = range->mapping};
        if (range->mapping->backing == subject->mapping->backing &&
            mapping_has_flag(range->mapping, "hg") && runtime_of(&other) == runtime)
            return &unknown_runtime;
    }
    return runtime;
}
