#include "actions/pool_survey.h"

#include "pagesnoop/base/file.h"
#include "pagesnoop/host/mounts.h"

#include <glob.h>
#include <inttypes.h>
#include <sys/stat.h>

enum {
    DEEPEST_FOLDER = 16
};

static uint64_t read_pages(const char *folder, const char *state, uint64_t page_size)
{
    AUTO_FREE char *path = xasprintf("%s/%s_hugepages", folder, state);
    int64_t pages = 0;
    return file_read_number(AT_FDCWD, path, &pages) ? (uint64_t)pages * page_size : 0;
}

DEFINE_ORDER(by_node, struct pool_node, COMPARE(a->node, b->node))
DEFINE_ORDER(by_page_size, struct pool_usage, COMPARE(a->page_size, b->page_size))
DEFINE_ORDER(largest_first, struct pool_holder,
             COMPARE(b->bytes, a->bytes) ?: strcmp(a->name, b->name))

static void read_nodes(struct pool_usage *pool)
{
    static const char prefix[] = "/sys/devices/system/node/node";
    AUTO_FREE char *pattern =
        xasprintf("%s*/hugepages/hugepages-%" PRIu64 "kB", prefix, pool->page_size / KIB);
    AUTO(globfree) glob_t found = {0};
    glob(pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *folder = found.gl_pathv[i];
        VECTOR_PUSH(&pool->nodes,
                    (struct pool_node){(unsigned)strtoul(folder + strlen(prefix), NULL, 10),
                                       read_pages(folder, "nr", pool->page_size),
                                       read_pages(folder, "free", pool->page_size)});
    }
    VECTOR_SORT(&pool->nodes, by_node);
}

void pools_read(struct machine_usage *usage)
{
    AUTO(globfree) glob_t found = {0};
    glob("/sys/kernel/mm/hugepages/hugepages-*kB", 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *folder = found.gl_pathv[i];
        uint64_t size = strtoull(strrchr(folder, '-') + 1, NULL, 10) * KIB;
        uint64_t unused = read_pages(folder, "free", size);
        uint64_t reserved = min_u64(unused, read_pages(folder, "resv", size));
        struct pool_usage pool = {size, read_pages(folder, "nr", size),
                                  .bytes = {[POOL_MAPPED] = optional_of(0),
                                            [POOL_RESERVED] = optional_of(reserved),
                                            [POOL_IDLE] = optional_of(unused - reserved)}};
        read_nodes(&pool);
        VECTOR_PUSH(&usage->pools, pool);
    }
    VECTOR_SORT(&usage->pools, by_page_size);
}

static void add_holder(struct machine_usage *usage, uint64_t page_size, const char *name,
                       enum pool_state state, uint64_t bytes)
{
    VECTOR_FOR_EACH(pool, &usage->pools) {
        if (pool->page_size != page_size || !bytes)
            continue;
        pool->bytes[state].value += bytes;
        size_t i = state == POOL_FILES ? pool->holders.count : 0;
        while (i < pool->holders.count && strcmp(pool->holders.items[i].name, name) != 0)
            i++;
        if (i == pool->holders.count)
            VECTOR_PUSH(&pool->holders,
                        (struct pool_holder){xstrdup(name), .is_file = state == POOL_FILES});
        pool->holders.items[i].bytes += bytes;
    }
}

void pools_add_mapped(struct machine_usage *usage, uint64_t page_size, const char *cgroup,
                      uint64_t bytes)
{
    add_holder(usage, page_size, cgroup, POOL_MAPPED, bytes);
}

// `known` has the (device, inode) of what is mapped or was counted.
static void add_files(struct machine_usage *usage, const char *path, uint64_t device,
                      struct map *known, unsigned depth)
{
    struct stat status;
    if (lstat(path, &status) || status.st_dev != device ||
        map_slot(known, device, status.st_ino)->number++)
        return;
    if (S_ISREG(status.st_mode))
        add_holder(usage, (uint64_t)status.st_blksize, path, POOL_FILES,
                   (uint64_t)status.st_blocks * 512);
    AUTO_CLOSEDIR DIR *folder =
        S_ISDIR(status.st_mode) && depth < DEEPEST_FOLDER ? opendir(path) : NULL;
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        AUTO_FREE char *below = xasprintf("%s/%s", path, entry->d_name);
        if (strcmp(entry->d_name, "..") != 0)
            add_files(usage, below, device, known, depth + 1);
    }
}

static void find_unmapped_files(struct machine_usage *usage, const struct snapshot_index *snapshots)
{
    AUTO(map_deinit) struct map known = {0};
    VECTOR_FOR_EACH(mapping, &snapshots->kept)
        map_slot(&known, (*mapping)->device, (*mapping)->inode)->number = 1;
    AUTO_MOUNTS struct mounts mounts = {0};
    mounts_read(0, &mounts);
    VECTOR_FOR_EACH(mount, &mounts.entries)
        if (!strcmp(mount->type, "hugetlbfs"))
            add_files(usage, mount->point, mount->device, &known, 0);
}

void pools_settle(struct machine_usage *usage, const struct snapshot_index *snapshots)
{
    bool has_seen_all = !usage->unreadable && !usage->is_partial;
    if (usage->pools.count && has_seen_all)
        find_unmapped_files(usage, snapshots);
    VECTOR_FOR_EACH(pool, &usage->pools) {
        uint64_t rest = pool->total;
        for (int state = 0; state < POOL_STATES; state++)
            rest -= min_u64(rest, pool->bytes[state].value);
        pool->bytes[POOL_OTHER] = optional_of(rest);
        pool->bytes[POOL_FILES].known = has_seen_all;
        VECTOR_SORT(&pool->holders, largest_first);
    }
}
