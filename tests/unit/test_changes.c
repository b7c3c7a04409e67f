// What decides whether a block may change, and what watches over the change.
#include "actions/block_order.h"
#include "actions/guardian.h"
#include "pagesnoop/base/file.h"
#include "pagesnoop/host/machine.h"
#include "pagesnoop/host/memory_limits.h"
#include "pagesnoop/host/process_lock.h"
#include "pagesnoop/model/resident_sum.h"
#include "pagesnoop/pages/census.h"
#include "support/check.h"

#include <errno.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>

static void every_kind_of_page_has_its_price_and_its_way_back(void **state)
{
    const uint64_t part = machine_pmd_size() / 4;
    const struct {
        struct block_contents contents;
        bool frees_zeros;
        uint64_t extra;
        enum outcome obstacle, lasting;
    } cases[] = {
        {{.kind = BLOCK_PRIVATE}, true, 0, NO_OBSTACLE, NO_OBSTACLE},
        {{BLOCK_PRIVATE, .holes = part}, true, part, NO_OBSTACLE, NO_OBSTACLE},
        {{BLOCK_PRIVATE, .holes = part}, false, part, NO_OBSTACLE, OUTCOME_HOLES},
        {{BLOCK_PRIVATE, .shared = part}, true, part, NO_OBSTACLE, OUTCOME_SHARED},
        {{BLOCK_PRIVATE, .lazy = part}, true, part, NO_OBSTACLE, OUTCOME_LAZY},
        {{BLOCK_PRIVATE, .swapped = part}, true, part, NO_OBSTACLE, OUTCOME_SWAPPED},
        {{BLOCK_PRIVATE, .in_folios = part}, true, 0, NO_OBSTACLE, OUTCOME_FOLIOS},
        {{BLOCK_PRIVATE, .zeros = part}, true, 0, NO_OBSTACLE, OUTCOME_ZEROS},
        {{BLOCK_PRIVATE, .zeros = part}, false, 0, NO_OBSTACLE, NO_OBSTACLE},
        {{BLOCK_PRIVATE, .off_node = part}, true, 0, OUTCOME_SEVERAL_NODES, OUTCOME_SEVERAL_NODES},
        {{BLOCK_PRIVATE, .off_node = part / 4}, true, 0, NO_OBSTACLE, OUTCOME_SEVERAL_NODES},
        {{BLOCK_PRIVATE, .is_locked = true}, true, 0, NO_OBSTACLE, OUTCOME_UNSPLITTABLE},
        {{BLOCK_PRIVATE, .is_hidden = true}, true, 0, OUTCOME_HIDDEN, NO_OBSTACLE},
        {{BLOCK_FILE, .holes = part}, true, 0, NO_OBSTACLE, NO_OBSTACLE},
        {{BLOCK_SHARED_OBJECT, .holes = part, .shared = part},
         true,
         part,
         NO_OBSTACLE,
         OUTCOME_UNSPLITTABLE},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct block_terms terms = block_judge(&cases[i].contents, cases[i].frees_zeros);
        assert_int_equal(terms.extra, cases[i].extra);
        assert_int_equal(terms.obstacle, cases[i].obstacle);
        assert_int_equal(terms.lasting, cases[i].lasting);
    }
}

static struct block_contents examine_own(const char *block)
{
    AUTO(examiner_deinit) struct examiner examiner;
    assert_true(examiner_init(&examiner, getpid()));
    return block_examine(&examiner, (uintptr_t)block, (uintptr_t)block + machine_pmd_size(),
                         INQUIRY_UNDO);
}

static void a_look_tells_holes_from_zeros_and_copies_nothing(void **state)
{
    size_t size = machine_pmd_size(), page = machine_base_page_size();
    char *block = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(block, size, MADV_NOHUGEPAGE);
    memset(block, 0, 30 * page);
    for (size_t i = 1; i <= 10; i++)
        block[i * page - 1] = 1;
    struct block_contents contents = examine_own(block);
    assert_int_equal(contents.zeros, 20 * page);
    assert_int_equal(contents.holes, size - 30 * page);

    pid_t child = fork();
    if (!child)
        _exit(pause());
    examine_own(block);
    contents = examine_own(block);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    assert_int_equal(contents.shared, 30 * page);
    munmap(block, size);
}

static void pages_of_a_shared_object_are_no_holes_for_being_unmapped(void **state)
{
    if (geteuid())
        skip();
    size_t size = machine_pmd_size();
    char *block = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    madvise(block, size, MADV_NOHUGEPAGE);
    memset(block, 1, size / 4 * 3);
    madvise(block, size, MADV_DONTNEED);
    assert_int_equal(examine_own(block).holes, size / 4);
    munmap(block, size);
}

struct fake_cgroups {
    char root[32];
    struct mounts mounts;
    VECTOR(char *) paths;
};

static void put(struct fake_cgroups *fake, const char *name, const char *text)
{
    char *path = xasprintf("%s/%s", fake->root, name);
    VECTOR_PUSH(&fake->paths, path);
    AUTO_CLOSE int fd = text ? open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600) : -1;
    assert_true(text ? file_write_all(fd, text, strlen(text)) : !mkdir(path, 0700));
}

// The parent has the limit, of which 19,000,000 bytes may be used.
static int make_cgroups(void **state)
{
    struct fake_cgroups *fake = *state = xcalloc(1, sizeof(*fake));
    (void)snprintf(fake->root, sizeof(fake->root), "/tmp/pagesnoop-test.XXXXXX");
    assert_non_null(mkdtemp(fake->root));
    mounts_parse(xasprintf("1 0 0:9 / %s rw - cgroup2 cgroup2 rw\n", fake->root), &fake->mounts);
    put(fake, "a", NULL);
    put(fake, "a/b", NULL);
    put(fake, "a/memory.max", "max");
    put(fake, "a/memory.high", "20000000");
    put(fake, "a/memory.current", "6000000");
    put(fake, "a/memory.peak", "12000000");
    put(fake, "a/memory.stat", "anon 5000000\ninactive_file 1000000\n");
    put(fake, "a/b/memory.pressure", "some avg10=1.00 avg60=0.00 avg300=0.00 total=7\n");
    return 0;
}

static int remove_cgroups(void **state)
{
    struct fake_cgroups *fake = *state;
    for (size_t i = fake->paths.count; i--;)
        (void)remove(fake->paths.items[i]);
    rmdir(fake->root);
    VECTOR_FREE_ALL(&fake->paths);
    mounts_deinit(&fake->mounts);
    free(fake);
    return 0;
}

static void room_is_judged_by_the_peak_under_a_limit_above(void **state)
{
    struct fake_cgroups *fake = *state;
    struct headroom headroom = headroom_find(&fake->mounts, "0::/a/b\n", 0);
    assert_int_equal(headroom.now, 19000000 - 5000000);
    assert_int_equal(headroom.at_peak, 19000000 - 11000000);
    assert_int_equal(headroom_find(&fake->mounts, "0::/a/b\n", 9000000).at_peak, 5000000);
}

static void an_allowance_ends_at_half_of_the_room_and_under_pressure(void **state)
{
    struct fake_cgroups *fake = *state;
    struct watched_cgroup cgroup = {"0::/a/b\n", 0.01, 7000};
    const struct allowance start = {.max_extra = 5000000,
                                    .is_default = true,
                                    .room = 8000000,
                                    .mounts = fake->mounts,
                                    .cgroups = {&cgroup, 1, 1}};
    struct allowance allowance = start;
    assert_int_equal(allowance_spend(&allowance, 4000000), NO_OBSTACLE);
    assert_int_equal(allowance_spend(&allowance, 1), OUTCOME_MEMORY_LIMIT);
    assert_int_equal(allowance_spend(&allowance, 0), NO_OBSTACLE);
    allowance.is_default = false;
    assert_int_equal(allowance_spend(&allowance, 1000001), OUTCOME_MAX_EXTRA);
    assert_false(allowance_is_pressed(&allowance));
    put(fake, "a/memory.current", "18500000");
    assert_true(allowance_is_pressed(&allowance));

    allowance = start;
    put(fake, "a/b/memory.pressure",
        "some avg10=90.00 avg60=0.00 avg300=0.00 total=900000000000000\n");
    assert_int_equal(allowance_spend(&allowance, 0), OUTCOME_PRESSURE);
}

static void a_census_sees_growth_huge_pages_and_a_move(void **state)
{
    const struct census start = {1000 * MIB, 0, {500 * MIB, 500 * MIB}};
    assert_true(census_matches(&start, &(struct census){1005 * MIB, 0, {505 * MIB, 500 * MIB}}));
    assert_false(census_matches(&start, &(struct census){1020 * MIB, 0, {520 * MIB, 500 * MIB}}));
    assert_false(census_matches(&start, &(struct census){980 * MIB, 0, {480 * MIB, 500 * MIB}}));
    assert_false(
        census_matches(&start, &(struct census){1000 * MIB, 2 * MIB, {500 * MIB, 500 * MIB}}));
    assert_false(census_matches(&start, &(struct census){1000 * MIB, 0, {1000 * MIB}}));
}

static void blocks_go_by_worth_and_ties_keep_the_order_of_the_advice(void **state)
{
    enum {
        TIED = 500
    };
    const uint64_t size = 2 * MIB;
    struct advised_range ranges[TIED + 2];
    for (size_t i = 0; i < ARRAY_SIZE(ranges); i++)
        ranges[i] = (struct advised_range){.start = (1000 - i) * size,
                                           .end = (1001 - i) * size,
                                           .collapsible = true,
                                           .small_weight = 1,
                                           .merit = 1,
                                           .extra = optional_of(0)};
    ranges[0].extra.value = MIB;
    ranges[TIED + 1].merit = 2;
    struct advice advice = {.snapshots = &(struct snapshot_index){.pmd_size = size},
                            .ranges = {.items = ranges, .count = ARRAY_SIZE(ranges)}};
    planned_blocks blocks = {0};
    order_blocks(&advice, &blocks);
    for (size_t i = 0; i < ARRAY_SIZE(ranges); i++)
        assert_ptr_equal(blocks.items[i].range, &ranges[!i ? TIED + 1 : i <= TIED ? i : 0]);
    VECTOR_FREE(&blocks);
}

static void a_lock_names_its_holder_and_ends_with_its_descriptor(void **state)
{
    pid_t holder = 0;
    int first = process_lock(getpid(), &holder);
    assert_true(first >= 0);
    assert_int_equal(process_lock(getpid(), &holder), -1);
    assert_int_equal(errno, EWOULDBLOCK);
    assert_int_equal(holder, getpid());
    close(first);
    AUTO_CLOSE int second = process_lock(getpid(), &holder);
    assert_true(second >= 0);
}

static void do_nothing(void *context)
{
}

static void write_a_byte(void *fd)
{
    assert_true(file_write_all(*(int *)fd, "r", 1));
}

static void a_guardian_acts_only_if_it_is_not_dismissed(void **state)
{
    for (int is_killed = 0; is_killed < 2; is_killed++) {
        int ends[2];
        assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
        pid_t ward = fork();
        if (!ward) {
            struct guardian guardian = {0};
            error_destroy(guardian_start(
                &guardian, (struct guardian_duties){do_nothing, write_a_byte, &ends[1]}));
            if (!is_killed)
                guardian_dismiss(&guardian);
            (void)raise(SIGKILL);
        }
        close(ends[1]);
        assert_int_equal(read(ends[0], &(char){0}, 1), is_killed);
        close(ends[0]);
        waitpid(ward, NULL, 0);
    }
}

static struct resident_bounds sum_of_four(struct mapping_snapshot mapping)
{
    AUTO(resident_sum_deinit) struct resident_sum sum = {0};
    for (mapping.process = 1; mapping.process <= 4; mapping.process++) {
        resident_sum_add(&sum, FACT_PROCESS_SNAPSHOT,
                         &(struct process_snapshot){.process = mapping.process,
                                                    .resident = mapping.resident + MIB});
        resident_sum_add(&sum, FACT_MAPPING_SNAPSHOT, &mapping);
    }
    return resident_sum_total(&sum);
}

static void what_processes_share_counts_once(void **state)
{
    struct mapping_snapshot forked = {
        .end = GIB, .resident = 100 * MIB, .multiply_mapped = 90 * MIB};
    assert_int_equal(sum_of_four(forked).least, (90 + 4 * 11) * MIB);
    assert_int_equal(sum_of_four(forked).most, (90 + 4 * 11) * MIB);
    struct mapping_snapshot object = {
        .end = 300 * MIB, .inode = 7, .shared = true, .resident = 100 * MIB};
    assert_int_equal(sum_of_four(object).least, 104 * MIB);
    assert_int_equal(sum_of_four(object).most, 304 * MIB);
    object.object_bytes = optional_of(200 * MIB);
    assert_int_equal(sum_of_four(object).least, 204 * MIB);
    assert_int_equal(sum_of_four(object).most, 204 * MIB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_of_page_has_its_price_and_its_way_back),
        cmocka_unit_test(a_look_tells_holes_from_zeros_and_copies_nothing),
        cmocka_unit_test(pages_of_a_shared_object_are_no_holes_for_being_unmapped),
        cmocka_unit_test_setup_teardown(room_is_judged_by_the_peak_under_a_limit_above,
                                        make_cgroups, remove_cgroups),
        cmocka_unit_test_setup_teardown(an_allowance_ends_at_half_of_the_room_and_under_pressure,
                                        make_cgroups, remove_cgroups),
        cmocka_unit_test(a_census_sees_growth_huge_pages_and_a_move),
        cmocka_unit_test(blocks_go_by_worth_and_ties_keep_the_order_of_the_advice),
        cmocka_unit_test(a_lock_names_its_holder_and_ends_with_its_descriptor),
        cmocka_unit_test(a_guardian_acts_only_if_it_is_not_dismissed),
        cmocka_unit_test(what_processes_share_counts_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
