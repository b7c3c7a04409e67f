// The descriptors of servers that have a way of their own.
#include "runtime/descriptors.h"

static uint64_t as_mapped(uint64_t mapped, uint64_t resident)
{
    (void)resident;
    return mapped;
}

// Its dynamic segments are files.
static bool is_postgresql(const struct owner_evidence *in)
{
    return in->shared && in->backing == BACKING_SHMEM && !is_file(in);
}

static bool is_sysv(const struct owner_evidence *in)
{
    return starts_with(in->name, "/SYSV");
}

#define POSTGRESQL_SETTING                                                                    \
    .undo = "Put postgresql.conf back as it was and restart.",                                \
    .risk = "With \"on\", PostgreSQL refuses to start when the pool is short, where \"try\" " \
            "falls back in silence.",                                                         \
    .hugetlb_bytes = as_mapped, .page_size_option = {"huge_page_size = ", "kB"}

const struct runtime runtime_postgresql = {
    .name = "postgresql",
    .title = "PostgreSQL",
    .owner = "postgresql-shared",
    .label = "PostgreSQL shared memory",
    .programs = "postgres",
    .owns = is_postgresql,
    .settings = {{.fits = is_sysv,
                  .place = "Set in postgresql.conf, since a SysV segment gets none",
                  .options = {"shared_memory_type = mmap", "huge_pages = on"},
                  .command_line = "-c shared_memory_type=mmap -c huge_pages=on",
                  POSTGRESQL_SETTING},
                 {.place = "Set in postgresql.conf",
                  .options = {"huge_pages = on"},
                  .command_line = "-c huge_pages=on",
                  POSTGRESQL_SETTING}},
};

static bool is_mariadb(const struct owner_evidence *in)
{
    return evidence_runs(in, "mariadbd");
}

// large_pages also covers the caches of MyISAM and Aria, which take their pages first.
static bool takes_large_pages(const struct owner_evidence *in, const struct runtime *owner)
{
    (void)owner;
    return is_mapped_anew(in) && in->end - in->start > 64 * MIB;
}

// MariaDB's pool is whole megabytes, and those caches are of odd sizes.
static bool is_innodb(const struct owner_evidence *in)
{
    return takes_large_pages(in, NULL) && (!is_mariadb(in) || (in->end - in->start) % MIB == 0);
}

// With room for its log buffers, and for a cache that is too small to be recognised.
static uint64_t mariadb_bytes(uint64_t mapped, uint64_t resident)
{
    (void)resident;
    return mapped + 96 * MIB;
}

// Each chunk, of 128M unless it is told otherwise, is rounded up to a huge page by itself.
static uint64_t mysql_bytes(uint64_t mapped, uint64_t resident)
{
    (void)resident;
    return mapped + mapped / (128 * MIB) * 2 * MIB;
}

#define INNODB_SETTING                                                                      \
    .place = "Set under [mysqld], if it is not there yet", .options = {"large_pages=ON"},   \
    .arguments = "--large-pages --large_pages --large-pages=ON --large_pages=ON",           \
    .command_line = "--large-pages", .undo = "Take large_pages out and restart.",           \
    .risk = "Where the pool is short, it falls back to base pages with only a line in its " \
            "log.",                                                                         \
    .failure = "it falls back where the pool was short as it started, and says so in its log"

const struct runtime runtime_innodb = {
    .name = "innodb",
    .title = "InnoDB",
    .owner = "innodb-buffer-pool",
    .label = "InnoDB buffer pool",
    .programs = "mariadbd mysqld",
    .owns = is_innodb,
    .manages = takes_large_pages,
    .settings = {{.fits = is_mariadb, .hugetlb_bytes = mariadb_bytes, INNODB_SETTING},
                 {.hugetlb_bytes = mysql_bytes, INNODB_SETTING}},
};

// The buffer for translated code ends in a guard page, so its size is odd.
static bool is_guest_ram(const struct owner_evidence *in)
{
    uint64_t size = in->end - in->start;
    return (is_mapped_anew(in) || in->backing == BACKING_SHMEM) && size >= 32 * MIB &&
           size % (2 * MIB) == 0;
}

static bool is_memfd(const struct owner_evidence *in)
{
    return starts_with(in->name, "/memfd:");
}

// It advises all of a guest's memory by itself, but does not align a memfd.
const struct runtime runtime_qemu = {
    .name = "qemu",
    .title = "QEMU",
    .owner = "guest-ram",
    .label = "guest RAM",
    .programs = "qemu-system qemu-kvm",
    .owns = is_guest_ram,
    .settings = {{.fits = is_memfd,
                  .place = "Add to its -object memory-backend-memfd (in libvirt, <hugepages/> "
                           "under <memoryBacking>)",
                  .options = {"hugetlb=on"},
                  .undo = "Take the property out and restart the guest.",
                  .risk = "QEMU refuses to start when the pool is short, and the guest's memory "
                          "can no longer be swapped or merged.",
                  .hugetlb_bytes = as_mapped,
                  .page_size_option = {"hugetlbsize=", "K"}}},
};

static bool is_any(const struct owner_evidence *in, const struct runtime *owner)
{
    (void)in;
    (void)owner;
    return true;
}

static bool has_jemalloc(const struct owner_evidence *in)
{
    return runtime_is_in(&runtime_jemalloc, in);
}

const struct runtime runtime_redis = {
    .name = "redis",
    .title = "Redis or Valkey",
    .programs = "redis- valkey-",
    .manages = is_any,
    .settings = {{.fits = has_jemalloc,
                  .environment = {{"MALLOC_CONF", "thp:always", ","}},
                  .place = "Leave it as it is if it saves to disk or has replicas. Only for a "
                           "cache that never forks, set in its configuration file",
                  .options = {"disable-thp no"},
                  .command_line = "--disable-thp no",
                  .undo = "Set disable-thp yes.",
                  .risk = "Any later BGSAVE, AOF rewrite or full sync may stall clients."},
                 {.none = "this build is without jemalloc, so leave it as it is"}},
    .refusal = {.place = "In its configuration file, from Redis 6.2",
                .options = {"disable-thp yes"}},
    .caution = "Redis and Valkey avoid huge pages on purpose. They fork to save and to start a "
               "replica, and writes then split or copy the pages, which costs latency and memory.",
    .has_own_way = true,
};

// It takes its slabs from malloc 1M at a time, each too small for a huge page.
static bool is_slabs(const struct owner_evidence *in, const struct runtime *owner)
{
    (void)in;
    return owner == &runtime_glibc;
}

const struct runtime runtime_memcached = {
    .name = "memcached",
    .title = "memcached",
    .programs = "memcached",
    .manages = is_slabs,
    .settings = {{.place = "Add to its options",
                  .options = {"-L"},
                  .arguments = "-L --enable-largepages",
                  .command_line = "-L",
                  .undo = "Take the option out and restart.",
                  .risk =
                      "A restart empties the cache, and each slab class takes a slab at once."}},
    .others_advise_too = true,
};
