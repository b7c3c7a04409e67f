// The table of mappings, against the sequences of records that the kernel sends.
#include "support/kept_stream.h"

#include "pagesnoop/model/address_space.h"

#include <setjmp.h>
#include <stdarg.h>
#include <sys/mman.h>

#include <cmocka.h>

enum {
    RW = PROT_READ | PROT_WRITE
};

#define AT(mebibytes) (UINT64_C(0x10000000) + (mebibytes)*MIB)

static struct address_space *space;
static uint64_t now;

static int create_space(void **state)
{
    space = address_space_create();
    return 0;
}

static int destroy_space(void **state)
{
    address_space_destroy(space);
    return (int)address_spaces_footprint();
}

static struct vma anon(uint64_t from, uint64_t to, unsigned protection, const char *name)
{
    return (struct vma){.start = AT(from), .end = AT(to), .protection = protection, .name = name};
}

static void announce(struct vma vma)
{
    address_space_announce(space, &vma, ++now);
}

static void correct(uint64_t at, struct vma vma)
{
    now++;
    address_space_correct(space, AT(at), &vma, now, now);
}

static const struct mapping_range *range_at(uint64_t at)
{
    const struct mapping_range *range = address_space_find(space, AT(at));
    assert_non_null(range);
    return range;
}

static uint64_t identity(uint64_t at)
{
    return range_at(at)->mapping->serial;
}

static void growth_and_mprotect_keep_the_identity(void **state)
{
    announce(anon(4, 8, RW, "//anon"));
    uint64_t first = identity(4);
    announce(anon(0, 8, RW, "//anon"));
    assert_int_equal(identity(0), first);
    assert_int_equal(range_at(0)->perhaps_replaced, now);
    announce(anon(2, 3, PROT_READ, "//anon"));
    assert_int_equal(address_space_range_count(space), 3);
    assert_int_equal(identity(2), first);
    assert_int_equal(range_at(2)->replaced, 0);
    assert_true(range_at(2)->was_writable);
    assert_null(address_space_find(space, AT(8)));
}

static void a_record_inside_a_like_range_proves_an_unmap(void **state)
{
    announce(anon(0, 8, RW, "//anon"));
    uint64_t first = identity(0);
    announce(anon(4, 8, RW, "//anon"));
    assert_int_not_equal(identity(4), first);
    assert_int_equal(range_at(4)->replaced, now);
}

static void the_same_range_again_keeps_its_row_but_not_its_pages(void **state)
{
    announce(anon(0, 8, RW, "//anon"));
    uint64_t first = identity(0);
    announce(anon(0, 8, RW, "//anon"));
    assert_int_equal(identity(0), first);
    assert_int_equal(range_at(0)->replaced, now);
}

static void what_is_carved_from_a_reservation_is_new(void **state)
{
    announce(anon(0, 64, PROT_NONE, "//anon"));
    announce(anon(0, 4, RW, "//anon"));
    announce(anon(32, 36, RW, "//anon"));
    uint64_t low = identity(0);
    assert_int_not_equal(identity(32), low);
    announce(anon(0, 8, RW, "//anon"));
    assert_int_equal(identity(7), low);
}

static void the_heap_stays_itself(void **state)
{
    announce(anon(0, 1, RW, "//anon"));
    uint64_t first = identity(0);
    uintptr_t first_name = (uintptr_t)range_at(0)->mapping->name;
    announce(anon(0, 9, RW, "[heap]"));
    assert_int_not_equal((uintptr_t)range_at(0)->mapping->name, first_name);
    announce(anon(0, 5, RW, "[heap]"));
    announce(anon(9, 12, RW, "[heap]"));
    assert_int_equal(identity(0), first);
    assert_int_equal(identity(10), first);
    assert_string_equal(range_at(0)->mapping->name, "[heap]");
    assert_int_equal(range_at(0)->replaced + range_at(0)->perhaps_replaced, 0);
}

static void a_silent_split_leaves_the_identity_with_the_sampled_side(void **state)
{
    announce(anon(4, 8, RW, "//anon"));
    uint64_t first = identity(4);
    range_at(4)->mapping->anchor = AT(5);
    announce(anon(0, 8, RW, "//anon"));
    correct(1, anon(0, 4, RW, ""));
    assert_int_equal(identity(5), first);
    assert_int_not_equal(identity(1), first);
}

static void corrections_show_mremap_and_names(void **state)
{
    announce(anon(0, 4, RW, "//anon"));
    uint64_t first = identity(0);
    correct(6, anon(0, 8, RW, ""));
    assert_int_equal(identity(6), first);
    correct(6, anon(0, 8, RW, "[anon:arena]"));
    announce(anon(1, 2, PROT_READ, "//anon"));
    assert_string_equal(range_at(1)->mapping->name, "[anon:arena]");
    address_space_correct(space, AT(3), NULL, now, now);
    assert_null(address_space_find(space, AT(3)));
    assert_int_equal(address_space_find_before(space, AT(3))->end, AT(3));
}

static void a_silent_merge_continues_the_sampled_side(void **state)
{
    announce(anon(0, 64, PROT_NONE, "//anon"));
    announce(anon(0, 4, RW, "//anon"));
    uint64_t first = identity(0);
    range_at(0)->mapping->anchor = AT(1);
    announce(anon(4, 16, RW, "//anon"));
    correct(9, anon(0, 16, RW, ""));
    assert_int_equal(identity(9), first);
}

static void a_look_does_not_undo_a_later_record(void **state)
{
    announce(anon(0, 4, RW, "//anon"));
    uint64_t first = identity(0), sampled = now;
    range_at(0)->mapping->anchor = AT(1);
    struct vma grown = anon(0, 8, RW, "");
    announce(anon(4, 5, PROT_READ, "//anon"));
    address_space_correct(space, AT(6), &grown, sampled, ++now);
    assert_int_equal(range_at(4)->protection, PROT_READ);
    correct(6, anon(5, 8, RW, ""));
    assert_int_equal(identity(6), first);
}

static void a_fork_is_a_copy(void **state)
{
    announce(anon(0, 4, RW, "//anon"));
    struct address_space *child = address_space_fork(space);
    announce(
        (struct vma){.start = AT(0), .end = AT(4), .protection = RW, .inode = 7, .name = "/db"});
    assert_string_equal(range_at(0)->mapping->name, "/db");
    assert_string_equal(address_space_find(child, AT(0))->mapping->name, "[anon]");
    address_space_destroy(child);
}

// Spaces fork and change at random, and each must keep to a plain array of its own.
static void forks_never_see_each_others_changes(void **state)
{
    enum {
        SPACES = 6,
        PAGES = 200,
        PAGE = 4096
    };
    struct address_space *spaces[SPACES];
    uint64_t inodes[SPACES][PAGES] = {0}, seed = 1;
    size_t footprint = address_spaces_footprint();
    for (size_t i = 0; i < SPACES; i++)
        spaces[i] = address_space_create();
    for (uint64_t step = 1; step < 4000; step++) {
        uint64_t which = seeded_below(&seed, SPACES), first = seeded_below(&seed, PAGES);
        uint64_t after = min_u64(first + 1 + seeded_below(&seed, step % 16 ? 3 : 40), PAGES);
        uint64_t action = seeded_below(&seed, 10),
                 other = (which + 1 + step % (SPACES - 1)) % SPACES;
        if (!action) {
            address_space_destroy(spaces[other]);
            spaces[other] = address_space_fork(spaces[which]);
            memcpy(inodes[other], inodes[which], sizeof(*inodes));
            continue;
        }
        if (action == 1)
            address_space_clear(spaces[which], first * PAGE, after * PAGE);
        else
            address_space_announce(spaces[which],
                                   &(struct vma){first * PAGE, after * PAGE, .inode = step,
                                                 .protection = PROT_READ, .name = "/file"},
                                   step);
        for (; first < after; first++)
            inodes[which][first] = action == 1 ? 0 : step;
        for (uint64_t page = 0; page < PAGES; page++) {
            const struct mapping_range *range = address_space_find(spaces[other], page * PAGE);
            assert_int_equal(range ? range->mapping->inode : 0, inodes[other][page]);
        }
    }
    for (size_t i = 0; i < SPACES; i++)
        address_space_destroy(spaces[i]);
    assert_int_equal(address_spaces_footprint(), footprint);
}

static void names_and_backings(void **state)
{
    static const struct {
        struct vma vma;
        const char *name;
        enum backing backing;
    } cases[] = {
        {{.name = ""}, "[anon]", BACKING_ANON},
        {{.name = "/anon_hugepage (deleted)"}, "[anon]", BACKING_ANON},
        {{.name = "/anon_hugepage (deleted)", .shared = true}, "[shared anon]", BACKING_SHMEM},
        {{.name = "/dev/zero (deleted)", .shared = true}, "[shared anon]", BACKING_SHMEM},
        {{.name = "[anon_shmem:pool]", .shared = true}, "[anon:pool]", BACKING_SHMEM},
        {{.name = "/SYSV0052e2c1 (deleted)", .shared = true}, "/SYSV0052e2c1", BACKING_SHMEM},
        {{.name = "/run/x", .shared = true, .on_tmpfs = true}, "/run/x", BACKING_SHMEM},
        {{.name = "/mnt/huge/x", .hugetlb = true}, "/mnt/huge/x", BACKING_ANON},
        {{.name = "/var/db", .shared = true}, "/var/db", BACKING_FILE},
        {{.name = "[vvar]"}, "[vvar]", BACKING_KERNEL},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct tracked_mapping *mapping = tracked_mapping_create(&cases[i].vma);
        assert_string_equal(mapping->name, cases[i].name);
        assert_int_equal(mapping->backing, cases[i].backing);
        mapping_release(mapping);
    }
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, create_space, destroy_space)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(growth_and_mprotect_keep_the_identity),
        TEST(a_record_inside_a_like_range_proves_an_unmap),
        TEST(the_same_range_again_keeps_its_row_but_not_its_pages),
        TEST(what_is_carved_from_a_reservation_is_new),
        TEST(the_heap_stays_itself),
        TEST(a_silent_split_leaves_the_identity_with_the_sampled_side),
        TEST(corrections_show_mremap_and_names),
        TEST(a_silent_merge_continues_the_sampled_side),
        TEST(a_look_does_not_undo_a_later_record),
        TEST(a_fork_is_a_copy),
        TEST(forks_never_see_each_others_changes),
        TEST(names_and_backings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
