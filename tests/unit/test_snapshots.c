// Taking snapshots, and keeping what they say.
#include "capture/snapshots.h"
#include "pages/smaps.h"
#include "pagesnoop/advice/snapshot_index.h"
#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/file.h"
#include "pagesnoop/host/machine.h"
#include "pagesnoop/host/memory_limits.h"
#include "pagesnoop/pages/memory.h"
#include "pagesnoop/pages/memory_scan.h"
#include "support/check.h"
#include "support/kept_stream.h"

#include <ftw.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

static void keep_entry(struct smaps_entry *entry, void *context)
{
    buffer_printf(context, "%s %d %d %d [%s] %d;", entry->vma.name, (int)(entry->resident / KIB),
                  (int)(entry->huge / KIB), (int)(entry->vma.page_size / KIB), entry->flags,
                  entry->eligible.known ? (int)entry->eligible.value : -1);
}

static void smaps_counts_hugetlb_and_drops_a_cut_entry(void **state)
{
    static char text[] = "200000-a00000 rw-p 00000000 00:00 0    [heap]\n"
                         "KernelPageSize:        4 kB\nRss:   5000 kB\nAnonHugePages: 4096 kB\n"
                         "SwapPss: 8 kB\nTHPeligible:    1\nVmFlags: rd wr hg \n"
                         "40000000-44000000 rw-s 00000000 00:0f 9    /a b\n"
                         "KernelPageSize:    32768 kB\nRss: 0 kB\nShared_Hugetlb: 32768 kB\n"
                         "Private_Hugetlb: 32768 kB\nVmFlags: rd ht\n"
                         "50000000-50001000 rw-p 00000000 00:00 0\nRss: 4 kB\n";
    AUTO_FCLOSE FILE *file = fmemopen(text, strlen(text), "r");
    AUTO_BUFFER struct buffer seen = {0};
    assert_true(smaps_parse(file, keep_entry, &seen));
    assert_string_equal(buffer_text(&seen),
                        "[heap] 5000 4096 0 [rd wr hg] 1;/a b 65536 65536 32768 [rd ht] -1;");
}

static void put(const char *root, const char *name, const char *text)
{
    AUTO_FREE char *path = xasprintf("%s/%s", root, name);
    for (char *slash = path + strlen(root) + 1; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    AUTO_CLOSE int fd = creat(path, 0600);
    assert_true(file_write_all(fd, text, strlen(text)));
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    return remove(path);
}

static void the_cgroup_with_the_least_room_sets_the_limit(void **state)
{
    char root[] = "/tmp/pagesnoop-limits.XXXXXX";
    assert_non_null(mkdtemp(root));
    put(root, "v 2/pod/memory.max", "1000\n");
    put(root, "v 2/pod/memory.current", "990\n");
    put(root, "v 2/pod/memory.stat", "anon 5\ninactive_file 90\n");
    put(root, "v 2/pod/hugetlb.2MB.max", "4194304\n");
    put(root, "v 2/pod/app/memory.max", "max\n");
    put(root, "v 2/pod/app/memory.high", "500\n");
    put(root, "v 2/pod/app/memory.current", "100\n");
    put(root, "v1/memory.limit_in_bytes", "9223372036854771712\n");
    put(root, "v1/app/memory.limit_in_bytes", "700\n");
    put(root, "v1/app/memory.usage_in_bytes", "300\n");
    AUTO_MOUNTS struct mounts mounts;
    mounts_parse(xasprintf("1 0 0:1 / %s/v\\0402 rw shared:4 - cgroup2 none rw\nnonsense\n"
                           "2 0 0:2 /outer %s/v1 rw - cgroup none rw,cpu,memory\n",
                           root, root),
                 &mounts);
    struct memory_limits unified;
    struct memory_limits legacy;
    memory_limits_find(&mounts, "0::/pod/app\n", 2 * MIB, &unified);
    memory_limits_find(&mounts, "4:cpu,memory:/outer/app\n0::/\n", 2 * MIB, &legacy);
    nftw(root, remove_entry, 8, FTW_DEPTH);

    assert_string_equal(unified.cgroup, "/pod/app");
    assert_int_equal(unified.limit.value, 1000);
    assert_int_equal(unified.used.value, 900);
    assert_int_equal(unified.hugetlb_limit.value, 4 * MIB);
    assert_int_equal(legacy.limit.value, 700);
    assert_int_equal(legacy.used.value, 300);
    assert_false(legacy.hugetlb_limit.known);
    memory_limits_deinit(&unified);
    memory_limits_deinit(&legacy);
}

static void later_residency_replaces_just_what_it_covers(void **state)
{
    enum {
        BLOCKS = 40
    };
    AUTO(snapshot_index_deinit) struct snapshot_index snapshots = {0};
    snapshot_index_add(&snapshots, FACT_HEADER,
                       &(struct header){.base_page_size = 4 * KIB, .pmd_size = 2 * MIB});
    snapshot_index_add(&snapshots, FACT_PROCESS_SNAPSHOT, &(struct process_snapshot){.process = 1});
    uint64_t expected[BLOCKS] = {0}; // pages, or 0 if not described
    uint64_t random = 3;
    for (int round = 0; round < 2000; round++) {
        uint64_t first = seeded_below(&random, BLOCKS - 12);
        AUTO_BUFFER struct buffer text = {0};
        for (uint64_t runs = 1 + seeded_below(&random, 3), block = first; runs; runs--) {
            struct block_run run = {BLOCK_SMALL, 1 + seeded_below(&random, 512),
                                    1 + seeded_below(&random, 4)};
            block_run_format(&run, &text);
            while (run.count--)
                expected[block++] = run.pages;
        }
        snapshot_index_add(&snapshots, FACT_RESIDENCY,
                           &(struct residency){0, 1, first * 2 * MIB, buffer_text(&text)});
        for (uint64_t block = 0; block < BLOCKS; block++) {
            const struct snapshot_range *range =
                snapshot_range_at(&snapshot_index_process(&snapshots, 1)->blocks, block * 2 * MIB);
            assert_int_equal(range ? range->pages : 0, expected[block]);
        }
    }
}

static void keep_fact(enum fact_kind kind, void *fact, void *snapshots)
{
    snapshot_index_add(snapshots, kind, fact);
}

static void a_memory_scan_counts_the_pages_of_each_block(void **state)
{
    uint64_t page = machine_base_page_size();
    uint64_t block = machine_pmd_size();
    char *reserved = mmap(NULL, 6 * block, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *region = reserved + block - (uintptr_t)reserved % block;
    assert_int_equal(mprotect(region, 4 * block, PROT_READ | PROT_WRITE), 0);
    madvise(region, 4 * block, MADV_NOHUGEPAGE);
    memset(region + block - page, 1, block + 4 * page);

    struct memory_scanner *scanner = memory_scanner_create();
    AUTO_MEMORY_SCAN struct memory_scan scan = {0};
    assert_succeeds(memory_scan_take(
        scanner, &(struct memory_scan_request){.pid = getpid(), .process = 1}, &scan));
    memory_scanner_destroy(scanner);
    munmap(reserved, 6 * block);
    AUTO(snapshot_index_deinit)
    struct snapshot_index snapshots = {.base_page_size = page, .pmd_size = block};
    memory_scan_visit(&scan, keep_fact, &snapshots);
    uint64_t expected[] = {1, block / page, 3, 0};
    for (size_t i = 0; i < ARRAY_SIZE(expected); i++)
        assert_int_equal(snapshot_range_at(&snapshot_index_process(&snapshots, 1)->blocks,
                                           (uintptr_t)region + i * block)
                             ->pages,
                         expected[i]);
}

static struct mapping_snapshot surveyed_at(pid_t pid, const char *address)
{
    struct memory_scanner *scanner = memory_scanner_create();
    AUTO_MEMORY_SCAN struct memory_scan scan = {0};
    assert_succeeds(memory_scan_take(scanner, &(struct memory_scan_request){.pid = pid}, &scan));
    memory_scanner_destroy(scanner);
    VECTOR_FOR_EACH(mapping, &scan.mappings)
        if ((*mapping)->start == (uintptr_t)address)
            return **mapping;
    return (struct mapping_snapshot){0};
}

static void reading_leaves_forked_pages_shared(void **state)
{
    uint64_t size = 2 * machine_pmd_size();
    char *reserved = mmap(NULL, 3 * size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *region = reserved + size;
    assert_int_equal(mprotect(region, size, PROT_READ | PROT_WRITE), 0);
    madvise(region, size, MADV_NOHUGEPAGE);
    memset(region, 1, size);
    int held[2];
    assert_int_equal(pipe(held), 0);
    pid_t child = fork();
    if (!child)
        _exit(close(held[1]) || read(held[0], region, 1));

    struct mapping_snapshot first = surveyed_at(child, region);
    struct memory *memory = memory_create(&system_clock, child, false);
    char byte = 0;
    memory_read(memory, (uintptr_t)region + size - 1, &byte, 1);
    memory_destroy(memory);
    struct mapping_snapshot second = surveyed_at(child, region);
    close(held[0]);
    close(held[1]);
    waitpid(child, NULL, 0);
    munmap(reserved, 3 * size);
    assert_int_equal(first.layout, LAYOUT_OTHER);
    assert_int_equal(byte, 1);
    assert_int_equal(second.multiply_mapped, size);
}

static size_t count_facts(const struct kept_stream *stream, enum fact_kind kind)
{
    size_t count = 0;
    VECTOR_FOR_EACH(fact, &stream->facts)
        count += fact->kind == kind;
    return count;
}

static void nothing_read_after_an_exit_is_published(void **state)
{
    AUTO_KEPT_STREAM struct kept_stream stream;
    kept_stream_init(&stream);
    AUTO(publisher_deinit) struct publisher publisher;
    publisher_init(&publisher, &stream.sink);
    uint64_t start = clock_now();
    struct snapshots *snapshots = snapshots_create(start);
    snapshots_watch(snapshots, 1, getpid(), getpid());
    snapshots_watch(snapshots, 2, getpid(), getpid());
    usleep(50000); // gives the thread its chance to read what must then be dropped
    snapshots_publish(snapshots, &publisher, start);
    assert_int_equal(count_facts(&stream, FACT_PROCESS_SNAPSHOT), 0);
    assert_true(count_facts(&stream, FACT_SETTING) > 0);
    snapshots_forget(snapshots, 1, start);
    snapshots_finish(snapshots, &publisher);
    snapshots_destroy(snapshots);

    assert_true(count_facts(&stream, FACT_PROCESS_SNAPSHOT) > 0);
    VECTOR_FOR_EACH(fact, &stream.facts)
        if (fact->kind == FACT_PROCESS_SNAPSHOT)
            assert_int_equal(((struct process_snapshot *)fact->fact)->process, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(smaps_counts_hugetlb_and_drops_a_cut_entry),
        cmocka_unit_test(the_cgroup_with_the_least_room_sets_the_limit),
        cmocka_unit_test(later_residency_replaces_just_what_it_covers),
        cmocka_unit_test(a_memory_scan_counts_the_pages_of_each_block),
        cmocka_unit_test(reading_leaves_forked_pages_shared),
        cmocka_unit_test(nothing_read_after_an_exit_is_published),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
