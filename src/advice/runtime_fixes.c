// The table of runtimes. Add one only with a test on the real program, in tests/live/fixes.bats.
#include "pagesnoop/advice/runtime_fixes.h"

#include "pagesnoop/base/units.h"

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

static bool is_postgres(const struct subject *subject)
{
    return subject_hugetlb_need(subject);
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

static void ask_postgres(struct fix *fix, const struct subject *subject)
{
    const struct settings *settings = &subject->snapshots->settings;
    uint64_t need = subject_hugetlb_need(subject);
    struct hugetlb_pool pool;
    if (!settings_pool(settings, subject->snapshots->pmd_size, &pool)) {
        fix_add_step(fix, NULL, "Boot a kernel that is built with CONFIG_HUGETLBFS");
        fix->restart = true;
        return;
    }
    fix_add_undo(fix, "Put postgresql.conf back as it was and restart.");
    struct optional limit = subject->process->hugetlb_limit;
    if (limit.known && limit.value < need * pool.page_size)
        fix_add_step(fix, NULL,
                     "Raise its cgroup's hugetlb limit from %s to %" PRIu64 "M, or it will die of "
                     "SIGBUS",
                     format_size(limit.value).text, need * pool.page_size / MIB);
    if (need > pool.available)
        grow_pool(fix, subject, &pool, need);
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

static bool is_from_malloc(const struct subject *subject)
{
    return subject->mapping->origin == ORIGIN_MALLOC ||
           subject->mapping->origin == ORIGIN_MALLOC_ARENA;
}

static bool is_jvm(const struct subject *subject)
{
    return has_library(subject, "libjvm.") && (strstr(subject->mapping->name, "java_heap") ||
                                               (is_anonymous(subject) && !is_from_malloc(subject)));
}

static void ask_jvm(struct fix *fix, const struct subject *subject)
{
    (void)subject;
    fix_add_step(fix, "-XX:+UseTransparentHugePages",
                 "Restart the JVM with this option, on its command line or in JAVA_TOOL_OPTIONS");
    fix_add_undo(fix, "Restart it without the option.");
    fix->restart = true;
}

static bool is_go(const struct subject *subject)
{
    return word_list_has(subject->process->runtimes, "go") && is_anonymous(subject) &&
           !is_from_malloc(subject);
}

static void ask_go(struct fix *fix, const struct subject *subject)
{
    fix_set_knob(fix, subject, SETTING_THP "khugepaged/max_ptes_none", "0",
                 "keep khugepaged from refilling memory that Go has given back");
    fix_set_knob(fix, subject, subject_policy(subject).knob, "always",
                 "give huge pages to every program, since Go has no switch to ask for them");
    fix_add_risk(fix, "This changes every program on the machine, and small heaps grow the most.");
    fix_add_risk(fix, "An old Go, such as 1.19, may still leave most of its heap on base pages.");
}

static void refuse_go(struct fix *fix, const struct subject *subject)
{
    fix_set_environment(fix, subject, "GODEBUG=disablethp=1");
    fix_add_risk(fix, "It covers the whole heap, and does nothing before Go 1.21.6.");
}

static bool is_jemalloc(const struct subject *subject)
{
    return has_library(subject, "libjemalloc") && is_anonymous(subject);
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
static bool has_tunable_malloc(const struct subject *subject)
{
    return has_library(subject, "libc.so.6") && !has_library(subject, "libtcmalloc") &&
           !has_library(subject, "libmimalloc") && is_anonymous(subject);
}

static bool is_python(const struct subject *subject)
{
    return (subject_runs(subject, "python") || has_library(subject, "libpython")) &&
           has_tunable_malloc(subject);
}

static void ask_python(struct fix *fix, const struct subject *subject)
{
    fix_set_environment(fix, subject, "PYTHONMALLOC=malloc GLIBC_TUNABLES=glibc.malloc.hugetlb=1");
    fix_add_risk(fix, "It needs glibc 2.35. Python's own allocator never asks for huge pages, but "
                      "it is faster and tighter than malloc for small objects: measure both.");
}

// Where the headers could not be read, malloc is the likelier maker.
static bool is_glibc(const struct subject *subject)
{
    return has_tunable_malloc(subject) && subject->mapping->origin != ORIGIN_OTHER;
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
    if (subject->mapping->origin == ORIGIN_UNKNOWN)
        fix_add_risk(fix, "If the program maps this memory itself, it must call "
                          "madvise(MADV_HUGEPAGE) instead.");
}

static bool is_anything(const struct subject *subject)
{
    (void)subject;
    return true;
}

static void ask_in_code(struct fix *fix, const struct subject *subject)
{
    fix_add_step(fix, "madvise(address, length, MADV_HUGEPAGE)",
                 "In the code that maps it, before the first touch, call");
    struct policy policy = subject_policy(subject);
    if (policy.knob && strcmp(policy.value, "always") != 0 &&
        !mapping_has_flag(subject->mapping, "nh"))
        fix->alternative = xasprintf(
            "If you cannot change the code, write \"%s\" to /sys/kernel/mm/%s and restart it. That "
            "changes every program on the machine.",
            subject->mapping->backing == BACKING_ANON ? "always" : "within_size", policy.knob);
}

// The first that manages a mapping has the say.
static const struct runtime runtimes[] = {
    {"PostgreSQL", is_postgres, ask_postgres, .has_own_way = true},
    {"Redis", is_redis, ask_redis, .caution = redis_caution, .has_own_way = true},
    {"the JVM", is_jvm, ask_jvm, .asks_for_shmem = true},
    {"Go", is_go, ask_go, refuse_go, .never_asks = true},
    {"jemalloc", is_jemalloc, ask_jemalloc, .refuse = refuse_jemalloc},
    {"Python", is_python, ask_python, .refuse = NULL},
    {"glibc malloc", is_glibc, ask_glibc, .refuse = NULL},
    {"the program's own mmap", is_anything, ask_in_code, .refuse = NULL},
};

const struct runtime *runtime_of(const struct subject *subject)
{
    const struct runtime *runtime = runtimes;
    while (!runtime->manages(subject))
        runtime++;
    return runtime;
}
