// Paths below a root that somebody else has furnished.
#include "pagesnoop/base/alloc.h"
#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/base/file.h"
#include "pagesnoop/host/target_files.h"

#include <ftw.h>
#include <setjmp.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <cmocka.h>

static char top[] = "/tmp/pagesnoop-test.XXXXXX";
static int root = -1;

static void put_file(const char *path, const char *text)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    assert_true(file_write_all(fd, text, strlen(text)));
}

static int furnish(void **state)
{
    if (!mkdtemp(top) || chdir(top) || mkdir("root", 0700) || mkdir("root/lib", 0700))
        return -1;
    put_file("secret", "outside");
    put_file("root/secret", "inside");
    put_file("root/lib/real", "library");
    AUTO_FREE char *outside = xasprintf("%s/secret", top);
    root = open("root", O_PATH | O_CLOEXEC);
    return symlink(outside, "root/absolute") || symlink("../../secret", "root/lib/climbing") ||
           symlink("/lib", "root/lib64") || symlink("loop", "root/loop") ||
           symlink("../lib64/./real", "root/lib/alias");
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    return remove(path);
}

static int clear_away(void **state)
{
    close(root);
    return nftw(top, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void assert_leads_to(int handle, const char *expected)
{
    AUTO_CLOSE int owned = handle;
    if (!expected) {
        assert_int_equal(owned, -1);
        return;
    }
    struct stat found, wanted;
    assert_int_equal(fstat(owned, &found), 0);
    assert_int_equal(stat(expected, &wanted), 0);
    assert_int_equal(found.st_ino, wanted.st_ino);
}

static void links_stay_inside_the_root(void **state)
{
    static const char *const cases[][2] = {
        {"/lib/real", "root/lib/real"},
        {"/lib64//real", "root/lib/real"},
        {"/lib/alias", "root/lib/real"},
        {"/lib64/../secret", "root/secret"},
        {"/../secret", "root/secret"},
        {"/lib/climbing", "root/secret"},
        {"/..", "root"},
        {"/absolute", NULL},
        {"/loop", NULL},
        {"/missing", NULL},
        {"/secret/below", NULL},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_leads_to(target_path_resolve(root, cases[i][0]), cases[i][1]);
    }
}

// Old kernels announce an O_PATH open too, so the control is a bare one.
static bool saw_open(int watcher)
{
    char events[4096];
    return read(watcher, events, sizeof(events)) > 0;
}

static void assert_refused(const char *name)
{
    AUTO_CLOSE int watcher = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    assert_true(inotify_add_watch(watcher, "root", IN_OPEN | IN_CLOSE) >= 0);
    close(openat(root, name, O_PATH | O_CLOEXEC));
    bool handles_are_announced = saw_open(watcher);

    struct stat status;
    assert_int_equal(fstatat(root, name, &status, 0), 0);
    AUTO_FREE char *path = xasprintf("%s/root/%s", top, name);
    struct tracked_mapping mapping = {
        .device = status.st_dev, .inode = status.st_ino, .name = path};
    assert_int_equal(
        target_mapped_file_open(getpid(), &(struct mapping_range){.mapping = &mapping}), -1);
    assert_int_equal(target_file_open(root, name), -1);
    struct target_perf_map map = {.directory = root, .inner_pid = 1, .owner = geteuid()};
    assert_int_equal(renameat(root, name, root, "perf-1.map"), 0);
    assert_int_equal(target_perf_map_open(&map), -1);
    assert_int_equal(unlinkat(root, "perf-1.map", 0), 0);
    assert_true(handles_are_announced || !saw_open(watcher));
}

static void a_fifo_is_not_opened(void **state)
{
    assert_int_equal(mkfifo("root/fifo", 0600), 0);
    assert_refused("fifo");
}

static void a_device_is_not_opened(void **state)
{
    if (mknod("root/null", S_IFCHR | 0600, makedev(1, 3))) {
        print_message("needs root\n");
        skip();
    }
    assert_refused("null");
}

static void a_mapped_path_counts_only_with_its_device_and_inode(void **state)
{
    struct stat status;
    assert_int_equal(stat("root/lib/real", &status), 0);
    AUTO_FREE char *path = xasprintf("%s/root/lib/real", top);
    struct tracked_mapping mapping = {
        .device = status.st_dev, .inode = status.st_ino, .name = path};
    struct mapping_range range = {.mapping = &mapping};
    pid_t gone = INT32_MAX;
    assert_leads_to(target_mapped_file_open(gone, &range), "root/lib/real");
    mapping.inode++;
    assert_leads_to(target_mapped_file_open(gone, &range), NULL);
}

static void a_perf_map_with_a_second_name_is_refused(void **state)
{
    struct target_perf_map map = {.directory = root, .inner_pid = 2, .owner = geteuid()};
    put_file("root/perf-2.map", "1000 10 name\n");
    assert_leads_to(target_perf_map_open(&map), "root/perf-2.map");
    assert_int_equal(link("root/perf-2.map", "second"), 0);
    assert_leads_to(target_perf_map_open(&map), NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(links_stay_inside_the_root),
        cmocka_unit_test(a_fifo_is_not_opened),
        cmocka_unit_test(a_device_is_not_opened),
        cmocka_unit_test(a_mapped_path_counts_only_with_its_device_and_inode),
        cmocka_unit_test(a_perf_map_with_a_second_name_is_refused),
    };
    return cmocka_run_group_tests(tests, furnish, clear_away);
}
